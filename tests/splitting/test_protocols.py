"""Splitting, as properties of the protocols and through the API."""

import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import periprep
from periprep.codes import find_connected_components, group_by_shared_keys
from periprep.formats.schema import compute_class_ids, get_identities, get_opposite_class_ids
from periprep.splitting.protocols import SplitGroups, split_by_capture, split_by_session, split_by_subject
from tests.support import ROOT, read_dataframe, snapshot_directory, write_file

SEEDS = st.integers(0, 2**32)
IMAGE_COUNTS = st.lists(st.integers(1, 12), min_size=5, max_size=40)


def generate_groups(image_counts, rng, copies=0):
    subject = np.repeat(np.arange(len(image_counts)), np.multiply(image_counts, 2))
    capture, group = np.arange(len(subject)) // 2, np.full(len(subject) // 2, -1)
    group[rng.integers(len(group), size=(2, copies))] = np.arange(copies)
    return SplitGroups(subject, subject, group_by_shared_keys(capture, group.repeat(2))), capture, group.repeat(2)


@given(
    IMAGE_COUNTS,
    SEEDS,
    st.sampled_from([None, 2, 5]),
    st.sampled_from([split_by_capture, split_by_subject, split_by_session]),
)
def test_captures_and_duplicates_share_a_split(image_counts, seed, folds, protocol):
    rng = np.random.default_rng(seed)
    table, capture, group = generate_groups(image_counts, rng, copies=3)
    tests = split_by_session(table, capture % 3) if protocol is split_by_session else protocol(table, 0.2, folds, rng)
    for test in tests:
        assert not set(capture[test]) & set(capture[~test])
        assert set(group[test]) & set(group[~test]) <= {-1}
        if protocol is split_by_subject:
            assert not set(table.subject[test]) & set(table.subject[~test])
        if protocol is split_by_capture:
            assert set(table.subject[test]) <= set(table.subject[~test])
    assert np.sum(tests, axis=0).max() <= 1


@given(
    st.lists(st.integers(2, 7), min_size=30, max_size=80), SEEDS, st.sampled_from([split_by_capture, split_by_subject])
)
def test_test_fraction_holds_for_small_subjects(image_counts, seed, protocol):
    rng = np.random.default_rng(seed)
    [test] = protocol(generate_groups(image_counts, rng)[0], 0.2, None, rng)
    assert test.mean() == pytest.approx(0.2, abs=0.02)


@given(st.integers(0, 10**9), st.booleans())
def test_opposite_class_is_an_involution(subject, is_right):
    class_id = compute_class_ids(subject, is_right)
    assert (
        get_opposite_class_ids(get_opposite_class_ids(class_id))
        == class_id
        != get_opposite_class_ids(class_id)
        == compute_class_ids(subject, not is_right)
    )
    assert get_identities(class_id) == subject


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=30))
def test_connected_components_match_set_merging(links):
    expected = list(range(20))
    for pair in links:
        low, high = sorted(expected[end] for end in pair)
        expected = [low if root == high else root for root in expected]
    assert (
        find_connected_components(20, *np.array(links, int).reshape(-1, 2).T).tolist()
        == np.unique(expected, return_inverse=True)[1].tolist()
    )


def test_kumari2020_stratifies_by_subject_and_warns(dataset_directory, tmp_path):
    results = [
        periprep.split(dataset_directory / "out", protocol="kumari2020", seed=seed, output=tmp_path / name)
        for name, seed in (("a", 0), ("b", 0), ("c", 1))
    ]
    assert "Test subjects are seen in training" in str(results[0])
    images = read_dataframe(tmp_path / "a").drop_duplicates("source").groupby("user_id").split
    assert images.agg(lambda parts: abs((parts == "test").sum() - 0.2 * len(parts))).max() < 1
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert not read_dataframe(tmp_path / "a").split.equals(read_dataframe(tmp_path / "c").split)


@pytest.fixture
def sessions(face_rgb, tmp_path):
    for number, name in enumerate(["a/S2", "a/S10", "a/S1", "b/S1", "b/S2", "c/S1"]):
        write_file(tmp_path / "raw" / name / "1.jpg", np.roll(face_rgb, number * 9, axis=0))
    periprep.crop(tmp_path / "raw", tmp_path / "out", pattern="{user}/{session}/*")
    return tmp_path / "out"


def test_cross_session_selects_last_session(sessions, tmp_path):
    result = periprep.split(sessions, protocol="cross-session", output=tmp_path / "m.parquet")
    assert set(read_dataframe(tmp_path / "m.parquet").query("split == 'test'").source) == {"a/S10/1.jpg", "b/S2/1.jpg"}
    assert "Too few sessions to be tested, so used for training only: 1 subject (c)" in str(result)


def test_session_identities_keep_subject_in_one_split(sessions, tmp_path):
    periprep.split(sessions, identity="person-session", output=tmp_path / "m.parquet")
    table = read_dataframe(tmp_path / "m.parquet")
    assert table.class_id.nunique() == 12
    assert table.groupby("user_id").split.nunique().max() == 1


def test_folds_test_each_subject_once(dataset_directory, tmp_path):
    manifests = periprep.split(dataset_directory / "out", folds=5, output=tmp_path / "m.parquet").manifests
    tested = [user for path in manifests for user in read_dataframe(path).query("split == 'test'").user_id.unique()]
    assert sorted(tested) == sorted(path.name for path in (dataset_directory / "raw").iterdir())


@pytest.mark.parametrize("protocol", ["kumari2020", "open-set"])
def test_documented_loaders_index_classes_equally_in_both_splits(protocol, v1_directory):
    from timm.data import create_dataset

    table = read_dataframe(v1_directory / "out")
    table[(table.user_id != "001") | (table.source == "001/0.jpg")].to_parquet("out/subset.parquet")
    options = {"protocol": protocol, "output": "m.parquet", "imagefolder": "images"}
    for _ in range(2):  # repeating the command is accepted
        periprep.split("out/subset.parquet", **options)
    manifest = read_dataframe(v1_directory / "m.parquet")
    assert set(manifest.query("split == 'train'").class_id) - set(manifest.query("split == 'test'").class_id)
    [snippet] = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / "protocols.md").read_text(), re.S | re.M)
    exec(snippet, namespace := {})
    class_names = Path("images/classes.txt").read_text().split()
    for split, rows in manifest.groupby("split"):
        for samples in (namespace[f"{split}_set"].samples, namespace[f"timm_{split}_set"].reader.samples):
            assert all(class_names[index] == Path(path).parent.name for path, index in samples)
            assert sorted(class_names[index][3:] for _, index in samples) == sorted(rows.user_id + "_" + rows.side)
    assert len(create_dataset("", "images", split="validation")) == (manifest.split == "test").sum()
    with pytest.raises(periprep.InputError, match="not part of this split"):  # its files would mix with the old split's
        periprep.split("out/subset.parquet", seed=1, overwrite=True, **options)


def test_moved_directory_resolves_crop_paths(small_manifest, tmp_path):
    shutil.copytree(small_manifest.parent / "out", tmp_path / "here" / "out")
    periprep.split(tmp_path / "here" / "out", output=tmp_path / "here" / "lists" / "m.parquet")
    (tmp_path / "here").rename(tmp_path / "there")
    assert periprep.ManifestDataset(tmp_path / "there" / "lists" / "m.parquet")[0][0].shape == (3, 32, 32)


def test_table_filtered_in_pandas_is_readable(dataset_directory, tmp_path):
    read_dataframe(dataset_directory / "out").query("user_id <= '012'").to_parquet(tmp_path / "few.parquet")
    assert periprep.inspect(tmp_path / "few.parquet").people == 10


def test_split_does_not_overwrite_other_files(dataset_directory, tmp_path):
    shutil.copy(dataset_directory / "out" / "crops.parquet", tmp_path)
    periprep.split(tmp_path, output=tmp_path / "m.parquet")
    write_file(tmp_path / "notes.txt", b"mine")
    before = snapshot_directory(tmp_path)
    for name, overwrite in (("crops.parquet", True), ("notes.txt", True), ("m.parquet", False)):
        with pytest.raises(periprep.InputError, match="--output"):
            periprep.split(tmp_path, seed=1, output=tmp_path / name, overwrite=overwrite)
    assert snapshot_directory(tmp_path) == before


def test_newer_format_version_is_rejected(dataset_directory, tmp_path):
    table = pq.read_table(dataset_directory / "out" / "crops.parquet").drop_columns("periprep_settings")
    pq.write_table(table.replace_schema_metadata({"periprep": '{"format_version": 2}'}), tmp_path / "crops.parquet")
    with pytest.raises(periprep.InputError, match="newer format version 2"):
        periprep.split(tmp_path)
