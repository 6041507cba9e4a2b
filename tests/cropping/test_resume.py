"""Resuming `crop`."""

import os
import resource
import shutil

import pytest
from filelock import FileLock

import periprep
from periprep.enums import FaceSelection, Flip
from periprep.formats.crop_config import CropConfig
from periprep.formats.crop_table import read_crop_table
from tests.support import copy_subjects, kill_when, read_dataframe, run_cli, snapshot_directory, write_file


@pytest.fixture
def crop_directories(muct, tmp_path):
    raw, out = copy_subjects(muct, tmp_path / "raw", slice(4), 4), tmp_path / "out"
    periprep.crop(raw, out)
    return raw, out


def test_twice_killed_crop_matches_uninterrupted_output(dataset_directory, tmp_path):
    for jobs, subject in ((1, "012"), (3, "040")):
        kill_when((tmp_path / "crops" / subject).exists, "crop", dataset_directory / "raw", tmp_path, "--jobs", jobs)
    result = periprep.crop(dataset_directory / "raw", tmp_path, jobs=2)
    assert 0 < result.cropped_now < result.photos * 0.7
    assert snapshot_directory(tmp_path) == snapshot_directory(dataset_directory / "out")


@pytest.mark.parametrize("max_file_bytes", [5_000, 60_000])
def test_full_disk_is_reported_and_resumable(max_file_bytes, muct, tmp_path):
    raw = copy_subjects(muct, tmp_path / "raw", slice(4))

    def set_file_size_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    [message] = run_cli("crop", raw, tmp_path / "out", code=2, preexec_fn=set_file_size_limit).stderr.splitlines()
    assert "File too large" in message
    for out in ("out", "unbroken"):
        periprep.crop(raw, tmp_path / out)
    assert snapshot_directory(tmp_path / "out") == snapshot_directory(tmp_path / "unbroken")


def test_only_new_changed_and_corrupt_entries_are_recropped(crop_directories, muct, tmp_path):
    raw, out = crop_directories
    assert periprep.crop(raw, out).cropped_now == 0
    touched, changed, corrupted, deleted = sorted((raw / "000").iterdir())
    touched.touch()
    file_stat, content = changed.stat(), bytearray(changed.read_bytes())
    content[-20] ^= 1
    changed.write_bytes(content)
    os.utime(changed, ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))
    write_file(out / "crops" / "000" / f"{corrupted.name}.L.png", b"spoilt")
    (out / "crops" / "000" / f"{deleted.name}.R.png").unlink()
    shutil.rmtree(raw / "001")
    copy_subjects(muct, raw, slice(9, 10), 1)
    assert periprep.crop(raw, out, prune=True).cropped_now == 4
    periprep.crop(raw, tmp_path / "fresh")
    assert snapshot_directory(out) == snapshot_directory(tmp_path / "fresh")
    assert not (out / "crops" / "001").exists()


def test_relabeling_does_not_recrop(crop_directories):
    assert periprep.crop(*crop_directories, pattern="i{user}?{session:[a-e]}-*").cropped_now == 0
    assert set(read_dataframe(crop_directories[1]).session) == set("abcd")


def test_changed_settings_require_overwrite(crop_directories, tmp_path):
    raw, out = crop_directories
    before = snapshot_directory(out)
    with pytest.raises(periprep.InputError, match="made with flip v"):
        periprep.crop(raw, out, flip="h")
    assert snapshot_directory(out) == before
    periprep.crop(raw, out, flip="h", overwrite=True)
    periprep.crop(raw, tmp_path / "fresh", flip="h")
    assert snapshot_directory(out) == snapshot_directory(tmp_path / "fresh")


def test_existing_directory_keeps_settings_that_no_argument_overrides(image_path, tmp_path):
    raw, out = tmp_path / "raw", tmp_path / "out"
    write_file(raw / "p" / "a.jpg", image_path)
    periprep.crop(raw, out, roi="tight", size=48, flip="h", faces="largest", mirrored=True)
    assert periprep.crop(raw, out).cropped_now == 0
    periprep.crop(raw, out, mirrored=False, overwrite=True)
    assert read_crop_table(out).config == CropConfig("tight", 48, Flip.H, FaceSelection.LARGEST, mirrored=False)
    assert read_crop_table(periprep.crop(raw, tmp_path / "new").table).config == CropConfig()


def test_disjoint_input_directory_is_rejected(crop_directories, muct, tmp_path):
    with pytest.raises(periprep.InputError, match="other images"):
        periprep.crop(copy_subjects(muct, tmp_path / "other", slice(9, 10), 1), crop_directories[1])


def test_locked_directory_is_rejected(crop_directories):
    with FileLock(crop_directories[1] / ".periprep" / "lock"):
        assert "Another crop" in run_cli("crop", *crop_directories, code=2).stderr


def test_copied_directory_is_not_recropped(crop_directories, tmp_path):
    for directory in crop_directories:
        shutil.copytree(directory, tmp_path / "copy" / directory.name)
    assert periprep.crop(tmp_path / "copy" / "raw", tmp_path / "copy" / "out").cropped_now == 0
