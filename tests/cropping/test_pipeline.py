"""The crops and the table that `crop` writes."""

import subprocess
import sys
import unicodedata

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import periprep
from periprep.cropping.pipeline import crop_image
from periprep.enums import Flip
from periprep.formats.crop_config import CropConfig
from periprep.imaging.image_pyramid import ImagePyramid
from tests.perturbations import compute_eye_errors, read_pupils
from tests.support import copy_subjects, read_dataframe, read_rgb, snapshot_directory, write_file


def test_crop_table_has_the_released_columns_and_types(image_path, tmp_path):
    names_by_type = {
        "string": "source sha256 user_id session capture_id duplicate_group side anatomical_side status detail crop "
        "flip crop_sha256 fingerprint",
        "int64": "class_id opposite_class_id",
        "float": "center_x center_y eye_distance yaw roll sharpness brightness openness in_frame quality",
        "list<element: float>": "landmarks",
        "list<element: double>": "transform",
    }
    write_file(tmp_path / "raw" / "p" / "a.jpg", image_path)
    schema = pq.read_schema(periprep.crop(tmp_path / "raw", tmp_path / "out").table)
    expected = {(name, type_name) for type_name, names in names_by_type.items() for name in names.split()}
    assert expected <= {(field.name, str(field.type)) for field in schema}


def test_crop_table_has_side_and_class_for_each_eye(dataset_directory, data):
    table, pupils = read_dataframe(dataset_directory / "out"), read_pupils(data / "muct" / "pupils.csv")
    assert list(table.source) == sorted(2 * [*snapshot_directory(dataset_directory / "raw")])
    assert list(table.user_id) == list(table.source.str[:3])
    assert len(cropped := table[table.status == "ok"]) >= 0.99 * len(table)
    assert set(zip(cropped.side, cropped.anatomical_side, cropped["flip"], strict=True)) == {
        ("L", "right", "v"),
        ("R", "left", "none"),
    }
    assert list(table.class_id[::2]) == list(table.opposite_class_id[1::2])
    assert table.class_id.nunique() == len(table.groupby(["user_id", "side", "class_id"])) == 100
    eye_centers = table[["center_x", "center_y"]].to_numpy().reshape(-1, 2, 2)
    assert (
        max(
            compute_eye_errors(centers, pupils[source]).max()
            for centers, source in zip(eye_centers, table.source[::2], strict=True)
        )
        < 0.25
    )
    assert np.stack(table.landmarks).reshape(-1, 2, 16, 2).mean(axis=2) == pytest.approx(eye_centers, abs=0.01)


@pytest.mark.parametrize("roi", ["wide", "tight", "frontal"])
def test_flip_affects_only_its_side(roi, image_path, tmp_path):
    write_file(tmp_path / "raw" / "p" / "a.jpg", image_path)
    crops = {}
    for flip in ("none", "v", "h"):
        periprep.crop(tmp_path / "raw", tmp_path / flip, roi=roi, flip=flip, size=64)
        crops[flip] = np.array([read_rgb(tmp_path / flip / name) for name in read_dataframe(tmp_path / flip).crop])
    left, right = crops["none"]
    assert left.shape == (64, 64, 3)
    assert np.array_equal(crops["v"], [left[::-1], right])
    assert np.array_equal(crops["h"], [left, right[:, ::-1]])
    assert read_dataframe(tmp_path / "v")["transform"].isna().all() == (roi == "frontal")


@given(
    roi=st.sampled_from(["wide", "tight"]),
    flip=st.sampled_from(["v", "h", "none"]),
    size=st.integers(48, 160),
    mirrored=st.booleans(),
    degrees=st.integers(-25, 25),
)
def test_transform_maps_image_to_crop(face_rgb, roi, flip, size, mirrored, degrees):
    rgb = cv2.warpAffine(cv2.blur(face_rgb, (3, 3)), cv2.getRotationMatrix2D((240, 340), degrees, 1), (480, 640))
    for eye in crop_image(ImagePyramid(rgb), CropConfig(roi, size, Flip(flip), mirrored=mirrored)):
        transform = np.reshape(eye.metadata.transform, (2, 3))
        crop_landmarks = np.reshape(eye.metadata.landmarks, (16, 2)) @ transform[:, :2].T + transform[:, 2]
        if roi == "wide":
            assert crop_landmarks.mean(axis=0) == pytest.approx([(size - 1) / 2] * 2, abs=0.01)
        else:
            assert [*crop_landmarks.min(axis=0), *crop_landmarks.max(axis=0)] == pytest.approx(
                [-0.5] * 2 + [size - 0.5] * 2, abs=0.02
            )
        assert np.abs(cv2.warpAffine(rgb, transform, (size, size)).astype(int) - eye.rgb).mean() < 1


def test_frontalization_increases_correlation_with_frontal_view(london, tmp_path):
    for view in ("neutral_front", "neutral_left_3quarter"):
        for path in sorted((london / view).iterdir())[:8]:
            write_file(tmp_path / "raw" / view / path.name, path)
    correlations = {}
    for roi in ("wide", "frontal"):
        periprep.crop(tmp_path / "raw", tmp_path / roi, roi=roi)
        gray = np.array(
            [read_rgb(tmp_path / roi / name).mean(axis=2).ravel() for name in read_dataframe(tmp_path / roi).crop]
        )
        correlations[roi] = np.corrcoef(gray).diagonal(16).mean()
    assert correlations["frontal"] > correlations["wide"] + 0.05


def test_special_filenames_stay_distinct_and_unicode_is_normalized(image_path, tmp_path):
    names = [
        "a.jpg",
        "a.png",
        "2023.09.09-a.jpg",
        "2023.09.09-b.jpg",
        "#1 <b> =1+1.jpg",
        "x" * 250 + ".jpg",
        "\udcff.jpg",
    ]
    for name in names:
        write_file(tmp_path / "raw" / "007" / name, image_path)
    for encoding in ("NFC", "NFD"):
        write_file(tmp_path / "raw" / unicodedata.normalize(encoding, "José 김") / f"{encoding}.jpg", image_path)
    periprep.crop(tmp_path / "raw", tmp_path / "out")
    table = read_dataframe(tmp_path / "out")
    assert table.crop.nunique() == 2 * (len(names) + 2) == len([*(tmp_path / "out").rglob("*.png")])
    assert set(table.user_id) == {"007", "José 김"}


def test_output_is_independent_of_path_order_and_worker_count(small_manifest, muct, tmp_path, monkeypatch):
    monkeypatch.setattr("periprep.cropping.local_workers.MIN_IMAGES_FOR_PROCESS_POOL", 0)
    copy_subjects(muct, tmp_path / "elsewhere", slice(69, 59, -1), 5)
    periprep.crop(tmp_path / "elsewhere", tmp_path / "out", size=32, jobs=3)
    assert snapshot_directory(tmp_path / "out") == snapshot_directory(small_manifest.parent / "out")


@pytest.mark.parametrize("out", ["raw", "raw/out", "raw/000/out", "."])
def test_crop_preserves_inputs_and_unrelated_files(out, muct, tmp_path):
    copy_subjects(muct, tmp_path / "raw", slice(2), 2)
    write_file(tmp_path / out / "crops" / "mine.txt", b"mine")
    before = snapshot_directory(tmp_path)
    for size in (64, 48):
        assert periprep.crop(tmp_path / "raw", tmp_path / out, size=size, overwrite=True).photos == 4
    assert periprep.crop(tmp_path / "raw", tmp_path / "second").photos == 4
    assert before.items() <= snapshot_directory(tmp_path).items()


@pytest.mark.parametrize("conflicting_path", ["raw/crops/a.jpg", "raw/crops.parquet"])
def test_crop_rejects_conflicting_output_paths(conflicting_path, image_path, tmp_path):
    write_file(tmp_path / "raw" / "p" / "a.jpg", image_path)
    write_file(tmp_path / conflicting_path, image_path)
    before = snapshot_directory(tmp_path)
    with pytest.raises(periprep.InputError):
        periprep.crop(tmp_path / "raw", tmp_path / "raw", overwrite=True)
    assert snapshot_directory(tmp_path) == before


def test_crop_and_split_are_silent_offline_and_without_torch(muct, tmp_path):
    copy_subjects(muct, tmp_path / "raw", slice(3), 3)
    script = """
import sys
calls = []
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and calls.append(event))
import periprep, periprep.cli.app
periprep.crop("raw", "out")
assert "pandas" not in sys.modules
periprep.split()
assert not calls and not {"torch", "mediapipe"} & set(sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
