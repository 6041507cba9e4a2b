"""The CUDA path. These are skipped on a machine without a GPU."""

import numpy as np
import pytest
import torch

import periprep
from periprep.formats.run_directory import open_run
from periprep.models.runtimes import load_torch_runtime
from periprep.training import loop
from periprep.training.classifiers import ClassificationModel
from tests.support import kill_when, read_rgb

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_gpu_and_cpu_embeddings_agree(recipe, dataset_directory, tmp_path):
    periprep.train(dataset_directory / "manifest.parquet", recipe=recipe, epochs=4, device="cuda", output=tmp_path)
    crops = np.stack([read_rgb(path) for path in sorted((dataset_directory / "out" / "crops").rglob("*.png"))[:64]])
    on_gpu, on_cpu = (
        load_torch_runtime(open_run(tmp_path), device)(crops, np.zeros(len(crops), bool), np.array([[0, 1]]))[0]
        for device in ("cuda", "cpu")
    )
    assert np.abs(on_gpu - on_cpu).max() < 1e-5


@pytest.mark.parametrize(("recipe", "oebs"), [("tuned", "logit"), ("paper", "row")])
def test_killed_gpu_run_resumes_to_identical_weights(recipe, oebs, small_manifest, tmp_path):
    options = {"recipe": recipe, "oebs": oebs, "epochs": 30, "device": "cuda"}
    flags = [argument for name, value in options.items() for argument in (f"--{name}", value)]
    killed = tmp_path / "killed"
    kill_when((killed / "checkpoint.safetensors").exists, "train", small_manifest, *flags, "--output", killed)
    resumed, complete = (
        periprep.train(small_manifest, output=directory, **options) for directory in (killed, tmp_path / "whole")
    )
    assert resumed.metrics["model_id"] == complete.metrics["model_id"]


@pytest.mark.parametrize(
    "options",
    [{}, {"recipe": "paper", "oebs": "row"}, {"backbone": "mobilenetv2_100", "weights": "none", "precision": "fp32"}],
)
def test_cuda_graphs_do_not_change_weights(options, small_manifest, tmp_path, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    with_graphs = periprep.train(small_manifest, epochs=5, device="cuda", output=tmp_path / "replayed", **options)
    assert len(replays) >= 10
    monkeypatch.setattr(loop, "capture_cuda_graphs", lambda model, _: model)
    unmodified = periprep.train(small_manifest, epochs=5, device="cuda", output=tmp_path / "plain", **options)
    assert with_graphs.metrics["model_id"] == unmodified.metrics["model_id"]


def test_non_capturable_network_trains_without_graphs(small_manifest, tmp_path, monkeypatch):
    forward = ClassificationModel.forward
    monkeypatch.setattr(ClassificationModel, "forward", lambda *given: forward(*given) + 0 * float(given[1].sum()))
    assert periprep.train(small_manifest, epochs=5, device="cuda", output=tmp_path).metrics["rank1"] > 0.5


def test_gpu_out_of_memory_is_reported(small_manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "augment_batch", lambda batch, *_: batch.new_empty(2**38))
    with pytest.raises(periprep.TrainingError, match="Out of memory"):
        periprep.train(small_manifest, device="cuda", output=tmp_path)
