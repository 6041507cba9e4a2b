"""Functions, modules and ONNX files as models, and the failures that a manifest omits."""

import json
import shutil

import numpy as np
import onnx
import pandas as pd
import pytest
import torch

import periprep
from tests.support import write_file

MEAN, STD = [100.0, 120.0, 140.0], [20.0, 50.0, 80.0]


def scale_and_flatten(crops):
    return ((crops[..., ::-1] - np.array(MEAN)) / STD).reshape(len(crops), -1)


def write_flatten_model(path, shape):
    inputs, outputs = (
        [onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s)] for n, s in (("x", shape), ("y", None))
    )
    graph = onnx.helper.make_graph([onnx.helper.make_node("Flatten", ["x"], ["y"])], "flatten", inputs, outputs)
    onnx.save(onnx.helper.make_model(graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 17)]), path)
    return path


def test_function_module_and_onnx_give_equal_scores(small_manifest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    crops, module = small_manifest.parent / "out", torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Flatten())
    expected = periprep.evaluate(scale_and_flatten, crops).metrics
    options = {"mean": MEAN, "std": STD, "channel_order": "BGR"}
    (tmp_path / "last.json").write_text(json.dumps(options | {"input_size": 32}))
    for model, flags in (
        (module, options),
        (write_flatten_model(tmp_path / "fixed.onnx", [3, 3, 32, 32]), options),
        (write_flatten_model(tmp_path / "last.onnx", ["n", "h", "w", 3]), {}),
    ):
        metrics = periprep.evaluate(model, crops, **flags).metrics
        assert metrics["scores"]["genuine"] == pytest.approx(expected["scores"]["genuine"], abs=1e-5)
        assert metrics["eer_fused"] == pytest.approx(expected["eer_fused"], abs=0.002)
    assert module.training
    with pytest.raises(periprep.InputError, match="Add --mean and --std"):
        periprep.evaluate(tmp_path / "fixed.onnx", crops)
    with pytest.raises(periprep.InputError, match="one vector"):
        periprep.evaluate(lambda crops: crops[1:], crops)


def test_foreign_model_sees_upright_crops(small_manifest, tmp_path):
    periprep.crop(small_manifest.parent / "raw", tmp_path / "upright", size=32, flip="none")
    results = [
        periprep.evaluate(scale_and_flatten, crops, output=tmp_path / f"{crops.name}-result").metrics["scores"]
        for crops in (small_manifest.parent / "out", tmp_path / "upright")
    ]
    assert results[0] == results[1]


def test_export_and_stored_embeddings_reproduce_run(v1_directory):
    [model] = v1_directory.glob("runs/*/model.onnx")
    periprep.embed(model.parent, "manifest.parquet", output="new.parquet")
    stored = pd.read_parquet("new.parquet")
    manifest = pd.read_parquet("manifest.parquet")
    manifest[(stored.status == "ok").to_numpy()].to_parquet("usable.parquet")
    expected, *others = (
        periprep.evaluate(source, "usable.parquet").metrics for source in (model.parent, model, "new.parquet")
    )
    for metrics in others:
        assert metrics["scores"]["genuine"] == pytest.approx(expected["scores"]["genuine"], abs=1e-4)


def test_manifest_results_include_failed_images_of_test_subjects(small_manifest, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(small_manifest.parent, tmp_path / "copy"))
    for subject in (tmp_path / "copy" / "raw").iterdir():
        write_file(subject / "empty.jpg", b"")
    periprep.crop("raw", "out")
    periprep.split("out", output="open.parquet")
    edited = pd.read_parquet("open.parquet").assign(user_id=lambda table: "renamed " + table.user_id)
    edited.assign(parity=edited.user_id.str[-1].astype(int) % 2).to_parquet("edited.parquet")
    result = periprep.train("edited.parquet", epochs=1, weights="none", output="run")
    acquisition = result.metrics["acquisition"]
    assert (acquisition["image_count"], acquisition["failures_by_cause"]) == (12, {"unreadable": 2})
    assert acquisition["with_train_images"]["failed_image_count"] == 10
    assert "Failures to acquire: 2 of 12 images" in str(result)
    groups = periprep.evaluate("run", by="parity").metrics["groups"]
    assert {group["acquisition"]["fta_rate"] for group in groups.values()} == {1 / 6}
    (tmp_path / "copy" / "out" / "crops.parquet").unlink()
    assert "were not checked" in str(periprep.evaluate("run", output="unknown"))
