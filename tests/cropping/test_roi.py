"""The geometry of the default region."""

import numpy as np
import pytest

from periprep.cropping.pipeline import crop_image
from periprep.enums import Flip
from periprep.formats.crop_config import CropConfig
from periprep.imaging.image_pyramid import ImagePyramid
from tests.degradations import blend_layer, compute_face_coordinates


@pytest.mark.parametrize(("roi", "min_fraction", "max_fraction"), [("upper", 0, 0.001), ("wide", 0.1, 0.25)])
def test_upper_region_ends_above_a_mask(roi, min_fraction, max_fraction, face_rgb):
    eyes = [crop.metadata for crop in crop_image(ImagePyramid(face_rgb), CropConfig())]
    x, y = compute_face_coordinates(face_rgb, np.array([[eye.center_x, eye.center_y] for eye in eyes]))
    masked = blend_layer(face_rgb, (0, 255, 0), (y > 0.33) & (y < 1.6) & (abs(x) < 1.1))
    for _, rgb in crop_image(ImagePyramid(masked), CropConfig(roi, flip=Flip.NONE)):
        assert min_fraction <= ((rgb[..., 1] > 200) & (rgb[..., 0] < 60)).mean() <= max_fraction
    assert CropConfig().roi == "upper"
