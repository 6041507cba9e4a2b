"""Enumerated option values."""

from enum import StrEnum
from typing import Self

from periprep.errors import InputError


class CaseInsensitiveEnum(StrEnum):
    @classmethod
    def _missing_(cls, value: object) -> Self:
        for member in cls:
            if member.lower() == str(value).lower():
                return member
        raise InputError(f"{cls.__name__} must be one of {', '.join(cls)}, got {value!r}.")


class Side(CaseInsensitiveEnum):
    """The paper's convention: L is the eye on the viewer's left, which is the subject's right eye."""

    L = "L"
    R = "R"

    @property
    def opposite(self) -> Side:
        return Side.R if self is Side.L else Side.L

    @property
    def anatomical_name(self) -> str:
        return "right" if self is Side.L else "left"


class Flip(CaseInsensitiveEnum):
    V = "v"
    H = "h"
    NONE = "none"


class Roi(CaseInsensitiveEnum):
    UPPER = "upper"
    WIDE = "wide"
    TIGHT = "tight"
    FRONTAL = "frontal"


class FaceSelection(CaseInsensitiveEnum):
    ONE = "one"
    LARGEST = "largest"
    CENTER = "center"


class SideConvention(CaseInsensitiveEnum):
    """The viewpoint of "left" in a label."""

    VIEWER = "viewer"
    SUBJECT = "person"


class Layout(CaseInsensitiveEnum):
    MUCT = "muct"
    LFW = "lfw"
    MFR2 = "mfr2"
    CASIA_DISTANCE = "casia-distance"
    CASIA_THOUSAND = "casia-thousand"
    CASIA_LAMP = "casia-lamp"
    UBIPR = "ubipr"
    UBIRIS2 = "ubiris2"
    MMU = "mmu"
    IITD = "iitd"
    VISOB = "visob"


class SplitProtocol(CaseInsensitiveEnum):
    KUMARI2020 = "kumari2020"
    OPEN_SET = "open-set"
    CROSS_SESSION = "cross-session"


class IdentityUnit(CaseInsensitiveEnum):
    SUBJECT = "person"
    SUBJECT_SESSION = "person-session"


class RecipeName(CaseInsensitiveEnum):
    PAPER = "paper"
    TUNED = "tuned"


class InitialWeights(StrEnum):
    """The values of --weights that are not file paths."""

    PRETRAINED = "imagenet"
    RANDOM = "none"


class OebsMode(CaseInsensitiveEnum):
    LOGIT = "logit"
    ROW = "row"
    OFF = "off"


class LossName(CaseInsensitiveEnum):
    SOFTMAX = "softmax"
    COSFACE = "cosface"
    ARCFACE = "arcface"


class Precision(CaseInsensitiveEnum):
    AUTO = "auto"
    BF16 = "bf16"
    FP32 = "fp32"


class PairRule(CaseInsensitiveEnum):
    ALL = "all"
    CROSS_SESSION = "cross-session"


class ScoreFormat(CaseInsensitiveEnum):
    BOB = "bob"
    PYEER = "pyeer"


class ChannelOrder(CaseInsensitiveEnum):
    RGB = "rgb"
    BGR = "bgr"


class InputConvention(CaseInsensitiveEnum):
    ARCFACE = "arcface"
    SFACE = "sface"
    DLIB = "dlib"
    IMAGENET = "imagenet"


class PresetName(CaseInsensitiveEnum):
    QUICK = "quick"
    FLIPS = "flips"
    FULL = "full"
