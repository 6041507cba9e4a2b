"""Unusual paths, exhausted memory, and the closing hint of `crop`."""

import multiprocessing
import os
import resource
import signal
import struct
import zlib

import numpy as np
import pytest

import periprep
from periprep.formats.crop_directory import Journal
from periprep.formats.crop_table import read_crop_table
from tests.cropping.test_crop_retention import create_images, crop_eyes
from tests.support import run_cli, write_file

EYE_OPTIONS = {"eyes": True, "left_is": "viewer", "size": 32}


@pytest.mark.parametrize("name", ["out-13:50", "out-\udce9"])
def test_unusual_directory_names_can_be_cropped_resumed_and_split(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create_images(tmp_path / f"raw-{name}", 8)
    for expected_count in (8, 0):
        result = periprep.crop(f"raw-{name}", name, pattern="{user}/*_{side}.png", **EYE_OPTIONS)
        assert (result.cropped_now, result.statuses) == (expected_count, {"ok": 8})
    periprep.split(name, protocol="kumari2020", test_fraction=0.5, output=f"{name}/manifest.parquet")
    assert len(read_crop_table(f"{name}/manifest.parquet")) == 8


def test_directory_with_long_escaped_name_is_cropped(tmp_path):
    for suffix in "ab":
        write_file(tmp_path / "raw" / ("\udce9" * 100 + suffix) / "1_L.png", np.zeros((8, 8), np.uint8))
    assert crop_eyes(tmp_path).statuses == {"ok": 2}
    assert len(list((tmp_path / "out" / "crops").glob("*/*.png"))) == 2
    assert crop_eyes(tmp_path).cropped_now == 0


def test_image_that_exceeds_memory_limit_gets_a_row(tmp_path):
    def build_chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    def set_memory_limit():
        resource.setrlimit(resource.RLIMIT_AS, (2_000_000 * 1024,) * 2)

    side = 15_000  # a 1-bit palette image, which expands to 3 and 4 bytes per pixel
    chunks = {b"IHDR": struct.pack(">IIBBBBB", side, side, 1, 3, 0, 0, 0), b"PLTE": bytes(6)}
    chunks |= {b"IDAT": zlib.compress(bytes((side // 8 + 1) * side), 1), b"IEND": b""}
    png = b"\x89PNG\r\n\x1a\n" + b"".join(map(build_chunk, chunks, chunks.values(), strict=True))
    write_file(create_images(tmp_path / "raw", 1) / "0" / "big_L.png", png)
    flags = ["--pattern", "{user}/*_{side}.png", "--eyes", "--left-is", "viewer", "--jobs", 1]
    run_cli("crop", tmp_path / "raw", tmp_path / "out", *flags, preexec_fn=set_memory_limit)
    assert read_crop_table(tmp_path / "out").to_list("status") == ["ok", "too_large"]


def test_killed_worker_is_reported_and_finished_work_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("periprep.cropping.local_workers.MIN_IMAGES_FOR_PROCESS_POOL", 0)
    append_entries = Journal.append

    def append_and_kill_worker(journal, entries):
        append_entries(journal, entries)
        if entries and not killed_ids:
            killed_ids.append(multiprocessing.active_children()[0].pid)
            os.kill(killed_ids[0], signal.SIGKILL)

    killed_ids = []
    monkeypatch.setattr(Journal, "append", append_and_kill_worker)
    options = {"pattern": "{user}/*_{side}.png", **EYE_OPTIONS}
    with pytest.raises(periprep.InputError, match="--jobs lower than 2"):
        periprep.crop(create_images(tmp_path / "raw", 200), tmp_path / "out", jobs=2, **options)
    result = crop_eyes(tmp_path)
    assert result.statuses == {"ok": 200}
    assert 0 < result.cropped_now < 200


@pytest.mark.parametrize(
    ("subject_count", "pattern", "command"),
    [
        (10, "{user}/{session}_{side}.png", "--protocol open-set"),
        (3, "{user}/{session}_{side}.png", "--protocol cross-session"),
        (3, "{user}/*_{side}.png", "--protocol kumari2020"),
        (3, "*_{side}.png", "inspect"),
    ],
)
def test_closing_hint_suits_the_data(subject_count, pattern, command, tmp_path):
    for index, gray in enumerate(
        np.random.default_rng(0).integers(256, size=(2 * subject_count, 8, 8), dtype=np.uint8)
    ):
        write_file(tmp_path / "raw" / str(index // 2) / f"{index % 2}_L.png", gray)
    result = periprep.crop(tmp_path / "raw", tmp_path / "out", pattern=pattern, **EYE_OPTIONS)
    assert command in str(result).partition("Next: periprep")[2]


def test_cross_session_split_tests_the_later_date(tmp_path):
    for index, gray in enumerate(np.random.default_rng(0).integers(256, size=(6, 8, 8), dtype=np.uint8)):
        write_file(tmp_path / "raw" / str(index // 2) / ("28-01-2024", "03-11-2024")[index % 2] / "L.png", gray)
    periprep.crop(tmp_path / "raw", tmp_path / "out", pattern="{user}/{session}/{side}.png", **EYE_OPTIONS)
    periprep.split(tmp_path / "out", protocol="cross-session", output=tmp_path / "manifest.parquet")
    test_rows = read_crop_table(tmp_path / "manifest.parquet").filter_by("split", "test")
    assert test_rows.to_list("source") == [f"{subject}/03-11-2024/L.png" for subject in range(3)]
