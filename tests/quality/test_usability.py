"""Usability checks, on degradations that their fitting script does not generate."""

import numpy as np
import pytest

from periprep.cropping.pipeline import crop_image
from periprep.enums import Flip
from periprep.formats.crop_config import CropConfig, get_roi_offset_xy
from periprep.imaging.image_pyramid import ImagePyramid
from periprep.imaging.transforms import build_roi_transform
from periprep.quality.usability import Defect, detect_defect
from tests.degradations import DEGRADATIONS
from tests.support import read_rgb


@pytest.fixture(scope="module")
def annotated_faces(muct):
    """Frontal images of 8 test subjects, with the metadata of their eyes."""
    images = [read_rgb(min(subject.glob("i????a-*"))) for subject in sorted(muct.iterdir())[160:168]]
    return [
        (rgb, [crop.metadata for crop in crop_image(ImagePyramid(rgb), CropConfig(flip=Flip.NONE))]) for rgb in images
    ]


def detect_defects(annotated_faces, degradation, roi="upper", strict=False):
    defects = []
    for rgb, eyes in annotated_faces:
        eyes_xy = np.array([[eye.center_x, eye.center_y] for eye in eyes])
        image = ImagePyramid(DEGRADATIONS[degradation](rgb, eyes_xy) if degradation else rgb)
        for eye, eye_xy in zip(eyes, eyes_xy, strict=True):
            center_xy = eye_xy + np.multiply(get_roi_offset_xy(roi, eye.side), eye.eye_distance)
            crop = image.warp_affine(build_roi_transform(center_xy, (eye.eye_distance,) * 2, 0, 112), 112)
            defects.append(detect_defect(crop, eye.side, roi, strict=strict))
    return defects


@pytest.mark.parametrize(
    ("degradation", "expected"),
    [
        (None, None),
        ("mask_black", None),
        ("mask_checks", None),
        ("gray", None),
        ("sunglasses_black", Defect.SUNGLASSES),
        ("sunglasses_mirror", Defect.SUNGLASSES),
        ("hand", Defect.OCCLUSION),
        ("hair_dark", Defect.OCCLUSION),
        ("blur_heavy", Defect.BLUR),
        ("pixelation_heavy", Defect.PIXELATION),
        ("dark_extreme", Defect.UNDEREXPOSURE),
    ],
)
def test_defect_is_detected_and_named(degradation, expected, annotated_faces):
    assert detect_defects(annotated_faces, degradation).count(expected) >= 14


@pytest.mark.parametrize(
    ("degradation", "expected"),
    [(None, None), ("mask_black", Defect.MASK), ("mask_checks", Defect.MASK), ("dark_sixth", Defect.UNDEREXPOSURE)],
)
def test_strict_mode_rejects_what_a_run_was_not_trained_on(degradation, expected, annotated_faces):
    assert detect_defects(annotated_faces, degradation, "wide", strict=True).count(expected) >= 14


def test_saturated_single_eye_image_is_overexposed():
    assert detect_defect(np.full((64, 64, 3), 252, np.uint8), "L", "given", strict=False) is Defect.OVEREXPOSURE
