"""`split` on several tables, and with a pair list."""

import pandas as pd
import pytest
from PIL import Image

import periprep
from tests.support import copy_subjects, write_file


@pytest.fixture(scope="module")
def tables(small_manifest, muct, tmp_path_factory):
    """The second table has other subjects under the IDs 080 and 081, and a resized copy of an image of 086."""
    directory = tmp_path_factory.mktemp("second")
    raw = copy_subjects(muct, directory / "raw", slice(80, 84), 3)
    for subject, name in zip(sorted(raw.iterdir()), ["080", "081", "Ann_Lee", "Bo"], strict=True):
        subject.rename(raw / name)
    original = next((small_manifest.parent / "raw" / "086").iterdir())
    write_file(raw / "copied" / "copy.jpg", Image.open(original).resize((360, 480)), quality=80)
    periprep.crop(raw, directory / "second", size=32)
    return small_manifest.parent / "out", directory / "second"


def split_tables(*tables, directory, **options):
    periprep.split(*tables, output=directory / "joined.parquet", overwrite=True, **options)
    return pd.read_parquet(directory / "joined.parquet")


def test_equal_ids_stay_apart_and_copies_stay_together(tables, tmp_path):
    for seed in range(6):
        manifest = split_tables(*tables, directory=tmp_path, seed=seed, test_fraction=0.5)
        sides = manifest.groupby("user_id").split.first()
        assert (len(sides), manifest.class_id.nunique()) == (15, 30)
        assert sides["out/086"] == sides["second/copied"]
        assert sides["out/080"] == sides["second/080"]
    assert manifest.dropna(subset="duplicate_group").dataset.tolist() == ["out", "out", "second", "second"]
    assert len([*periprep.ManifestDataset(tmp_path / "joined.parquet", "test")]) == (manifest.split == "test").sum()
    assert split_tables(*tables, directory=tmp_path, same_subjects=True).user_id.nunique() == 13


def test_tables_with_other_settings_are_rejected(tables, dataset_directory, tmp_path):
    with pytest.raises(periprep.InputError, match="has the size 112"):
        split_tables(tables[0], dataset_directory / "out", directory=tmp_path)
    with pytest.raises(periprep.InputError, match="listed twice"):
        split_tables(tables[0], tables[0] / "crops.parquet", directory=tmp_path)


@pytest.mark.parametrize("protocol", ["open-set", "kumari2020"])
def test_listed_subjects_are_never_trained_on(protocol, tables, tmp_path):
    pairs = write_file(tmp_path / "pairs.txt", b"AnnLee 1 2\nbo 1 Nobody 1\ncopied 1 082 2\n")
    manifest = split_tables(*tables, directory=tmp_path, pair_list=pairs, protocol=protocol, test_fraction=0.1)
    listed = {"second/Ann_Lee", "second/Bo", "second/copied", "out/086", "out/082"}
    trained = set(manifest[manifest.split == "train"].user_id)
    assert (len(trained), trained & listed) == (10, set())
    assert set(manifest.user_id) - trained == (listed if protocol == "open-set" else set())
