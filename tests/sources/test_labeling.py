"""Labels from directories, patterns, tables and dataset layouts."""

import numpy as np
import pytest

import periprep
from periprep.enums import Layout
from periprep.sources.dataset_layouts import LAYOUTS
from periprep.sources.labeling import LabelingOptions, load_labeled_images
from periprep.sources.labels import Label
from periprep.sources.path_patterns import PathPattern
from tests.support import deny_directory_listing, read_dataframe, read_rgb, write_file


def load_labels(directory, names, mirrored=False, **options):
    for name in names:
        write_file(directory / "raw" / name, b"")
    image_set = load_labeled_images(directory / "raw", LabelingOptions(**options), mirrored)
    labels = {
        image.source: (*label[:3], side)
        for image, label, side in zip(image_set.images, image_set.labels, image_set.sides, strict=True)
    }
    return [labels[name] for name in names], " ".join(image_set.notes)


@pytest.mark.parametrize(
    ("names", "subjects"),
    [
        (["a/1.jpg", "b/1.jpg", "a/old/2.jpg", "loose.jpg"], ["a", "b", "a", None]),
        (["alice/s1/1.jpg", "alice/s2/1.jpg"], [None, None]),
        (["set/cover.jpg", "set/a/1.jpg", "set/b/1.jpg"], [None, None, None]),
        (["session1/1.jpg", "session2/1.jpg"], [None, None]),
        (["a/s1/1.jpg", "b/s1/1.jpg"], [None, None]),
        (["1.jpg"], [None]),
    ],
)
def test_directory_name_is_subject_unless_ambiguous(names, subjects, tmp_path):
    labels, notes = load_labels(tmp_path, names)
    assert [label[0] for label in labels] == subjects
    assert ("No subject for" in notes) == (None in subjects)


@pytest.mark.parametrize(
    ("pattern", "path", "label"),
    [
        ("{user}_{session}_*.jpg", "any/007_s2_IMG_1.JPG", ("007", "s2", None, None)),
        ("{user}/{session}/*", "top/a b/2/x.png", ("a b", "2", None, None)),
        ("{user}\\{side}\\{capture}.bmp", "1/Right/3.bmp", ("1", None, "3", False)),
        ("{user}/**/*.jpg", "a/b/c/d.jpg", ("a", None, None, None)),
        ("{user:.+}_*.jpg", "ann_lee_1.jpg", ("ann_lee", None, None, None)),
        ("({user})+.jpg", "(a)+.jpg", ("a", None, None, None)),
        ("{user}/{user}_*", "a/b_1.jpg", None),
    ],
)
def test_pattern_parses_label(pattern, path, label):
    assert PathPattern(pattern).parse_label(path) == (label and Label(*label))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": "{user}-*.png"}, "Example paths: ann_lee_l.jpg"),
        ({"pattern": "{person}_*"}, "not a field"),
        ({"pattern": "*.jpg"}, "has no fields"),
        ({"pattern": "{user}_{session}.jpg"}, "is ambiguous"),
        ({"pattern": "{user}_{side}.jpg"}, "Add --eyes"),
        ({"pattern": "{user}_{side}.jpg", "single_eye": True}, "--left-is is required"),
        ({"single_eye": True}, "requires each file's side"),
        ({"pattern": "{user}", "layout": "muct"}, "only one"),
        ({"layout": "muct"}, "i000qa-fn.jpg"),
    ],
)
def test_invalid_labeling_options_are_rejected(options, message, tmp_path):
    with pytest.raises(periprep.InputError, match=message):
        load_labels(tmp_path, ["ann_lee_l.jpg"], **options)


def test_unmatched_files_are_listed(tmp_path):
    assert "no subject for 1 image: odd.jpg" in load_labels(tmp_path, ["a_1.jpg", "odd.jpg"], pattern="{user}_*")[1]


@pytest.mark.parametrize("pattern", [None, "{user}/*"])
def test_paths_are_normalized_like_table_cells(pattern, tmp_path):
    labels, _ = load_labels(tmp_path, ["NA/1.jpg", "a b/1.jpg", "a\xa0b/2.jpg"], pattern=pattern)
    assert [label[0] for label in labels] == [None, "a b", "a b"]
    with pytest.raises(periprep.InputError, match="'Ann' and 'ann'"):
        load_labels(tmp_path, ["Ann/1.jpg", "ann/2.jpg"], pattern=pattern)


def test_nested_directories_get_a_pattern_proposal(tmp_path):
    names = ["alice/s1/1.jpg", "alice/s2/1.jpg"]
    assert (
        "--pattern '{user}/{session}/*' makes alice the subject and s1 the session" in load_labels(tmp_path, names)[1]
    )
    labels, _ = load_labels(tmp_path, names, pattern="{user}/{session}/*")
    assert [label[:2] for label in labels] == [("alice", "s1"), ("alice", "s2")]


@pytest.mark.parametrize("target", ["raw", ".", ".."])
def test_link_to_parent_directory_is_skipped_and_named(target, tmp_path):
    write_file(tmp_path / "study" / "private.jpg", b"")
    write_file(tmp_path / "study" / "raw" / "ann" / "1.jpg", b"")
    (tmp_path / "study" / "raw" / "ann" / "up").symlink_to(tmp_path / "study" / target)
    image_set = load_labeled_images(tmp_path / "study" / "raw", LabelingOptions())
    assert [image.source for image in image_set.images] == ["ann/1.jpg"]
    assert "Skipped 1 link to a parent directory: ann/up." in image_set.notes


def test_unreadable_directory_is_skipped_and_named(tmp_path, monkeypatch):
    write_file(tmp_path / "raw" / "bob" / "1.jpg", b"")
    deny_directory_listing(monkeypatch, tmp_path / "raw" / "bob")
    labels, notes = load_labels(tmp_path, ["ann/1.jpg"])
    assert labels == [("ann", None, None, None)]
    assert "Skipped 1 unreadable path: bob." in notes


EXAMPLES = {
    "muct": ("000", None, "q", None),
    "lfw": ("Aaron_Peirsol", None, None, None),
    "mfr2": ("ArifAlvi", None, None, None),
    "casia-distance": ("000", None, None, None),
    "casia-thousand": ("000", None, "00", "R"),
    "casia-lamp": ("001", None, "01", "R"),
    "ubipr": ("256", "1", "15", "L"),
    "ubiris2": ("130", "1", "6", "L"),
    "mmu": ("1", None, "1", "R"),
    "iitd": ("001", None, "01", "R"),
    "visob": ("1144", "iphone_day_light_short/enrollment", "1001", "R"),
}


@pytest.mark.parametrize("layout", Layout)
def test_layouts_parse_example_paths(layout, face_rgb, tmp_path):
    name = LAYOUTS[layout].example_path
    assert load_labels(tmp_path, [name], layout=layout)[0] == [EXAMPLES[layout]]
    write_file(tmp_path / "raw" / name, face_rgb)
    assert periprep.crop(tmp_path / "raw", tmp_path / "out", layout=layout).statuses == {
        "ok": 1 if EXAMPLES[layout][3] else 2
    }


def test_ubipr_layout_maps_two_classes_to_one_subject(data, tmp_path):
    names = (data / "names" / "ubipr.txt").read_text().split()
    numbers = [int(name[1:].partition("_")[0]) for name in names]
    partners = [name.replace(f"C{n}_", f"C{n + (1 if n % 2 else -1)}_") for name, n in zip(names, numbers, strict=True)]
    labels, partner_labels = (load_labels(tmp_path, sources, layout="ubipr")[0] for sources in (names, partners))
    assert [label[:3] for label in labels] == [label[:3] for label in partner_labels]
    assert (
        [label[3] for label in labels]
        == ["RL"[number % 2] for number in numbers]
        != [label[3] for label in partner_labels]
    )
    assert len({label[0] for label in labels}) == len({(number + 1) // 2 for number in numbers})


def test_muct_layout_groups_five_cameras_into_one_capture(small_manifest, tmp_path):
    periprep.crop(small_manifest.parent / "raw", tmp_path, layout="muct")
    assert set(read_dataframe(tmp_path).groupby("capture_id").source.nunique()) == {5}


@pytest.mark.parametrize(
    ("left_is", "mirrored", "side"),
    [("viewer", False, "L"), ("person", False, "R"), ("viewer", True, "R"), ("person", True, "R")],
)
def test_side_convention_resolves_side(left_is, mirrored, side, tmp_path):
    assert (
        load_labels(
            tmp_path, ["a_left.png"], mirrored, pattern="{user}_{side}.*", single_eye=True, side_convention=left_is
        )[0][0][3]
        == side
    )


def test_single_eye_files_are_scaled_without_stretching_and_flipped(face_rgb, tmp_path):
    eye = face_rgb[310:374, 180:308]
    for name in ("a_L.png", "a_R.png", "unknown.png"):
        write_file(tmp_path / "raw" / name, eye)
    periprep.crop(
        tmp_path / "raw", tmp_path / "out", pattern="{user}_{side}.png", eyes=True, left_is="viewer", size=128
    )
    table = read_dataframe(tmp_path / "out")
    assert list(table.status) == ["ok", "ok", "no_side"]
    left, right = (read_rgb(tmp_path / "out" / name) for name in table.crop[:2])
    assert np.array_equal(right, np.pad(eye, ((32, 32), (0, 0), (0, 0))))
    assert np.array_equal(left, right[::-1])
