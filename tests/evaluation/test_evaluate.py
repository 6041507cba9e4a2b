"""`evaluate`, its score files and its report, `inspect`'s page, and `ablate`."""

import csv
import json
import subprocess

import pandas as pd
import pytest
from PIL import Image

import periprep
from periprep.reports.tables import Column, ResultTable
from tests import reference
from tests.support import copy_subjects, kill_when, read_dataframe, run_cli, write_file

SPECIAL_NAMES = ["=1+1", "<b>x", "#2, 'é'", "@a", "-3", "007"]


@pytest.fixture(scope="module")
def unseen_crops(build_once, muct):
    """Six other subjects, with names that need escaping in HTML and CSV. Each lighting is a session."""

    def build(directory):
        for subject, name in zip(
            sorted(copy_subjects(muct, directory / "raw", slice(100, 106)).iterdir()), SPECIAL_NAMES, strict=True
        ):
            subject.rename(subject.with_name(name))
        write_file(directory / "raw" / "<b>x" / "i000qa-<i>#.jpg", b"")
        periprep.crop(directory / "raw", directory / "out", flip="h", pattern="{user}/i???{session}?-*")

    return build_once("unseen_crops", build) / "out"


@pytest.fixture(scope="module")
def evaluation(run, unseen_crops, tmp_path_factory):
    directory = tmp_path_factory.mktemp("evaluated")
    return [periprep.evaluate(run, unseen_crops, output=directory, scores=scores) for scores in ("bob", "pyeer")][-1]


def test_evaluate_reproduces_training_metrics(run, tmp_path):
    assert periprep.evaluate(run, output=tmp_path, pictures=False).metrics == json.loads(
        (run / "metrics.json").read_text()
    )
    page = (tmp_path / "report.html").read_text() + (tmp_path / "curves.json").read_text()
    assert "image/jpeg" not in page
    assert ".jpg" not in page


def test_crops_are_converted_to_run_flip(run, unseen_crops, evaluation, tmp_path):
    periprep.crop(unseen_crops.parent / "raw", tmp_path / "out", flip="v", pattern="{user}/i???{session}?-*")
    assert periprep.evaluate(run, tmp_path / "out", output=tmp_path / "e").metrics["eer"] == evaluation.metrics["eer"]
    assert evaluation.metrics["protocol"]["test_crops"] == (read_dataframe(unseen_crops).status == "ok").sum()


def test_pair_rules_determine_genuine_pair_counts(run, unseen_crops, evaluation, tmp_path):
    table = read_dataframe(unseen_crops).query("status == 'ok'")
    pair_counts = {
        by: (lambda sizes: (sizes * (sizes - 1) // 2).sum())(table.groupby([*by]).size())
        for by in (("class_id",), ("class_id", "session"))
    }
    all_pair_count, same_session = pair_counts.values()
    assert evaluation.metrics["counts"]["genuine_pairs"] == all_pair_count - same_session
    assert (
        periprep.evaluate(run, unseen_crops, pairs="all", output=tmp_path / "all").metrics["counts"]["genuine_pairs"]
        == all_pair_count
    )
    enrolled = table.session == table.session.iloc[0]
    counts = periprep.evaluate(
        run, unseen_crops, enrol_session=table.session.iloc[0], output=tmp_path / "enrolled"
    ).metrics["counts"]
    assert counts["genuine_pairs"] + counts["impostor_pairs"] == enrolled.sum() * (~enrolled).sum()


def test_bob_and_pyeer_reproduce_eer_from_score_files(evaluation, reference_python):
    stdout = subprocess.check_output([reference_python, reference.DIRECTORY / "read_scores.py", evaluation.folder])
    results, metrics = json.loads(stdout), evaluation.metrics
    for result in results.values():
        assert [result["genuine"], result["impostor"]] == [
            metrics["counts"][f"{pair_type}_pairs"] for pair_type in ("genuine", "impostor")
        ]
    assert results["bob"]["eer"] == pytest.approx(metrics["eer"], abs=0.0005)
    # Of the two thresholds around the crossing, pyeer takes the one with fewer errors, not the closer one.
    assert results["pyeer"]["eer"] == pytest.approx(metrics["eer"], abs=1 / metrics["counts"]["genuine_pairs"])
    assert [results["pyeer"]["auc"], results["pyeer"]["d"]] == pytest.approx(
        [metrics["auc"], metrics["d_prime"]], abs=1e-4
    )


def test_score_file_reproduces_eer_and_escapes_formulas(evaluation):
    scores = pd.read_csv(evaluation.folder / "scores.csv")
    genuine = scores.probe_subject_id == scores.bio_ref_subject_id
    assert periprep.eer(scores.score[genuine], scores.score[~genuine]) == evaluation.metrics["eer"]
    assert scores.probe_key.str.contains("=1+1", regex=False).any()
    assert not scores.drop(columns="score").stack().str.match("[=+@-]").any()


def test_evaluation_report_renders_in_browser(evaluation, open_page):
    page = open_page(evaluation.folder / "report.html")
    assert page.inner_text("#protocol") == evaluation.metrics["protocol"]["sentence"]
    assert f"{round(evaluation.metrics['eer_same_side'] * 100, 2):g}%" in page.inner_text("#rates")
    plots = ["roc", "det", "cmc", "scores", "scores_fused", "training", "errors_by_yaw", "errors_by_sharpness"]
    assert [plot.get_attribute("alt") for plot in page.locator(".plot").all()] == plots
    assert all((evaluation.folder / "plots" / f"{name}.pdf").read_bytes().startswith(b"%PDF") for name in plots)
    assert page.locator("figure img").count() >= 4
    assert page.locator("b").count() == 0


def test_inspection_report_renders_in_browser(unseen_crops, open_page, tmp_path):
    assert "6 subjects, 12 classes" in run_cli("inspect", unseen_crops, "--html", tmp_path / "page.html").stdout
    page = open_page(tmp_path / "page.html")
    assert "<b>x/i000qa-<i>#.jpg: the file is empty" in page.inner_text("#failures")
    assert page.locator("b, i").count() == 0
    assert page.locator("#sample img").count() == 3 * page.locator("#sample figure").count() > 0


@pytest.mark.parametrize("size", [(480, 640), (300, 400)])
def test_renamed_training_image_is_rejected(size, run, dataset_directory, muct, tmp_path):
    held_out = json.loads((run / "settings.json").read_text())["calibration_people"]
    table = read_dataframe(dataset_directory / "manifest.parquet")
    trained = dataset_directory / "raw" / table[(table.split == "train") & ~table.user_id.isin(held_out)].source.iloc[0]
    raw = copy_subjects(muct, tmp_path / "raw", slice(110, 112), 3)
    write_file(raw / "new" / "innocent.jpg", Image.open(trained).resize(size), quality=70)
    periprep.crop(raw, tmp_path / "out")
    for command in (periprep.evaluate, periprep.calibrate):
        with pytest.raises(periprep.LeakError, match=r"1 image .*new/innocent\.jpg"):
            command(run, tmp_path / "out")


def test_training_directory_and_roi_mismatch_are_rejected(run, dataset_directory, unseen_crops, tmp_path):
    with pytest.raises(periprep.LeakError):
        periprep.evaluate(run, dataset_directory / "out")
    periprep.crop(unseen_crops.parent / "raw", tmp_path / "out", roi="tight")
    with pytest.raises(periprep.InputError, match="--allow-region-mismatch"):
        periprep.evaluate(run, tmp_path / "out")
    allowed = periprep.evaluate(run, tmp_path / "out", output=tmp_path / "e", allow_region_mismatch=True)
    assert allowed.metrics["protocol"]["region"] == "tight"


def test_ablate_resumes_and_writes_tables(small_manifest, tmp_path, open_page):
    command = [
        "ablate",
        small_manifest,
        "--epochs",
        1,
        "--weights",
        "none",
        "--backbones",
        "test_resnet",
        "--output",
        tmp_path,
    ]
    kill_when((tmp_path / "runs" / "test_resnet-v-logit-seed0").exists, *command)
    assert "8 runs: 1 finished, 7 pending" in run_cli(*command).stderr
    with (tmp_path / "flips.csv").open() as file:
        table = {(row["flip"], row["oebs"]): row for row in csv.DictReader(file)}
    eers = {
        key: json.loads((tmp_path / "runs" / f"test_resnet-{'-'.join(key)}-seed0" / "metrics.json").read_text())["eer"]
        for key in table
    }
    assert len(table) == 6
    low, mean, high = (float(table["v", "logit"][f"eer_less_control_{part}"]) for part in ("low", "mean", "high"))
    assert low < mean == pytest.approx(eers["v", "logit"] - eers["none", "off"])
    assert mean < high
    assert list(pd.read_csv(tmp_path / "sides.csv").side) == ["L", "R"]
    assert (tmp_path / "tables.tex").read_text().count(r"\begin{tabular}") == 4
    assert open_page(tmp_path / "report.html").locator("h2", has_text="False matches: flip").count() == 3
    with pytest.raises(periprep.InputError, match="another epochs"):
        periprep.ablate(small_manifest, backbones=["test_resnet"], epochs=2, weights="none", output=tmp_path)


def test_table_cells_are_escaped():
    table = ResultTable("t", "5%", [Column("name", "Name")], [[r"=a_b|\input"]])
    assert r"=a\_b\textbar{}\textbackslash{}input" in table.to_latex()
    assert r"=a\_b\|\\input" in table.to_markdown()
    assert table.to_csv().splitlines()[1].startswith("'=")
