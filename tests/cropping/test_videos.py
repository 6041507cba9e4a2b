import shutil
import zipfile

import numpy as np
import pytest

import periprep
from periprep.landmarks.blazeface import BlazeFace
from tests.support import read_dataframe, read_rgb, snapshot_directory, write_file
from tests.videos import render_frame, write_clip


@pytest.fixture(scope="module")
def clips(muct, tmp_path_factory):
    """Two clips of each of three subjects."""
    directory = tmp_path_factory.mktemp("clips")
    for subject in sorted(muct.iterdir())[:3]:
        for number, path in enumerate(sorted(subject.glob("i????a-*"))[:2]):
            frames = (render_frame(read_rgb(path), 5 * index, (480, 640)) for index in range(6))
            write_clip(directory / subject.name / f"{number}.mp4", frames)
    return directory


def test_best_frames_are_the_sharp_frontal_ones(london, tmp_path, monkeypatch):
    frontal, turned = (read_rgb(min((london / view).iterdir())) for view in ("neutral_front", "neutral_left_3quarter"))
    expected = [17, 18, 73]
    frames = (
        render_frame(turned, index)
        if 30 <= index < 50
        else render_frame(frontal, index, blur_sigma=2.5 * (index not in expected))
        for index in range(90)
    )
    write_clip(tmp_path / "raw" / "ann" / "clip.mp4", frames)
    calls, call_detector = [], BlazeFace.detect_faces
    monkeypatch.setattr(BlazeFace, "detect_faces", lambda *arguments: calls.append(1) or call_detector(*arguments))
    periprep.crop(tmp_path / "raw", tmp_path / "out", frames=3)
    table = read_dataframe(tmp_path / "out")
    assert list(table.frame_index[::2]) == expected
    assert list(table.source[::2]) == [f"ann/clip.mp4#{index:06}" for index in expected]
    assert (set(table.status), set(table.capture_id), table.duplicate_group.count()) == ({"ok"}, {"ann/clip.mp4"}, 0)
    assert 0 < len(calls) <= 15


@pytest.mark.parametrize(("rotation", "hflip"), [(90, False), (180, False), (-90, False), (0, True)])
def test_display_matrix_gives_the_upright_sides_and_positions(rotation, hflip, face_rgb, tmp_path):
    stored = np.rot90(face_rgb[:, ::-1] if hflip else face_rgb, -rotation // 90)
    face = (cropper := periprep.Cropper()).crop(write_clip(tmp_path / "clip.mov", [stored] * 2, rotation, hflip))
    for side, expected in cropper.crop(face_rgb).eyes.items():
        assert face.eyes[side].center == pytest.approx(expected.center, abs=1.5)
        assert np.abs(face.eyes[side].crop.astype(int) - expected.crop).mean() < 6


def test_frames_of_a_clip_never_form_a_pair_or_cross_a_split(clips, tmp_path):
    periprep.crop(clips, tmp_path / "out")
    periprep.split(tmp_path / "out", protocol="kumari2020", test_fraction=0.5, output=tmp_path / "m.parquet")
    manifest = read_dataframe(tmp_path / "m.parquet")
    assert (len(manifest), set(manifest.groupby("capture_id").split.nunique())) == (36, {1})
    result = periprep.evaluate(lambda crops: crops[:, ::8, ::8], tmp_path / "out", output=tmp_path / "result")
    assert result.metrics["counts_fused"]["genuine_pairs"] == 3 * 3 * 3


def test_live_photo_is_one_capture_with_its_still(clips, image_path, tmp_path):
    write_file(tmp_path / "raw" / "ann" / "IMG_1.MOV", clips / "000" / "0.mp4")
    write_file(tmp_path / "raw" / "ann" / "IMG_1.JPG", image_path)
    periprep.crop(tmp_path / "raw", tmp_path / "out")
    assert list(read_dataframe(tmp_path / "out").capture_id) == ["ann/IMG_1.JPG"] * 8


def test_broken_and_unusable_videos_are_rows(clips, face_rgb, tmp_path):
    raw, content = tmp_path / "raw" / "ann", (clips / "000" / "0.mp4").read_bytes()
    write_file(raw / "cut.mp4", content[: len(content) // 2])
    write_file(raw / "empty.mp4", b"")
    write_file(raw / "text.mov", b"not a video")
    write_file(raw / "playlist.mp4", b"ffconcat version 1.0\nfile whole.mp4\n")
    write_file(raw / "whole.mp4", content)
    write_clip(raw / "wall.mp4", [np.full((240, 320, 3), 90, np.uint8)] * 12)
    write_clip(raw / "two.mp4", [np.hstack([face_rgb, face_rgb])] * 12)
    periprep.crop(raw.parent, tmp_path / "out", frames=1)
    statuses = read_dataframe(tmp_path / "out").groupby("capture_id").status.agg(list)
    expected = dict.fromkeys(["cut.mp4", "empty.mp4", "text.mov", "playlist.mp4"], "unreadable")
    expected |= {"whole.mp4": "ok", "wall.mp4": "no_face", "two.mp4": "several_faces"}
    assert statuses.to_dict() == {f"ann/{name}": [status] * 2 for name, status in expected.items()}


def test_frames_option_is_kept_and_changing_it_leaves_no_stale_crops(clips, tmp_path):
    raw, out = shutil.copytree(clips / "000", tmp_path / "raw" / "000").parent, tmp_path / "out"
    periprep.crop(raw, out, frames=4)
    assert periprep.crop(raw, out).cropped_now == 0
    periprep.crop(raw, out, frames=1)
    with zipfile.ZipFile(tmp_path / "raw.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in raw.rglob("*.mp4"):
            archive.write(path, path.relative_to(raw))
    periprep.crop(tmp_path / "raw.zip", tmp_path / "fresh", frames=1)
    assert snapshot_directory(out) == snapshot_directory(tmp_path / "fresh")
    shutil.rmtree(out / ".periprep")
    (raw / "000" / "0.mp4").unlink()
    assert periprep.crop(raw, out, frames=1, prune=True).removed_crop_count == 2
    assert [path.name for path in (out / "crops" / "000").iterdir()] == ["1.mp4"]
    with pytest.raises(periprep.InputError, match="contains no images"):
        periprep.crop(raw, out, frames=0)
    with pytest.raises(periprep.InputError, match="--frames must be from 0 to 100"):
        periprep.crop(raw, out, frames=101)
