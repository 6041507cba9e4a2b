"""What `evaluate` and `calibrate` claim about a table, and which results they replace."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import periprep
from periprep.atomic_io import open_atomically
from periprep.formats.run_directory import open_run
from periprep.leakage.eye_comparison import add_eye_hashes
from periprep.leakage.provenance import TrainingProvenance
from periprep.tables.loading import load_crop_table
from tests.support import snapshot_directory, write_file

pytestmark = pytest.mark.usefixtures("v1_directory")
RUN = Path("runs/paper")


def write_test_rows(path, edit=lambda rows: rows):
    edit(pd.read_parquet("manifest.parquet").query("split == 'test'").drop(columns="split")).to_parquet(path)
    return path


def test_equal_subject_ids_need_the_users_decision():
    def relabel_as_new_images(rows):
        trained_ids = sorted(set(pd.read_parquet("manifest.parquet").user_id) - set(rows.user_id))
        subject_ids = dict(zip(rows.user_id.unique(), [trained_ids[0], str(int(trained_ids[1])), "new"], strict=True))
        return rows.assign(sha256="new" + rows.sha256, user_id=rows.user_id.map(subject_ids))

    table = write_test_rows("new.parquet", relabel_as_new_images)
    for same_subjects, seen_count, text in [
        (None, None, "2 of them with a training subject's ID (it is not known"),
        (True, 2, "2 of them seen in training"),
        (False, 0, "none of them seen in training according to --different-subjects"),
    ]:
        protocol = periprep.evaluate(RUN, table, same_subjects=same_subjects).metrics["protocol"]
        assert protocol["test_people_seen_in_training"] == seen_count
        assert text in protocol["sentence"]
    for same_subjects, message in [(None, "--different-subjects"), (True, "trained on 2 subjects")]:
        with pytest.raises(periprep.LeakError, match=message):
            periprep.calibrate(RUN, table, same_subjects=same_subjects)
    crops = load_crop_table(table)
    TrainingProvenance(open_run(RUN), same_subjects=False).check_no_trained_subjects(crops)
    overlap = TrainingProvenance(open_run(RUN)).find_subject_overlap(crops, crops.is_in("user_id", "new"))
    assert overlap.describe() == "none of them with the ID or an image of a training subject"


@pytest.fixture(scope="module")
def fixed_camera_directory(data, tmp_path_factory):
    """Small faces before one background, which dominates the perceptual hash."""
    directory = tmp_path_factory.mktemp("camera")
    for subject, name in (("001", "new/b/1.jpg"), ("000", "old/a/1.jpg")):
        face = Image.open(data / "format-v1" / "raw" / subject / "0.jpg").convert("L").resize((140, 140))
        frame = Image.linear_gradient("L").resize((1400, 1000))
        frame.paste(face.point(lambda level: 64 + level // 2), (630, 430))
        write_file(directory / name, frame, quality=95)
    write_file(directory / "new/c/copy.jpg", frame.resize((1050, 750)), quality=80)
    for name in ("old", "new"):
        periprep.crop(directory / name, directory / f"{name}-out", roi="wide")
    return directory


@pytest.mark.parametrize("evidence", ["crops", "eye hashes", "measures"])
def test_fixed_camera_images_are_accepted_and_resized_copies_rejected(evidence, fixed_camera_directory):
    trained = load_crop_table(shutil.copytree(fixed_camera_directory / "old-out", "old-out"))
    crops = load_crop_table(fixed_camera_directory / "new-out")
    assert crops.list_unique("status") == ["ok"]
    assert crops.list_unique("duplicate_group") == []
    trained = add_eye_hashes(trained) if evidence == "eye hashes" else trained
    trained.assign_columns(split=["train"] * 2).rebase_crop_paths(RUN / "manifest.parquet").write()
    if evidence != "crops":
        shutil.rmtree("old-out")
    with pytest.raises(periprep.LeakError, match=r"1 image .*\(c/copy\.jpg\)"):
        TrainingProvenance(open_run(RUN)).check_no_trained_images(crops)


def test_other_table_or_protocol_never_replaces_results():
    subset = write_test_rows("subset.parquet", lambda rows: rows[2:])
    periprep.evaluate(RUN, output="report")
    before = snapshot_directory(Path())
    for output in (RUN, "report", "runs/tuned"):
        with pytest.raises(periprep.InputError, match="another --output"):
            periprep.evaluate(RUN, subset, output=output)
    assert snapshot_directory(Path()) == before
    assert periprep.evaluate(RUN, output="report", pictures=False).metrics["protocol"]["test_crops"] == 30


def test_version_1_run_is_evaluated_with_its_pair_rule():
    rows = pd.read_parquet(RUN / "manifest.parquet")
    rows.assign(session=rows.source.str[4].lt("2").map({True: "S1", False: "S2"})).to_parquet(RUN / "manifest.parquet")
    expected = json.loads((RUN / "metrics.json").read_text())["counts"]["genuine_pairs"]  # those of --pairs all
    assert periprep.evaluate(RUN).metrics["counts"]["genuine_pairs"] == expected
    with pytest.raises(periprep.InputError, match="only its own evaluation"):
        periprep.evaluate(RUN, pairs="cross-session", output=RUN)


def test_concurrent_evaluations_keep_both_score_files():
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda scores: periprep.evaluate(RUN, scores=scores, output="report"), ["bob", "pyeer"]))
    score_files = json.loads(Path("report/metrics.json").read_text())["score_files"]
    assert score_files == ["genuine.txt", "impostor.txt", "scores.csv"]


def test_concurrent_writers_use_separate_temporary_files():
    with open_atomically(Path("file")) as first, open_atomically(Path("file")) as second:
        first.write(b"first")
        second.write(b"the second")
    assert Path("file").read_bytes() == b"first"


@pytest.mark.parametrize(
    ("command", "path_pattern"),
    [
        (lambda: periprep.split("out", output="m.parquet"), r"m\.parquet"),
        (lambda: periprep.crop("raw/000", "o"), r".*\.png"),
    ],
)
def test_write_error_names_the_path(command, path_pattern):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(periprep.InputError, match=f"Cannot write {path_pattern}: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            command()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not [*Path().rglob("*.partial"), *Path().glob("m.parquet")]


@pytest.mark.parametrize(("content", "cause"), [("", "is empty"), ("[]", "lists no epoch"), ("{}", "Expected `array`")])
def test_invalid_history_is_named(content, cause):
    (RUN / "history.json").write_text(content)
    with pytest.raises(periprep.RunError, match=rf"paper .*history\.json:? {cause}"):
        periprep.evaluate(RUN)


def test_unknown_backbone_is_named():
    run = open_run(RUN)
    network = run.config.network.replace_fields(backbone="futurenet")
    type(run)(RUN, run.config.replace_fields(network=network), run.model_id).write_config()
    with pytest.raises(periprep.RunError, match="paper uses the backbone futurenet"):
        periprep.evaluate(RUN)
