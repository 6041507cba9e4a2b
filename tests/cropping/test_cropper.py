from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import periprep
from tests.support import read_dataframe, read_rgb


def test_every_kind_of_input_gives_the_crops_of_the_command(dataset_directory):
    rows = read_dataframe(dataset_directory / "out")[:2]
    path = dataset_directory / "raw" / rows.source[0]
    for image in (path, str(path), path.read_bytes(), Image.open(path), read_rgb(path)):
        face = periprep.Cropper().crop(image)
        assert (bool(face), face.status, list(face.eyes)) == (True, "ok", ["L", "R"])
        for row in rows.itertuples():
            eye = face.eyes[row.side]
            assert np.array_equal(eye.crop, read_rgb(dataset_directory / "out" / row.crop))
            assert (eye.flip, eye.quality) == (row.flip, pytest.approx(row.quality))
            assert eye.landmarks.ravel() == pytest.approx(row.landmarks, abs=1e-3)


def test_failures_are_statuses(face_rgb, tmp_path):
    images = [
        np.zeros((99, 99), np.uint8),
        b"text",
        tmp_path / "absent.jpg",
        np.hstack([face_rgb] * 2),
        np.zeros((2, 40_000)),
    ]
    faces = list(map(periprep.Cropper(), images))
    assert [face.status for face in faces] == ["no_face", "unreadable", "unreadable", "several_faces", "too_large"]
    assert not any(face or face.eyes["L"].crop is not None for face in faces)
    with pytest.raises(periprep.InputError, match="RGB last"):
        periprep.Cropper().crop(face_rgb.transpose(2, 0, 1))


def test_threads_share_one_cropper(muct):
    cropper, images = periprep.Cropper(), [read_rgb(path) for path in sorted(muct.glob("*/*"))[:240:10]]
    with ThreadPoolExecutor(6) as pool:
        concurrent = list(pool.map(cropper.crop, images * 2))
    assert all(
        np.array_equal(face.eyes[side].crop, expected.eyes[side].crop)
        for face, expected in zip(concurrent, [*map(cropper.crop, images)] * 2, strict=True)
        for side in "LR"
    )
