import io

import numpy as np
import pandas as pd
from PIL import Image

import periprep
from tests.support import read_dataframe, write_file
from tests.videos import write_clip


def save_marks(page, path):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save marks").click()
    download.value.save_as(path)
    return path


def test_saved_marks_exclude_crops_and_keep_every_label(open_page, muct, face_rgb, tmp_path):
    names = ["=1+1.jpg", "</script><b>.jpg", 'a "b", 한.jpg', "clip.mp4"]
    for name, path in zip(names[:3], sorted(muct.glob("00[1-3]/i????a-*")), strict=False):
        write_file(tmp_path / "raw" / name, path)
    write_clip(tmp_path / "raw" / "clip.mp4", [face_rgb] * 2)
    labels = {
        "file": names,
        "user": ["=cmd", "007", "<i>", "007"],
        "session": "S1",
        "capture": [1, 2, None, None],
        "age": "-1",
    }
    pd.DataFrame(labels).to_csv(tmp_path / "labels.csv", index=False)
    periprep.crop(tmp_path / "raw", out := tmp_path / "out", labels=tmp_path / "labels.csv", frames=2)
    before = read_dataframe(out)
    periprep.inspect(out, html=tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert sorted(page.locator("#review h3").all_inner_texts()) == ["007", "<i>", "=cmd"]

    left_eye = page.locator("#review figure", has_text="=1+1.jpg").locator(".eye").first
    upright = periprep.Cropper(flip="none").crop(tmp_path / "raw" / names[0]).eyes["L"].crop
    shown = np.asarray(Image.open(io.BytesIO(left_eye.screenshot())).convert("RGB"), int)[:112, :112]
    assert np.abs(shown - upright).mean() < np.abs(shown - upright[::-1]).mean() / 3
    left_eye.click()
    page.get_by_role("button", name="clip.mp4#000001").click()
    marks = save_marks(page, tmp_path / "review.csv")
    assert not pd.read_csv(marks, dtype=str).stack().dropna().str.match("[-=+@]").any()
    assert periprep.crop(tmp_path / "raw", out, labels=marks).cropped_now == 0
    after = read_dataframe(out)
    excluded = after[after.status == "excluded"]
    assert list(excluded.source + excluded.side) == ["=1+1.jpgL", "clip.mp4#000001L", "clip.mp4#000001R"]
    pd.testing.assert_frame_equal(*(table.drop(columns=["status", "detail"]) for table in (before, after)))

    periprep.inspect(out, html=tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    page.locator("[name=status]").select_option("excluded")
    assert (page.locator("#review figure").count(), page.locator("[aria-pressed=true]").count()) == (2, 3)
    page.get_by_role("button", name="clip.mp4#000001").click()
    assert periprep.crop(tmp_path / "raw", out, labels=save_marks(page, marks)).statuses["excluded"] == 1


def test_large_table_is_paged_and_filtered(open_page, dataset_directory, tmp_path):
    rows = read_dataframe(dataset_directory / "out").query("status == 'ok'")
    rows = rows.assign(crop=f"{dataset_directory / 'out'}/" + rows.crop)
    copies = [rows.assign(source=f"{n:02}/" + rows.source, user_id=f"s{n}-" + rows.user_id) for n in range(70)]
    (table := pd.concat(copies)).to_parquet(tmp_path / "large.parquet")
    assert len(table) > 100_000 * 0.9
    periprep.inspect(tmp_path / "large.parquet", html=tmp_path / "page.html")
    page = open_page(tmp_path / "page.html", linked_directory=dataset_directory)
    assert page.locator("#review figure").count() == 60
    page.get_by_role("button", name="Next").click()
    assert (page.input_value("[name=page]"), page.locator("#review figure").count()) == ("2", 60)
    page.fill("[name=quality]", "0.5")
    expected = table[table.quality.astype(float).round(3) <= 0.5].source.nunique()
    assert expected > 0
    assert f"({expected:,} images)" in page.inner_text("[name=pages]")
    page.fill("[name=quality]", "")
    page.fill("[name=search]", "S69-049")
    assert page.locator("#review h3").all_inner_texts() == ["s69-049"]


def test_run_ranks_swapped_labels_and_a_split_subject_first(open_page, run, unseen_crops, tmp_path):
    rows = read_dataframe(unseen_crops)
    rows = rows.assign(crop=f"{unseen_crops}/" + rows.crop)
    first, second, split = rows.user_id.unique()[:3]
    swapped = [rows.source[rows.user_id == subject].iloc[0] for subject in (first, second)]
    labels = rows.source.map(dict(zip(swapped, (second, first), strict=True))).fillna(rows.user_id)
    rows.assign(user_id=labels.mask((labels == split) & (rows.index // 2 % 2 == 0), "alias")).to_parquet(
        tmp_path / "t.parquet"
    )
    result = periprep.inspect(tmp_path / "t.parquet", run=run, html=tmp_path / "page.html")
    assert {image.source for image in result.suspect_images[:2]} == set(swapped)
    assert result.suspect_subject_pairs[0].user_ids == (split, "alias")
    assert open_page(tmp_path / "page.html").locator("#review .suspect .name").first.inner_text() in swapped
