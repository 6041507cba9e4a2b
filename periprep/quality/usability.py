"""Detection of crops that show no usable eye.

For covers it is stricter than `occlusion`, which lets some tinted lenses pass; those would match each other.
"""

from enum import StrEnum
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from periprep.enums import Roi, Side
from periprep.formats.crop_config import ROI_OFFSETS, get_roi_offset_xy
from periprep.formats.documents import read_json
from periprep.quality.window_features import append_deviations, compute_window_features, extract_window
from periprep.types import Floats, Pixels

COEFFICIENTS_PATH = Path(__file__).with_name("usability.json")  # written by scripts/fit_usability.py
CHEEK_OFFSET_XY = (0, 0.25)
_SATURATION_LEVEL, _MAX_SATURATED_FRACTION = 245, 0.5
# The second value applies to networks that were trained without blur and exposure augmentation.
_MIN_HIGHLIGHT_LEVEL, _STRICT_MIN_HIGHLIGHT_LEVEL = 24, 48


class Defect(StrEnum):
    SUNGLASSES = "sunglasses"
    OCCLUSION = "occlusion by a hand, hair or an object"
    BLUR = "blur"
    PIXELATION = "pixelation"
    UNDEREXPOSURE = "underexposure"
    OVEREXPOSURE = "overexposure"
    MASK = "a face mask, which this run was not trained on"


EYE_DEFECTS = (Defect.SUNGLASSES, Defect.OCCLUSION, Defect.BLUR, Defect.PIXELATION)


def detect_defect(upright_rgb: Pixels, side: Side, roi: str, *, strict: bool) -> Defect | None:
    """For `tight` crops and single-eye images, whose scale is unknown, only the exposure is checked."""
    gray = cv2.cvtColor(np.ascontiguousarray(upright_rgb), cv2.COLOR_RGB2GRAY)
    if np.percentile(gray[::2, ::2], 95) < (_STRICT_MIN_HIGHLIGHT_LEVEL if strict else _MIN_HIGHLIGHT_LEVEL):
        return Defect.UNDEREXPOSURE
    window = gray
    if roi in ROI_OFFSETS:
        offset_x, offset_y = get_roi_offset_xy(roi, side)
        window = extract_window(gray, (-offset_x, -offset_y))
    if (window[len(window) // 3 :] >= _SATURATION_LEVEL).mean() > _MAX_SATURATED_FRACTION:
        return Defect.OVEREXPOSURE
    if roi not in ROI_OFFSETS:
        return None
    classifier = _load_coefficients()["eye"]
    logits = compute_logits(classifier, window)
    if (merge_occlusion_logits(logits) > classifier["strict_thresholds" if strict else "thresholds"]).any():
        return EYE_DEFECTS[int(logits.argmax())]
    if strict and roi != Roi.UPPER:
        classifier = _load_coefficients()["cheek"]
        logits = compute_logits(classifier, extract_window(gray, CHEEK_OFFSET_XY))
        return Defect.MASK if (logits > classifier["thresholds"]).any() else None
    return None


def merge_occlusion_logits(logits: Floats) -> Floats:
    """Sunglasses and other occluders share one test, because an unfamiliar object divides its odds between them."""
    return np.concatenate([np.logaddexp(logits[..., :1], logits[..., 1:2]), logits[..., 2:]], axis=-1)


def describe_defect(code: int) -> str:
    """`code` is an index into list(Defect)."""
    return f"unusable because of {list(Defect)[code]}"


def compute_logits(classifier: dict[str, Floats], window: Pixels) -> Floats:
    """The log odds of each defect against none, from a logistic regression."""
    features = append_deviations(compute_window_features(window), classifier["centers"])
    return np.asarray(classifier["weights"] @ features + classifier["biases"])


@cache
def _load_coefficients() -> dict[str, dict[str, Floats]]:
    document = read_json(COEFFICIENTS_PATH)
    return {name: {key: np.array(values) for key, values in arrays.items()} for name, arrays in document.items()}
