"""Resuming with a stored configuration, and training inside a host program."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import periprep
from periprep.commands import ablate
from periprep.enums import Flip, Precision
from periprep.formats.run_directory import compute_checksum, open_run
from periprep.training import loop
from periprep.training.recipes import RECIPES

OPTIONS = {"backbone": "test_resnet", "weights": "none", "output": "run"}


def interrupt_training(monkeypatch, *arguments, **keywords):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.TrainingLoop, "_train_epoch", raise_interrupt)
        periprep.train(*arguments, **keywords)


def test_automatic_precision_resumes_on_other_hardware(manifest, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    interrupt_training(monkeypatch, manifest, epochs=1, device="cpu", **OPTIONS)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    with pytest.raises(periprep.InputError, match="another precision"):
        periprep.train(manifest, epochs=1, precision="fp32", **OPTIONS)
    interrupt_training(monkeypatch, manifest, epochs=1, device="cpu", **OPTIONS)
    assert open_run("run", require_finished=False).config.precision is Precision.BF16


def test_version_1_run_resumes_with_its_own_defaults(manifest, monkeypatch):
    path = Path("runs/tuned/settings.json")
    stored = json.loads(path.read_text())
    header = {key: stored.pop(key) for key in ("format_version", "periprep", "model_id", "settings_sha256")}
    stored |= {"epochs": 60}  # the default of release 0.1.0 for this manifest
    path.write_text(json.dumps(header | stored | {"model_id": None, "settings_sha256": compute_checksum(stored)}))
    Path("runs/tuned/metrics.json").unlink()
    expected, input_sizes = open_run(path.parent, require_finished=False).config, []
    monkeypatch.setitem(RECIPES, "tuned", replace(RECIPES["tuned"], epochs=70, weight_decay=0.2))
    monkeypatch.setattr(
        loop, "capture_cuda_graphs", lambda model, _: input_sizes.append(model.network.input_size) or model
    )
    interrupt_training(monkeypatch, manifest, weights="none", pairs="all", output=path.parent)
    assert input_sizes == [96]
    assert open_run(path.parent, require_finished=False).config == expected.replace_fields(pairs="all")


def test_ablation_without_pictures_has_no_crop_in_any_page(manifest, monkeypatch):
    monkeypatch.setitem(ablate._PRESETS, "quick", ablate.AblationPreset(["test_resnet"], 1, 1, []))
    monkeypatch.setattr(ablate, "Flip", [Flip.NONE])
    monkeypatch.setattr("periprep.reports.ablation._plot_roc_by_backbone", lambda _: {})
    periprep.train(manifest, recipe="paper", flip="none", oebs="off", epochs=1, **OPTIONS | {"output": "a/runs/other"})
    assert "image/jpeg" in Path("a/runs/other/report.html").read_text()
    periprep.ablate(manifest, weights="none", pictures=False, output="a")
    assert ["image/jpeg" in page.read_text() for page in Path("a").rglob("*.html")] == [False] * 4


def test_training_without_pictures_tolerates_and_keeps_host_precision(manifest):
    original = torch.backends._get_fp32_precision_state()
    try:
        torch.backends.cudnn.conv.fp32_precision = "ieee"
        torch.backends.mkldnn.matmul.fp32_precision = "bf16"
        expected_state = torch.backends._get_fp32_precision_state()
        metrics = periprep.train(manifest, epochs=1, precision="fp32", pictures=False, **OPTIONS).metrics
        assert torch.backends._get_fp32_precision_state() == expected_state
    finally:
        torch.backends._set_fp32_precision_state(original)
    assert "image/jpeg" not in Path("run/report.html").read_text()
    assert metrics["scores"] == periprep.evaluate("run").metrics["scores"]
