"""Face search: agreement with MediaPipe, perturbed images, and images without a face."""

import json
import subprocess

import cv2
import numpy as np
import pytest
from msgspec.structs import asdict

from periprep.cropping.pipeline import crop_file, crop_image
from periprep.enums import FaceSelection
from periprep.formats.crop_config import CropConfig
from periprep.imaging.image_pyramid import ImagePyramid
from periprep.landmarks.face_landmarks import EYE_LANDMARK_IDS
from periprep.landmarks.litert_model import LiteRTModel
from scripts.tuning_subjects import list_images
from tests import perturbations, reference
from tests.support import read_rgb, write_file


def crop_array(rgb, **settings):
    pyramid = ImagePyramid(np.ascontiguousarray(rgb))
    return crop_image(pyramid, CropConfig(**settings))


def get_eye_centers(eyes):
    return np.array([[eye.metadata.center_x, eye.metadata.center_y] for eye in eyes])


def get_statuses(eyes):
    return [eye.metadata.status for eye in eyes]


@pytest.fixture(scope="module")
def annotated_images(data):
    return [
        (data / name / "photos" / source, pupils)
        for name in ("muct", "london")
        for source, pupils in perturbations.read_pupils(data / name / "pupils.csv").items()
    ]


def test_landmarks_match_reference_mediapipe(annotated_images, reference_python):
    sample = annotated_images[::29]
    stdout = subprocess.run(
        [reference_python, reference.DIRECTORY / "mediapipe_landmarks.py"],
        input="\n".join(str(path) for path, _ in sample),
        capture_output=True,
        text=True,
        check=True,
    ).stdout.splitlines()
    compute_eye_errors, actual_errors, baseline_errors = [], [], []
    for (path, pupils), line in zip(sample, stdout, strict=True):
        actual = np.array([eye.metadata.landmarks for eye in crop_file(path, CropConfig()).crops]).reshape(2, 16, 2)
        actual_errors.append(perturbations.compute_eye_errors(actual.mean(axis=1), pupils).max())
        if mesh := json.loads(line):
            baseline = np.array(mesh)[np.stack([*EYE_LANDMARK_IDS.values()])]
            compute_eye_errors.append(
                np.linalg.norm(actual - baseline, axis=2).mean() / perturbations.compute_eye_distance(pupils)
            )
            baseline_errors.append(perturbations.compute_eye_errors(baseline.mean(axis=1), pupils).max())
    assert np.median(compute_eye_errors) <= 0.01
    assert (
        np.less_equal(actual_errors, perturbations.MAX_CORRECT_ERROR).sum()
        >= np.less_equal(baseline_errors, perturbations.MAX_CORRECT_ERROR).sum()
    )
    assert max(actual_errors) <= perturbations.MIN_GROSS_ERROR


@pytest.mark.parametrize("variant", perturbations.PERTURBATIONS)
def test_eyes_are_located_in_perturbed_images(variant, annotated_images, tmp_path):
    rng, is_correct = np.random.default_rng(0), []
    for path, pupils in [*annotated_images[:-34:163], *annotated_images[-34::6]]:
        rgb, expected_pupils = perturbations.perturb_image(variant, read_rgb(path), pupils, rng)
        eyes = crop_file(write_file(tmp_path / "photo.jpg", rgb, quality=92), CropConfig()).crops
        actual = get_statuses(eyes) == ["ok", "ok"]
        compute_eye_errors = (
            perturbations.compute_eye_errors(get_eye_centers(eyes), expected_pupils) if actual else np.zeros(2)
        )
        assert compute_eye_errors.max() <= perturbations.MIN_GROSS_ERROR, path
        is_correct += [actual and error <= perturbations.MAX_CORRECT_ERROR for error in compute_eye_errors]
    assert np.mean(is_correct) >= 0.95


@pytest.mark.parametrize("variant", ["eye band", "masked"])
def test_ambiguous_partial_faces_do_not_swap_sides(variant, muct, tmp_path):
    """Parts of subject 076 score higher upside down, so they may be rejected. Those of subject 000 must be found."""
    pupils = perturbations.read_pupils(muct.parent / "pupils.csv")
    for source, may_be_rejected in (("076/i076qa-fn.jpg", True), ("000/i000qa-fn.jpg", False)):
        for seed in (0, 1, 11) if may_be_rejected else (0,):  # each color of mask
            rgb, expected_pupils = perturbations.perturb_image(
                variant, read_rgb(muct / source), pupils[source], np.random.default_rng(seed)
            )
            eyes = crop_file(write_file(tmp_path / "image.jpg", rgb, quality=92), CropConfig()).crops
            if may_be_rejected and "ok" not in get_statuses(eyes):
                continue
            assert get_statuses(eyes) == ["ok", "ok"], (source, seed)
            errors = perturbations.compute_eye_errors(get_eye_centers(eyes), expected_pupils)
            assert errors.max() <= perturbations.MIN_GROSS_ERROR, (source, seed)


def test_profiles_yield_no_crops(london):
    """The `faces` benchmark checks more, with alterations."""
    profiles = sorted(london.glob("*profile/*.jpg"))[1::6]
    assert len(profiles) == 12
    assert [path.name for path in profiles if "ok" in get_statuses(crop_file(path, CropConfig()).crops)] == []


@pytest.mark.parametrize(
    ("name", "change", "mirrored"),
    [
        ("063_01", "unchanged", False),
        ("119_01", "unchanged", False),
        ("020_05", "tilted -12", False),
        ("135_05", "top", False),
        ("094_05", "top", False),
        ("038_05", "red", True),
        ("031_05", "dark", True),
    ],
)
def test_perturbed_profiles_yield_no_crops(name, change, mirrored, london, tmp_path):
    rgb = perturbations.build_profile_variants(read_rgb(next(london.glob(f"*profile/{name}.jpg"))))[change]
    image_path = write_file(tmp_path / "photo.jpg", np.ascontiguousarray(rgb[:, ::-1] if mirrored else rgb), quality=92)
    assert "ok" not in get_statuses(crop_file(image_path, CropConfig()).crops)


def test_non_face_images_return_no_face(data, annotated_images):
    images = [
        read_rgb(path)[int(pupils[:, 1].max() + 2.2 * perturbations.compute_eye_distance(pupils)) :]
        for path, pupils in annotated_images[-34::4]
    ]
    images += [read_rgb(path) for path in sorted((data / "formats" / "pngsuite").glob("bas*.png"))[::4]]
    images += [
        np.zeros((300, 300, 3), np.uint8),
        np.random.default_rng(0).integers(256, size=(300, 300, 3), dtype=np.uint8),
    ]
    assert {status for rgb in images for status in get_statuses(crop_array(rgb))} == {"no_face"}


@pytest.fixture
def network_calls(monkeypatch):
    calls, invoke = [], LiteRTModel.__call__
    monkeypatch.setattr(LiteRTModel, "__call__", lambda model, rgb: calls.append(model) or invoke(model, rgb))
    return calls


def test_real_masks_are_located_with_few_network_calls(data, network_calls):
    paths = list_images(data / "mfr2" / "photos", parity=1)
    located = [crop_file(path, CropConfig()).crops[0].metadata.center_x is not None for path in paths]
    assert np.mean(located) >= 0.94  # this includes profiles
    assert len(network_calls) < 8 * len(paths)


def test_ordinary_face_takes_two_network_calls(face_rgb, network_calls):
    assert get_statuses(crop_array(face_rgb)) == ["ok", "ok"]
    assert len(network_calls) == 2


def test_large_image_without_a_face_has_a_bounded_search(network_calls):
    noise = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)
    assert get_statuses(crop_array(cv2.resize(noise, (2000, 1500)))) == ["no_face"] * 2
    assert len(network_calls) < 100


def test_similar_sized_faces_return_several_faces(face_rgb, muct):
    other = cv2.resize(read_rgb(muct / "001" / "i001ra-mn.jpg"), None, fx=0.8, fy=0.8)
    both = np.hstack([np.pad(other, ((64, 64), (0, 0), (0, 0)), mode="edge"), face_rgb])
    assert get_statuses(crop_array(both)) == ["several_faces"] * 2
    assert get_eye_centers(crop_array(both, faces=FaceSelection.LARGEST)) == pytest.approx(
        get_eye_centers(crop_array(face_rgb)) + np.array([384, 0]), abs=5
    )


def test_small_background_face_is_ignored(face_rgb):
    with_background_face = face_rgb.copy()
    with_background_face[:160, :120] = cv2.resize(face_rgb, (120, 160), interpolation=cv2.INTER_AREA)
    assert get_eye_centers(crop_array(with_background_face)) == pytest.approx(
        get_eye_centers(crop_array(face_rgb)), abs=4
    )


def test_out_of_frame_eye_is_hidden_and_other_is_cropped(face_rgb):
    left, right = get_eye_centers(crop_array(face_rgb))
    eyes = crop_array(face_rgb[:, : int(right[0]) - 8])
    assert get_statuses(eyes) == ["ok", "hidden"]
    assert get_eye_centers(eyes)[0] == pytest.approx(left, abs=10)
    assert eyes[1].metadata.in_frame < 0.6


def test_occluded_eye_is_hidden(face_rgb):
    left, _ = get_eye_centers(crop_array(face_rgb)).astype(int)
    assert get_statuses(crop_array(cv2.circle(face_rgb.copy(), left.tolist(), 26, (20, 20, 20), -1))) == [
        "hidden",
        "ok",
    ]


def test_border_padding_is_not_reflected(face_rgb):
    left, _ = get_eye_centers(crop_array(face_rgb))
    eye = crop_array(face_rgb[:, int(left[0]) - 26 :], roi="wide")[0]  # its rows are straight lines in the image
    assert eye.metadata.status == "ok"
    assert np.ptp(eye.rgb[20:-20, :10].astype(int), axis=1).mean() < 4


@pytest.mark.parametrize("roi", ["upper", "wide", "tight", "frontal"])
def test_mirrored_option_recovers_unmirrored_crops(face_rgb, roi):
    unmirrored_crops, mirrored_crops = (
        crop_array(face_rgb, roi=roi),
        crop_array(face_rgb[:, ::-1], roi=roi, mirrored=True),
    )
    assert get_eye_centers(mirrored_crops) == pytest.approx(
        [479, 0] + get_eye_centers(unmirrored_crops) * [-1, 1], abs=0.5
    )
    assert all(
        np.abs(one.rgb.astype(int) - other.rgb).mean() < 1.5
        for one, other in zip(unmirrored_crops, mirrored_crops, strict=True)
    )


def test_quality_columns_track_image_changes(face_rgb, london):
    def get_metadata(rgb):
        return asdict(crop_array(rgb)[0].metadata)

    unmodified, rotated = (
        get_metadata(face_rgb),
        cv2.warpAffine(face_rgb, cv2.getRotationMatrix2D((240, 320), -20, 1), (480, 640)),
    )
    assert get_metadata(cv2.GaussianBlur(face_rgb, (0, 0), 2))["sharpness"] < unmodified["sharpness"] / 2
    assert get_metadata(face_rgb // 2)["brightness"] == pytest.approx(unmodified["brightness"] / 2, abs=0.02)
    assert get_metadata(rotated)["roll"] == pytest.approx(unmodified["roll"] + 20, abs=2)
    assert get_metadata(cv2.resize(face_rgb, None, fx=2, fy=2))["eye_distance"] == pytest.approx(
        2 * unmodified["eye_distance"], rel=0.03
    )
    yaws = [get_metadata(read_rgb(min(london.glob(f"neutral_{side}_3quarter/*"))))["yaw"] for side in ("left", "right")]
    assert min(yaws) < -20 < 20 < max(yaws)


def test_upside_down_faces_keep_their_sides(muct):
    for path in (muct / "016" / "i016qe-mn.jpg", muct / "239" / "i239te-mn.jpg", muct / "242" / "i242te-mn.jpg"):
        rgb = read_rgb(path)
        rotated, expected = perturbations.rotate_clockwise(rgb, get_eye_centers(crop_array(rgb)), 2)
        assert (
            perturbations.compute_eye_errors(get_eye_centers(crop_array(rotated)), expected).max()
            <= perturbations.MAX_CORRECT_ERROR
        )


def test_three_quarter_views_keep_their_yaw(london):
    """A fit of the eye region alone gives some of these under 20°, and their far eye's crop is half background."""
    paths = sorted(london.glob("*_right_3quarter/*.jpg"))
    assert min(abs(crop_file(path, CropConfig()).crops[0].metadata.yaw) for path in paths) > 25
