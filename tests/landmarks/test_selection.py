"""The choice among several faces."""

import cv2
import numpy as np
import pytest

from periprep.enums import FaceSelection
from tests.degradations import draw_hand
from tests.landmarks.test_search import crop_array, get_eye_centers, get_statuses
from tests.support import read_rgb


@pytest.fixture(scope="module")
def other_rgb(muct):
    return read_rgb(muct / "001" / "i001ra-mn.jpg")


def paste_image(canvas, rgb, left, scale=1):
    """Paste the middle columns of a MUCT image, centered vertically."""
    part = cv2.resize(rgb[:, 100:400], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    top, result = (len(part) - len(canvas)) // 2, canvas.copy()
    part = part[max(top, 0) :, : canvas.shape[1] - left][: len(canvas)]
    result[max(-top, 0) :][: len(part), left : left + part.shape[1]] = part
    return result


def get_face_x(rgb, selection):
    eyes = crop_array(rgb, faces=selection)
    assert get_statuses(eyes) == ["ok", "ok"]
    return get_eye_centers(eyes)[:, 0].mean()


def test_center_and_largest_select_different_faces(face_rgb, other_rgb):
    rgb = paste_image(paste_image(np.full((640, 900, 3), 120, np.uint8), other_rgb, 0, 1.1), face_rgb, 330, 0.85)
    assert get_statuses(crop_array(rgb)) == ["several_faces"] * 2
    assert get_face_x(rgb, FaceSelection.LARGEST) < 330 < get_face_x(rgb, FaceSelection.CENTER)


def test_largest_prefers_a_whole_face_to_a_cut_one(face_rgb, other_rgb):
    rgb = paste_image(paste_image(np.full((640, 640, 3), 120, np.uint8), face_rgb, 60), other_rgb, 400, 1.25)
    assert get_statuses(crop_array(rgb)) == ["several_faces"] * 2
    assert get_face_x(rgb, FaceSelection.LARGEST) < 400


@pytest.mark.parametrize("selection", FaceSelection)
@pytest.mark.parametrize("is_profile", [False, True])
def test_bystander_does_not_replace_a_difficult_face(selection, is_profile, face_rgb, other_rgb, london):
    if is_profile:
        main = cv2.resize(read_rgb(min(london.glob("neutral_left_profile/*"))), (640, 640), interpolation=3)
    else:
        main = np.pad(draw_hand(face_rgb, get_eye_centers(crop_array(face_rgb))), ((0, 0), (40, 120), (0, 0)), "edge")
    eyes = crop_array(paste_image(main, other_rgb, 470, 0.65), faces=selection)
    assert "ok" not in get_statuses(eyes)


@pytest.mark.parametrize(("name", "status"), [("Fernando_Vargas_0002", "hidden"), ("Charles_Schumer_0002", "ok")])
def test_difficult_frontal_face_is_not_a_profile(name, status, data):
    """The first wears sunglasses, and the second touches another face."""
    eyes = crop_array(read_rgb(data / "lfw" / "photos" / name[:-5] / f"{name}.jpg"), faces=FaceSelection.CENTER)
    assert get_statuses(eyes) == [status] * 2
    assert get_eye_centers(eyes)[:, 0].mean() == pytest.approx(125, abs=20)
