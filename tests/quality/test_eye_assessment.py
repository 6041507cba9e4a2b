"""Covered eyes and the `quality` column, on subjects and drawings that the fitting scripts do not use."""

import numpy as np
import pytest

from periprep.cropping.pipeline import crop_image
from periprep.enums import FaceSelection, Side
from periprep.formats.crop_config import PRECROPPED_ROI, CropConfig
from periprep.imaging.image_pyramid import ImagePyramid
from scripts.tuning_subjects import list_images
from tests.degradations import DEGRADATIONS, draw_hand
from tests.landmarks.test_search import crop_array, get_statuses
from tests.perturbations import crop_around_eyes, read_pupils
from tests.support import read_rgb


@pytest.fixture(scope="module")
def annotated_faces(muct):
    """Six frontal faces, of which three wear clear glasses."""
    pupils = read_pupils(muct.parent / "pupils.csv")
    paths = [path for suffix in "gn" for path in list_images(muct, 1, f"*/i????a-?{suffix}.jpg")[::9][:3]]
    return [
        crop_around_eyes(read_rgb(path), pupils[path.relative_to(muct).as_posix()], 1.8, 1.6, 2.2) for path in paths
    ]


@pytest.mark.parametrize("cover", ["black", "mirror", "tinted", "window"])
def test_sunglasses_are_hidden(cover, annotated_faces):
    eyes = [eye.metadata for face in annotated_faces for eye in crop_array(DEGRADATIONS[f"sunglasses_{cover}"](*face))]
    assert {(eye.status, eye.detail, eye.quality) for eye in eyes} == {
        ("hidden", "unusable because of sunglasses", None)
    }


def test_hand_hides_only_the_covered_eye(annotated_faces):
    statuses = [get_statuses(crop_array(draw_hand(*face, eye_count=1))) for face in annotated_faces]
    assert "ok" not in [left for left, _ in statuses]
    assert statuses.count(["hidden", "ok"]) >= 5


def test_hair_over_the_eyes_yields_no_crop(annotated_faces):
    for face in annotated_faces[2:4]:
        assert "ok" not in get_statuses(crop_array(DEGRADATIONS["hair_dark"](*face)))


@pytest.mark.parametrize("change", ["gray", "mask_checks", "dark_sixth", "blur_heavy"])
def test_clear_eyes_are_not_hidden(change, annotated_faces):
    """The first subject's thick frames cross her eyes, which can count as sunglasses."""
    statuses = [get_statuses(crop_array(DEGRADATIONS[change](*face))) for face in annotated_faces[1:]]
    assert statuses == [["ok", "ok"]] * 5


@pytest.mark.parametrize("name", ["Joey_Mantia_0001", "Sharon_Stone_0001"])
def test_real_sunglasses_are_hidden(name, data):
    rgb = read_rgb(data / "lfw" / "photos" / name[:-5] / f"{name}.jpg")
    assert get_statuses(crop_array(rgb, faces=FaceSelection.CENTER)) == ["hidden"] * 2


def test_noisy_defocused_image_has_lower_quality_despite_higher_sharpness(annotated_faces):
    for rgb, pupils in annotated_faces:
        degraded = DEGRADATIONS["noise"](DEGRADATIONS["blur_moderate"](rgb, pupils), pupils)
        clean, noisy = (crop_array(image)[1] for image in (rgb, degraded))
        assert 0 <= noisy.metadata.quality < clean.metadata.quality <= 1
        assert noisy.metadata.sharpness > clean.metadata.sharpness


def test_quality_of_single_eye_images_falls_with_blur_and_darkness(annotated_faces):
    def estimate_quality(rgb, pupils):
        eye, _ = crop_around_eyes(rgb, pupils - (pupils[1] - pupils[0]) / 2, 0.5, 0.5, 0.5)
        return crop_image(ImagePyramid(eye.copy()), CropConfig(PRECROPPED_ROI), Side.L)[0].metadata.quality

    for change in ("blur_heavy", "dark_sixth"):
        losses = [
            estimate_quality(*face) - estimate_quality(DEGRADATIONS[change](*face), face[1]) for face in annotated_faces
        ]
        assert np.min(losses) > 0


def test_quality_is_independent_of_region_and_size(face_rgb):
    settings = [{}, {"roi": "tight", "size": 48}]
    first, second = ([eye.metadata.quality for eye in crop_array(face_rgb, **options)] for options in settings)
    assert first == second != [None, None]
