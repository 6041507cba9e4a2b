"""`crop --landmarks`, and changes of `--faces`."""

import shutil

import numpy as np
import pytest

import periprep
from periprep.formats.crop_table import read_crop_table
from periprep.formats.face_records import FACES_PATH, get_face_path
from periprep.landmarks.litert_model import LiteRTModel
from tests.degradations import DEGRADATIONS
from tests.perturbations import read_pupils, rotate_clockwise
from tests.support import read_dataframe, read_rgb, snapshot_directory, write_file

EYES_XY = np.array([[241.0, 344.0], [330.0, 336.0]])
HEADER = "file,left_x,left_y,right_x,right_y\n"


@pytest.fixture
def raw(muct, london, tmp_path):
    """One face, a large JPEG, two faces, sunglasses and no face."""
    assert np.array_equal(read_pupils(muct.parent / "pupils.csv")["000/i000qa-fn.jpg"], EYES_XY)
    first, second = read_rgb(muct / "000" / "i000qa-fn.jpg"), read_rgb(muct / "001" / "i001ra-mn.jpg")
    images = {
        "one": first,
        "large": min(london.glob("neutral_front/*")),
        "two": np.hstack([first, second[:, :400]]),
        "glasses": DEGRADATIONS["sunglasses_black"](first, EYES_XY),
        "none": np.zeros((60, 60, 3), np.uint8),
    }
    for name, content in images.items():
        write_file(tmp_path / "raw" / "p" / f"{name}.jpg", content)
    return tmp_path / "raw"


def get_centers(directory, name):
    return read_dataframe(directory).query(f"source == 'p/{name}.jpg'")[["center_x", "center_y"]].to_numpy()


@pytest.mark.parametrize("options", [{"roi": "frontal", "flip": "h"}, {"roi": "tight", "size": 200}])
@pytest.mark.parametrize("mirrored", [False, True])
def test_stored_landmarks_give_the_bytes_of_a_full_run_without_networks(options, mirrored, raw, tmp_path, monkeypatch):
    statuses = periprep.crop(raw, tmp_path / "first", mirrored=mirrored).statuses
    assert statuses == {"ok": 4, "hidden": 2, "several_faces": 2, "no_face": 2}
    periprep.crop(raw, tmp_path / "full", mirrored=mirrored, **options)
    monkeypatch.delattr(LiteRTModel, "__call__")
    periprep.crop(raw, tmp_path / "second", landmarks=tmp_path / "first", **options)
    periprep.crop(raw, tmp_path / "first", landmarks=tmp_path / "first", overwrite=True, **options)
    for name in ("first", "second"):
        assert snapshot_directory(tmp_path / name) == snapshot_directory(tmp_path / "full")


@pytest.mark.parametrize("options", [{"faces": "largest"}, {"mirrored": True}])
def test_stale_or_damaged_landmarks_are_not_reused(options, raw, muct, tmp_path):
    periprep.crop(raw, tmp_path / "first")
    write_file(raw / "p" / "one.jpg", muct / "002" / "i002ra-mn.jpg")
    (damaged := get_face_path(tmp_path / "first", "p/large.jpg")).write_bytes(damaged.read_bytes()[:3000])
    periprep.crop(raw, tmp_path / "second", landmarks=tmp_path / "first", **options)
    periprep.crop(raw, tmp_path / "full", **options)
    assert snapshot_directory(tmp_path / "second") == snapshot_directory(tmp_path / "full")


def test_landmarks_of_a_removed_image_are_removed(raw, tmp_path):
    periprep.crop(raw, tmp_path / "out")
    (raw / "p" / "one.jpg").unlink()
    periprep.crop(raw, tmp_path / "out", prune=True)
    assert len(list((tmp_path / "out" / FACES_PATH).glob("*/*"))) == 4


def test_changing_faces_recrops_only_images_with_several_faces(raw, tmp_path):
    assert "--faces center" in str(periprep.crop(raw, tmp_path / "out"))
    for selection in ("center", "largest", "one"):
        result = periprep.crop(raw, tmp_path / "out", faces=selection)
        assert (result.cropped_now, "--faces" in str(result)) == (1, selection == "one")
        periprep.crop(raw, tmp_path / selection, faces=selection)
        assert snapshot_directory(tmp_path / "out") == snapshot_directory(tmp_path / selection)


def test_version_1_directory_keeps_its_crops_and_offers_no_landmarks(v1_directory):
    crops = snapshot_directory(v1_directory / "out" / "crops")
    result = periprep.crop("raw", "out", faces="largest")
    assert (result.cropped_now, snapshot_directory(v1_directory / "out" / "crops")) == (0, crops)
    assert read_dataframe(v1_directory / "out").quality.isna().all()
    shutil.copytree("raw/000", "few/000")
    assert "no stored landmarks" in str(periprep.crop("few", "new", landmarks="out"))


def test_version_1_table_keeps_a_users_text_column_named_quality(v1_directory):
    read_dataframe(v1_directory / "out").assign(quality="good").to_parquet("out/rated.parquet")
    table = read_crop_table("out/rated.parquet")
    assert (table.list_unique("label_quality"), table.list_unique("quality")) == (["good"], [])


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "p/two.jpg,241,344,330,336\np/one.jpg,,,,\n",
        "Eyes\n\nImage;Left Eye X;Left Eye Y;Right Eye X;Right Eye Y\n\nTWO;330,0;336,0;241,0;344,0\n",
    ],
)
@pytest.mark.parametrize("mirrored", [False, True])
def test_eye_centers_rescue_an_image_and_persist(text, mirrored, raw, tmp_path):
    periprep.crop(raw, out := tmp_path / "out", mirrored=mirrored)
    table = write_file(tmp_path / "eyes.csv", text.encode())
    assert [periprep.crop(raw, out, landmarks=table).cropped_now for _ in range(2)] == [1, 0]
    assert get_centers(out, "two") == pytest.approx(EYES_XY[::-1] if mirrored else EYES_XY, abs=0.01)
    before = snapshot_directory(out)
    (out / "crops" / "p" / "two.jpg.L.png").unlink()
    assert periprep.crop(raw, out).cropped_now == 1
    periprep.crop(raw, tmp_path / "second", landmarks=out)
    assert snapshot_directory(out) == snapshot_directory(tmp_path / "second") == before


@pytest.mark.parametrize("turn_count", [1, 2, 3])
def test_eye_centers_of_a_rotated_face_keep_their_sides(turn_count, muct, tmp_path):
    rgb, eyes_xy = rotate_clockwise(read_rgb(muct / "000" / "i000qa-fn.jpg"), EYES_XY, turn_count)
    write_file(tmp_path / "raw" / "p" / "a.jpg", np.ascontiguousarray(rgb))
    table = write_file(tmp_path / "eyes.csv", f"{HEADER}a.jpg,{','.join(map(str, eyes_xy.ravel()))}".encode())
    periprep.crop(tmp_path / "raw", tmp_path / "out", landmarks=table)
    assert get_centers(tmp_path / "out", "a") == pytest.approx(eyes_xy, abs=0.01)


@pytest.mark.parametrize("columns", ["x,y,w,h\ntwo.jpg,180,240,210,270", "x1,y1,x2,y2\ntwo.jpg,160,200,410,530"])
def test_face_box_selects_a_face_and_invents_none(columns, raw, tmp_path):
    table = write_file(tmp_path / "boxes.csv", f"file,{columns}\nnone.jpg,5,5,50,50\n".encode())
    periprep.crop(raw, tmp_path / "out", landmarks=table)
    assert get_centers(tmp_path / "out", "two") == pytest.approx(EYES_XY, abs=9)
    assert read_crop_table(tmp_path / "out").filter_by("source", "p/none.jpg").list_unique("status") == ["no_face"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,a,b\none.jpg,1,2", "Name the columns as in"),
        (HEADER + "one.jpg,0.4,0.5,0.6,0.5", "row 2: .* not fractions"),
        (HEADER + "one.jpg,241,344,330,", "right_y must be a number"),
        (HEADER + 'one.jpg,"1,241",344,330,336', "ambiguous"),
        (HEADER + "one.jpg,241,344,330,336\none.jpg,200,344,330,336", "rows 2 and 3 conflict"),
        (HEADER + "other.jpg,241,344,330,336", "none of the images"),
        ("file,x1,y1,x2,y2\none.jpg,241,336,330,344", "cannot be a face"),
        (None, "neither a crop directory nor a table"),
    ],
)
def test_invalid_landmarks_are_rejected_before_any_output(text, message, image_path, tmp_path):
    write_file(tmp_path / "raw" / "p" / "one.jpg", image_path)
    table = write_file(tmp_path / "table.csv", text.encode()) if text else tmp_path / "absent"
    with pytest.raises(periprep.InputError, match=message):
        periprep.crop(tmp_path / "raw", tmp_path / "out", landmarks=table)
    assert not (tmp_path / "out").exists()


def test_lfw_layout_selects_the_central_face(raw, tmp_path):
    write_file(tmp_path / "lfw" / "Ann_Lee" / "Ann_Lee_0001.jpg", raw / "p" / "two.jpg")
    assert periprep.crop(tmp_path / "lfw", tmp_path / "out", layout="lfw").statuses == {"ok": 2}
    assert read_crop_table(tmp_path / "out").list_unique("user_id") == ["Ann_Lee"]
