"""`compare`, and the manual's commands for MFR2."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import periprep
from periprep.cli.app import app
from tests.evaluation.test_models import write_flatten_model
from tests.simulation import measure_difference_coverage
from tests.support import ROOT, require_dependency, write_file
from tests.test_docs import find_commands


def compile_latex(path):
    require_dependency(shutil.which("pdflatex"), "pdflatex on the PATH")
    (path.parent / "paper.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}\input{{{path.name}}}\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    process = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, errors="replace", check=False)
    assert process.returncode == 0, process.stdout
    assert "too large" not in process.stdout, process.stdout


def test_documented_mfr2_commands_end_in_latex_table(data, run, open_page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = pd.read_csv(data / "mfr2" / "labels.csv")
    labels = labels[labels.user.isin(subjects := set(labels.user.unique()[:6]))]
    for file in labels.file:
        write_file(tmp_path / "mfr2" / "photos" / file, data / "mfr2" / "photos" / file)
    labels.to_csv("mfr2/labels.csv", index=False)
    lines = [
        line
        for line in (data / "mfr2" / "pairs.txt").open()
        if {c for c in line.split() if not c.isdigit()} <= subjects
    ]
    Path("mfr2/pairs.txt").write_text("".join(lines))
    Path("runs").mkdir()
    Path("runs/NAME").symlink_to(run)
    write_flatten_model(tmp_path / "arcface.onnx", [1, 3, 112, 112])
    for arguments in find_commands(ROOT / "docs" / "benchmarking.md", "console")[:5]:
        assert not app(arguments, standalone_mode=False)
    table = pd.read_csv("comparison/comparison.csv")
    assert list(table.model[:3]) == ["ours", "timm:resnet18.a1_in1k", "arcface.onnx"]
    assert {"no-mask vs any", "surgical_blue vs any"} < set(table.pairs)
    assert table.accuracy_difference_mean[1] == pytest.approx(table.accuracy_mean[1] - table.accuracy_mean[0])
    assert Path("comparison/tables.tex").read_text().count(r"\begin{tabular}") == 1
    compile_latex(tmp_path / "comparison" / "tables.tex")
    assert open_page(tmp_path / "comparison" / "report.html").locator("#comparison tr").count() == len(table) + 1
    page = open_page(tmp_path / "results" / "timm" / "report.html")
    assert "Training set\tnot checked" in page.inner_text("#sets")
    assert f"of {len(lines)}." in page.inner_text("#acquisition")
    assert "no-mask vs any" in page.inner_text("#groups")


def test_names_stay_text_and_differences_are_paired(eyes, open_page, tmp_path):
    noise = list(np.random.default_rng(1).normal(0, 0.05, (len(eyes), 8)))
    eyes.assign(embedding=eyes.embedding + pd.Series(noise)).to_parquet("noisy.parquet")
    names = [r"=1 <b>$\x{$", "[한] Zoë_%"]
    for model, name in zip(["eyes.parquet", "noisy.parquet"], names, strict=True):
        periprep.evaluate(model, "labels.csv", name=name, by="mask", output=Path(model).stem)
    rows = periprep.compare("eyes", "noisy").rows
    assert [row["pairs"] for row in rows[::2]] == ["all", "No vs No", "No vs yes", "yes vs yes"]
    widths = [
        rows[1][f"eer_same_side{part}_high"] - rows[1][f"eer_same_side{part}_low"] for part in ("_difference", "")
    ]
    assert 0 < widths[0] < widths[1] / 2
    assert rows[3]["eer_fused_difference_low"] < rows[3]["eer_fused_difference_high"]
    assert pd.read_csv("comparison/comparison.csv").model[0] == "'" + names[0]
    assert names[0] in open_page(tmp_path / "comparison" / "report.html").inner_text("#comparison")
    compile_latex(tmp_path / "comparison" / "tables.tex")


def test_results_on_different_pairs_are_rejected(eyes):
    eyes[2:].to_parquet("fewer.parquet")
    results = [periprep.evaluate(name, "labels.csv").folder for name in ("eyes.parquet", "fewer.parquet")]
    with pytest.raises(periprep.InputError, match="different pairs"):
        periprep.compare(*results)
    assert not Path("comparison").exists()


def test_paired_interval_covers_population_difference():
    coverage = measure_difference_coverage(subject_count=100, pair_count=600, trials=300)
    assert coverage == pytest.approx({"accuracy": 0.95, "eer": 0.95}, abs=0.04)
