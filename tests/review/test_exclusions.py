import shutil

import pytest

import periprep
from tests.support import read_dataframe, write_file


@pytest.fixture
def raw(muct, tmp_path):
    for name, path in zip(["ann_1", "ann_2", "bob_1", "bob_2"], sorted(muct.glob("00[01]/i????a-*")), strict=False):
        write_file(tmp_path / "raw" / name[:3] / f"{name}.jpg", path)
    return tmp_path / "raw"


def crop_with_table(raw, text, **options):
    labels = text and write_file(raw.parent / "marks.csv", text.encode())
    periprep.crop(raw, raw.parent / "out", labels=labels, **options)
    table = read_dataframe(raw.parent / "out")
    return [f"{row.source[4:9]} {row.side}" for row in table.itertuples() if row.status == "excluded"]


def test_marks_apply_until_a_table_lifts_them(raw):
    expected = ["ann_1 L", "ann_1 R", "bob_2 R"]
    assert (
        crop_with_table(raw, "File;Exclude\nann_1.jpg;TRUE\nbob_2.jpg; r\nbob_1.jpg;0", pattern="{user}_*") == expected
    )
    assert crop_with_table(raw, None) == expected
    shutil.rmtree(raw.parent / "out" / ".periprep")
    assert crop_with_table(raw, None) == expected
    periprep.split(raw.parent / "out", test_fraction=0, output=raw.parent / "m.parquet")
    assert len(read_dataframe(raw.parent / "m.parquet")) == 5
    assert crop_with_table(raw, "file,exclude\nann_1.jpg,") == ["bob_2 R"]


def test_review_of_directory_labels_leaves_later_images_labeled(raw):
    assert crop_with_table(raw, "file,user,exclude\nann_1.jpg,ann,L") == ["ann_1 L"]
    assert list(read_dataframe(raw.parent / "out").user_id[::2]) == ["ann", "ann", "bob", "bob"]
    crop_with_table(raw, "file,user,exclude\nann_1.jpg,cy,")
    assert list(read_dataframe(raw.parent / "out").user_id.dropna()) == ["cy", "cy"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,exclude\nann_1.jpg,blurry", "row 2: exclude must be"),
        ("file,side,exclude\nann_1.jpg,L,x", "Write L or R in exclude"),
        ("file,exclude\nother.jpg,x", "matches none of the images"),
    ],
)
def test_ambiguous_marks_are_rejected(raw, text, cause):
    with pytest.raises(periprep.InputError, match=cause):
        crop_with_table(raw, text)


def test_embed_honors_marks(raw, run):
    labels = write_file(raw.parent / "marks.csv", b"file,exclude\nann_1.jpg,L")
    periprep.embed(run, raw, labels=labels, output=raw.parent / "e.parquet")
    rows = read_dataframe(raw.parent / "e.parquet")
    assert (list(rows.status[:2]), list(rows.embedding[:2].isna())) == (["excluded", "ok"], [True, False])
