import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import periprep
from tests.support import PERIPREP, kill_when, read_rgb, run_cli, write_file
from tests.videos import render_frame, write_clip


@pytest.fixture
def gallery(exported_run, unseen_pairs, tmp_path):
    for name, paths in zip(("ann", "Zebediah"), unseen_pairs, strict=False):
        periprep.add_to_gallery(exported_run, tmp_path / "gallery.parquet", paths[0], user=name)
    return tmp_path / "gallery.parquet"


def count_images(gallery):
    return {subject.user_id: subject.image_count for subject in periprep.list_gallery(gallery).subjects}


def test_claimed_identity_is_decided_as_its_image_would_be(gallery, exported_run, unseen_pairs):
    verifier, (reference, probe) = periprep.Verifier(exported_run), unseen_pairs[0]
    assert verifier.verify(gallery, probe, user="ann") == verifier.verify(reference, probe)
    assert verifier.verify(gallery, reference, user="ann")
    assert not verifier.verify(gallery, reference, user="Zebediah")
    with pytest.raises(periprep.InputError, match="Did you mean 'ann'"):
        verifier.verify(gallery, probe, user="Ann")
    with pytest.raises(periprep.InputError, match="Add --user"):
        verifier.verify(gallery, probe)


def test_several_probes_and_clips_get_a_higher_threshold(gallery, exported_run, unseen_pairs, tmp_path):
    verifier, identifier, images = (
        periprep.Verifier(exported_run),
        periprep.Identifier(exported_run, gallery),
        unseen_pairs[0],
    )
    blank = np.zeros((99, 99), np.uint8)
    single, several = (verifier.verify(gallery, probe, user="ann") for probe in (images[0], [*images, blank]))
    assert (several.score, several.fmr) == (pytest.approx(single.score, abs=1e-5), single.fmr)
    assert several.threshold > single.threshold
    assert "number 3: no face" in several.note
    assert "best of 2 pairs" in several.note
    clip = write_clip(tmp_path / "clip.mp4", (render_frame(read_rgb(images[0]), i, (480, 640)) for i in range(8)))
    assert "best of 3 pairs" in verifier.verify(gallery, clip, user="ann").note
    single, several = (identifier.identify(probe).candidates[0] for probe in (images[0], images))
    assert (several.user_id, several.threshold > single.threshold) == ("ann", True)
    assert identifier.identify(clip).candidates[0].user_id == "ann"


@pytest.mark.parametrize("is_edited", [False, True])
def test_removal_leaves_nothing_of_the_subject(is_edited, gallery, exported_run, unseen_pairs):
    rows = pd.read_parquet(gallery)
    if is_edited:
        rows.astype({"user_id": "category", "source": "category"}).assign(badge=rows.user_id).to_parquet(gallery)
    gallery.chmod(0o600)
    identifier = periprep.Identifier(exported_run, gallery)
    assert identifier.identify(unseen_pairs[1][0]).user_id == "Zebediah"
    write_file(gallery.with_name(".gallery.parquet.partial"), gallery)
    assert periprep.remove_from_gallery(gallery, "Zebediah").subjects[0].eye_count == 2
    assert identifier.identify(unseen_pairs[1][0]).user_id is None
    stored = b"".join(path.read_bytes() for path in gallery.parent.iterdir())
    assert (b"Zebediah" in stored, rows.embedding[2].tobytes()[:16] in stored) == (False, False)
    assert "Zebediah" not in str(pq.read_table(gallery).to_string(preview_cols=99))
    periprep.add_to_gallery(exported_run, gallery, unseen_pairs[2][0], user="cy")
    assert (count_images(gallery), gallery.stat().st_mode & 0o777) == ({"ann": 1, "cy": 1}, 0o600)
    assert np.array_equal(pd.read_parquet(gallery).embedding[0], rows.embedding[0])
    assert not is_edited or list(pd.read_parquet(gallery).badge[:2]) == ["ann", "ann"]
    for subject in ("ann", "cy"):
        periprep.remove_from_gallery(gallery, subject)
    periprep.add_to_gallery(exported_run, gallery, read_rgb(unseen_pairs[2][0]), user="di")
    assert count_images(gallery) == {"di": 1}


def test_repeated_names_and_images_are_told_apart(gallery, exported_run, unseen_pairs, tmp_path):
    for path in [*unseen_pairs[2], unseen_pairs[2][0]]:
        result = periprep.add_to_gallery(exported_run, gallery, write_file(tmp_path / "capture.jpg", path), user="cy")
    assert ([image.status for image in result.skipped], count_images(gallery)["cy"]) == (["already_enrolled"], 2)


def test_invalid_additions_change_nothing(gallery, exported_run, demo, unseen_pairs, dataset_directory, tmp_path):
    content, new_image = gallery.read_bytes(), unseen_pairs[2][0]
    for run, item, user, cause in [
        (exported_run, unseen_pairs[0][0], "bob", "is an image of ann"),
        (exported_run, new_image, "ANN", "differ only in case"),
        (exported_run, new_image, None, "add --user"),
        (exported_run, new_image, " ", "--user must be"),
        (exported_run, np.zeros((99, 99), np.uint8), "bob", "no face"),
        (exported_run, gallery, "bob", "several subjects"),
        (demo / "runs" / "demo", new_image, "bob", "another run"),
    ]:
        with pytest.raises(periprep.PeriprepError, match=cause):
            periprep.add_to_gallery(run, gallery, item, user=user)
    assert gallery.read_bytes() == content
    with pytest.raises(periprep.InputError, match="is not an embedding table"):
        periprep.add_to_gallery(
            exported_run, shutil.copy(dataset_directory / "manifest.parquet", tmp_path), new_image, user="a"
        )


def test_gallery_survives_a_kill_and_concurrent_additions(gallery, exported_run, unseen_pairs):
    rows = pq.read_table(gallery)
    pq.write_table(pa.concat_tables([rows] * 5000).combine_chunks(), gallery, use_dictionary=False, compression=None)
    command = ["gallery", "add", exported_run, gallery]
    kill_when(gallery.with_name(".gallery.parquet.partial").exists, *command, unseen_pairs[2][0], "--user", "s2")
    assert len(pq.read_table(gallery)) in (20_000, 20_002)
    processes = [subprocess.Popen([*PERIPREP, *command, unseen_pairs[n][0], "--user", f"s{n}"]) for n in (2, 3, 4)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    subjects = json.loads(run_cli("gallery", "list", gallery, "--json").stdout)["subjects"]
    assert [subject["user_id"] for subject in subjects] == ["Zebediah", "ann", "s2", "s3", "s4"]
    assert len(pq.read_table(gallery)) == 20_006


def test_version_1_embeddings_accept_changes(v1_directory, image_path):
    path, run = v1_directory / "tuned-embeddings.parquet", v1_directory / "runs" / "tuned"
    before = pd.read_parquet(path)
    periprep.add_to_gallery(run, path, image_path, user="new")
    assert periprep.Verifier(run).verify(path, image_path, user="new").match
    periprep.remove_from_gallery(path, "new")
    pd.testing.assert_frame_equal(pd.read_parquet(path)[before.columns], before)
