"""An export directory as a run, in the full install and in the light one."""

import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import periprep
from tests.support import ROOT, read_dataframe, snapshot_directory, write_file

MAX_LIGHT_BYTES = 700 * 10**6
NUMBERED_COLUMNS = ["source", "capture_id", "duplicate_group", "crop"]


def test_export_names_no_subject(exported_run, calibrated_run):
    def list_strings(directory):
        texts = [path.read_text() for path in directory.glob("*.json")]
        texts += [
            pd.read_parquet(path).drop(columns=NUMBERED_COLUMNS).to_json() for path in directory.glob("*.parquet")
        ]
        return set(re.findall(r'"([^"]*)"', "".join(texts)))

    manifest = read_dataframe(calibrated_run / "manifest.parquet")
    subjects = {*manifest.user_id, *json.loads((calibrated_run / "thresholds.json").read_text())["people"]}
    subjects = {subject for subject in subjects if subject.startswith("0")}  # unlike any row number
    assert subjects <= list_strings(calibrated_run)
    assert subjects.isdisjoint(list_strings(exported_run))
    assert read_dataframe(exported_run / "manifest.parquet")[NUMBERED_COLUMNS].stack().dropna().str.isdigit().all()
    assert str(calibrated_run).encode() not in b"".join(path.read_bytes() for path in exported_run.iterdir())


def test_export_still_detects_training_data(exported_run, dataset_directory, unseen_crops, tmp_path):
    directory = shutil.copytree(exported_run, tmp_path / "export")
    with pytest.raises(periprep.LeakError, match="was trained on"):
        periprep.calibrate(directory, dataset_directory / "out")
    rows = read_dataframe(unseen_crops)
    rows = rows.assign(crop=f"{unseen_crops}/" + rows.crop, user_id=rows.user_id.factorize()[0].astype(str))
    rows.to_parquet(tmp_path / "renamed.parquet")
    with pytest.raises(periprep.LeakError, match="same IDs"):
        periprep.calibrate(directory, tmp_path / "renamed.parquet")
    with pytest.raises(periprep.InputError, match="no test set"):
        periprep.evaluate(directory)
    with pytest.raises(periprep.RunError, match="Pass the original run"):
        periprep.train(dataset_directory / "manifest.parquet", weights=directory, output=tmp_path / "child")


def test_export_keeps_other_files(calibrated_run, dataset_directory, tmp_path):
    write_file(tmp_path / "manifest.parquet", dataset_directory / "manifest.parquet")
    with pytest.raises(periprep.InputError, match="exists and is not an export"):
        periprep.export(calibrated_run, output=tmp_path)


def test_light_install_is_small_and_runs_its_commands(
    exported_run, run, verifier, unseen_crops, unseen_pairs, tmp_path
):
    environment, uv = tmp_path / "environment", [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, environment], check=True)
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", environment, ROOT / "light"], check=True)
    assert sum(path.lstat().st_size for path in environment.rglob("*")) < MAX_LIGHT_BYTES
    assert not [*environment.rglob("site-packages/torch")]

    def run_light(*arguments, code=0):
        command = [environment / "bin" / "periprep", *map(str, arguments), "--json"]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert process.returncode == code, process.stderr
        return json.loads(process.stdout)

    model, (reference, probe) = shutil.copytree(exported_run, tmp_path / "model"), unseen_pairs[0]
    for subject in sorted((unseen_crops.parent / "raw").iterdir())[:8]:
        shutil.copytree(subject, tmp_path / "raw" / subject.name, ignore=lambda _, names: sorted(names)[4:])
    assert run_light("crop", "raw", "out")["statuses"]["ok"] >= 60
    assert snapshot_directory(tmp_path / "out" / "crops").items() <= snapshot_directory(unseen_crops / "crops").items()
    assert run_light("inspect", "out", "--run", model, "--html", "page.html")["suspect_images"]
    assert run_light("split")["manifests"] == ["manifest.parquet"]
    assert run_light("embed", model, "out", "--output", "gallery.parquet")["statuses"]["ok"] > 56
    assert run_light("gallery", "add", model, "gallery.parquet", reference, "--user", "ann")["subjects"]
    expected = verifier.verify(reference, probe)
    decision = run_light("verify", model, "gallery.parquet", probe, "--user", "ann", code=0 if expected else 1)
    assert (decision["score"], decision["threshold"]) == pytest.approx((expected.score, expected.threshold), abs=1e-5)
    assert run_light("identify", model, "gallery.parquet", reference)[0]["user_id"] == "ann"
    assert run_light("evaluate", model, "out")["metrics"]["eer_fused"] < 0.3
    assert run_light("calibrate", model, "out")["subject_count"] == 8
    assert subject.name not in json.loads((model / "thresholds.json").read_text())["people"]
    for arguments in (
        ["train", "manifest.parquet"],
        ["verify", run, probe, probe],
        ["evaluate", "timm:resnet18", "out"],
    ):
        error = run_light(*arguments, code=2)["error"]
        assert (error["code"], "pip install" in error["message"]) == ("missing_dependency", True)
