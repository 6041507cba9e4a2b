"""Repeating `crop` never loses a crop silently."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import periprep
from periprep.cropping.job import ALGORITHM_VERSION
from periprep.formats.crop_table import read_crop_table
from tests.support import deny_directory_listing, snapshot_directory, write_file


def create_images(directory, count, seed=0):
    """Small single-eye images, which need no face detection, in the subject directories 0 to 3."""
    for index, rgb in enumerate(np.random.default_rng(seed).integers(256, size=(count, 8, 8, 3), dtype=np.uint8)):
        write_file(directory / str(index % 4) / f"{index}_L.png", rgb)
    return directory


def crop_eyes(directory, raw="raw", **options):
    labeling = {"pattern": "{user}/*_{side}.png", "eyes": True, "left_is": "viewer"}
    return periprep.crop(directory / raw, directory / "out", size=32, jobs=1, **labeling, **options)


@pytest.fixture
def snapshot(tmp_path):
    create_images(tmp_path / "raw", 20)
    crop_eyes(tmp_path)
    return snapshot_directory(tmp_path / "out")


def replace_with_dangling_link(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    path.symlink_to("unmounted")


@pytest.mark.parametrize("failure", ["dangling files", "dangling directory", "truncated files", "denied directory"])
def test_unreadable_sources_keep_their_crops_and_rows(failure, snapshot, tmp_path, monkeypatch):
    directory = tmp_path / "raw" / "1"
    for path in [directory] if failure.endswith("directory") else list(directory.iterdir()):
        if failure.startswith("dangling"):
            replace_with_dangling_link(path)
        elif failure.startswith("truncated"):
            path.write_bytes(path.read_bytes()[:50])
        else:
            deny_directory_listing(monkeypatch, path)
    result = crop_eyes(tmp_path, prune=True)
    assert snapshot_directory(tmp_path / "out") == snapshot
    assert ("Skipped 1 unreadable path: 1." if failure == "denied directory" else "Cannot read 5 images") in str(result)


def test_unreadable_source_keeps_its_crop_without_a_journal(snapshot, tmp_path):
    shutil.rmtree(tmp_path / "out" / ".periprep")
    replace_with_dangling_link(tmp_path / "raw" / "1" / "1_L.png")
    crop_eyes(tmp_path)
    assert snapshot_directory(tmp_path / "out") == snapshot


def test_small_removal_is_counted(snapshot, tmp_path):
    (tmp_path / "raw" / "1" / "1_L.png").unlink()
    assert "Removed 1 crop of 1 image (1/1_L.png)." in str(crop_eyes(tmp_path))
    assert snapshot.keys() - snapshot_directory(tmp_path / "out").keys() == {"crops/1/1_L.png.L.png"}


@pytest.mark.parametrize("overwrite", [False, True])
def test_large_removal_requires_prune(overwrite, snapshot, tmp_path):
    shutil.rmtree(tmp_path / "raw" / "1")
    with pytest.raises(periprep.InputError, match=r"(?s)5 images .* out of 20.*--prune"):
        crop_eyes(tmp_path, overwrite=overwrite)
    assert snapshot_directory(tmp_path / "out") == snapshot
    assert "Removed 5 crops" in str(crop_eyes(tmp_path, overwrite=overwrite, prune=True))
    assert not (tmp_path / "out" / "crops" / "1").exists()


def test_other_directory_with_equal_names_requires_prune(snapshot, tmp_path):
    create_images(tmp_path / "other", 20, seed=1)
    with pytest.raises(periprep.InputError, match="--prune"):
        crop_eyes(tmp_path, "other")
    assert snapshot_directory(tmp_path / "out") == snapshot
    assert "Replaced the crops of 20 images" in str(crop_eyes(tmp_path, "other", prune=True))


OPERATIONS = st.tuples(
    st.sampled_from(["dangle", "truncate", "restore", "rename", "unmount"]), st.integers(0, 19), st.booleans()
)


@settings(max_examples=15)
@given(operations=st.lists(OPERATIONS, min_size=2, max_size=6))
def test_no_sequence_of_source_changes_loses_a_crop_silently(operations):
    with tempfile.TemporaryDirectory() as name:
        raw, out = create_images(Path(name, "raw"), 20), Path(name, "out")
        contents = {path: path.read_bytes() for path in sorted(raw.glob("*/*"))}
        crop_eyes(raw.parent)
        for step, (operation, index, prune) in enumerate(operations):
            path = list(contents)[index]
            for removed in list(path.parent.iterdir()) if operation == "unmount" else [path]:
                removed.unlink(missing_ok=True)
            if operation == "rename":
                contents[renamed := path.with_name(f"{step}-{path.name}")] = contents.pop(path)
                renamed.write_bytes(contents[renamed])
            elif operation == "dangle":
                path.symlink_to("unmounted")
            elif operation != "unmount":
                path.write_bytes(contents[path][: 50 if operation == "truncate" else None])
            before = snapshot_directory(out)
            try:
                summary = str(crop_eyes(raw.parent, prune=prune))
            except periprep.InputError as error:
                assert "contains no images" in str(error) or (not prune and "--prune" in str(error))
                assert snapshot_directory(out) == before
                continue
            after = snapshot_directory(out)
            removed_crops = [crop for crop in before if crop.endswith(".png") and after.get(crop) != before[crop]]
            assert (f"Removed {len(removed_crops)} crop" in summary) if removed_crops else ("Removed" not in summary)
            assert prune or len(removed_crops) <= 1
            assert not any((raw / crop[6:-6]).exists(follow_symlinks=False) for crop in removed_crops)
            assert set(read_crop_table(out).list_unique("crop")) == {crop for crop in after if crop.endswith(".png")}


def test_outdated_crops_are_kept_and_counted_until_recropped(snapshot, tmp_path):
    journal_path = tmp_path / "out" / ".periprep" / "journal.jsonl"
    entries = [json.loads(line) for line in journal_path.read_text().splitlines()]
    assert {entry.pop("algorithm_version") for entry in entries} == {ALGORITHM_VERSION}
    assert "algorithm" not in str(crop_eyes(tmp_path))
    journal_path.write_text("\n".join(map(json.dumps, entries)))  # as in format 1
    write_file(tmp_path / "raw" / "0" / "new_L.png", np.zeros((8, 8), np.uint8))
    result = crop_eyes(tmp_path)
    assert result.cropped_now == 1
    assert "Another version of the algorithm cropped 20 images" in str(result)
    assert crop_eyes(tmp_path, recrop_outdated=True).cropped_now == 20
    assert "algorithm" not in str(crop_eyes(tmp_path))
