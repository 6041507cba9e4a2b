"""Detection of duplicate images."""

import cv2
import numpy as np
from PIL import Image

import periprep
from periprep.imaging.perceptual_hash import compute_perceptual_hash, find_near_duplicate_pairs
from tests.support import copy_subjects, read_dataframe, read_rgb, write_file


def read_duplicate_groups(out):
    return {frozenset(group.source) for _, group in read_dataframe(out).groupby("duplicate_group")}


def test_recompressed_and_resized_duplicates_share_group_and_split(muct, tmp_path):
    raw, expected = copy_subjects(muct, tmp_path / "raw", slice(6), 6), set()
    for number, original in enumerate(sorted(raw.rglob("*.jpg"))[::6]):
        image, directory = Image.open(original), original.parent if number else raw / "005"
        copies = [
            write_file(directory / f"{number} same.jpg", original),
            write_file(directory / f"{number} rough.jpg", image, quality=30),
            write_file(directory / f"{number} small.webp", image.resize((200, 267))),
            write_file(directory / f"{number} large.png", image.resize((720, 960), Image.Resampling.NEAREST)),
        ]
        expected.add(frozenset(path.relative_to(raw).as_posix() for path in [original, *copies]))
    result = periprep.crop(raw, tmp_path / "out")
    assert read_duplicate_groups(tmp_path / "out") == expected
    assert set(result.statuses) == {"ok"}
    assert "several subjects: 000/i000qa-fn.jpg (000, 005)" in str(result)
    assert "1 labeled as several subjects" in str(periprep.inspect(tmp_path / "out"))
    for seed in range(6):
        protocol = ["kumari2020", "open-set"][seed % 2]
        periprep.split(tmp_path / "out", protocol=protocol, seed=seed, output=tmp_path / f"{seed}.parquet")
        assert read_dataframe(tmp_path / f"{seed}.parquet").groupby("duplicate_group").split.nunique().max() == 1


def test_distinct_images_of_one_session_are_not_duplicates(dataset_directory, london, face_rgb, tmp_path):
    assert read_duplicate_groups(dataset_directory / "out") == set()
    still = read_rgb(london / "neutral_front" / "001_03.jpg")
    blink = still.copy()
    blink[620:645, 535:595] = still[590:615, 535:595]
    shifted = cv2.warpAffine(face_rgb, np.array([[1.0, 0, 3], [0, 1, 1]]), (480, 640), borderMode=cv2.BORDER_REPLICATE)
    for name, rgb in {"still": still, "blink": blink, "face": face_rgb, "moved": shifted}.items():
        write_file(tmp_path / "raw" / "p" / f"{name}.jpg", rgb, quality=90)
    periprep.crop(tmp_path / "raw", tmp_path / "out")
    assert read_duplicate_groups(tmp_path / "out") == set()


def test_drifting_frames_do_not_form_one_group(data, tmp_path):
    image = Image.open(data / "format-v1" / "raw" / "000" / "0.jpg")
    for index in range(20):
        frame = image.rotate(0, Image.Resampling.BILINEAR, translate=(index / 4, 0), fillcolor=image.getpixel((0, 0)))
        write_file(tmp_path / "raw" / "subject" / f"{index:02}.bmp", frame)
    assert periprep.crop(tmp_path / "raw", tmp_path / "out").statuses == {"ok": 40}
    assert 2 <= max(map(len, read_duplicate_groups(tmp_path / "out"))) <= 13


def test_hash_search_finds_duplicates_among_similar_frames():
    rng = np.random.default_rng(0)
    thumbnails = [128 + cv2.resize(rng.normal(0, 1, (6, 6)), (64, 64)) for _ in range(2000)]
    thumbnails += [thumbnail + rng.normal(0, 2, (64, 64)) for thumbnail in thumbnails[:100]]
    actual = find_near_duplicate_pairs([*map(compute_perceptual_hash, thumbnails)], 1.0)
    assert set(zip(*actual, strict=True)) >= {(index, 2000 + index) for index in range(100)}


def test_hash_search_finds_all_inserted_duplicates():
    rng = np.random.default_rng(0)
    thumbnails = [cv2.resize(rng.uniform(0, 255, (6, 6)), (64, 64)) for _ in range(3000)]
    thumbnails += [thumbnail + rng.normal(0, 2, (64, 64)) for thumbnail in thumbnails[:300]]
    actual = find_near_duplicate_pairs([*map(compute_perceptual_hash, thumbnails)], 1.0)
    assert set(zip(*actual, strict=True)) == {(index, 3000 + index) for index in range(300)}
