"""Fine-tuning, losses, `--config`, training without test rows, logging and class sampling."""

import json
import math
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from tensorboardX.proto.event_pb2 import Event

import periprep
from periprep.formats.run_config import ArcFaceConfig, CosFaceConfig
from periprep.formats.run_directory import open_run
from periprep.models.run_networks import load_own_network
from periprep.tables.loading import load_manifest
from periprep.training import loop
from periprep.training.class_sampling import ClassSampler
from periprep.training.classifiers import MarginHead
from periprep.training.options import TrainingOptions, resolve_run_config
from periprep.training.recipes import RECIPES
from tests.training.test_resume import OPTIONS


def test_config_repeats_run_and_flags_override_it(manifest):
    first = periprep.train(manifest, epochs=2, loss="arcface", margin=0.2, seed=3, oebs="row", **OPTIONS)
    assert open_run("run").config.loss == ArcFaceConfig(margin=0.2, scale=16)
    assert periprep.train(manifest, config="run/settings.json", output="same").metrics == first.metrics
    periprep.train(manifest, config="run", loss="softmax", epochs=1, output="other")
    assert (open_run("other").config.seed, open_run("other").config.epochs) == (3, 1)
    with pytest.raises(periprep.InputError, match="--margin requires"):
        periprep.train(manifest, loss="softmax", margin=0.1)

    content, logged = Path("run/tensorboard/events.out.tfevents.periprep").read_bytes(), []
    while content:
        [size] = struct.unpack_from("<Q", content)
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        logged += [value.simple_value for value in event.summary.value if value.tag == "loss"]
    assert logged == pytest.approx([epoch["loss"] for epoch in json.loads(Path("run/history.json").read_text())])


def test_fine_tuned_runs_remember_all_training_images(manifest):
    table = pd.read_parquet(manifest)
    subjects = sorted(table.user_id.unique())

    def write_manifest(name, train_subjects):
        rows = table[table.user_id.isin([*train_subjects, *subjects[-2:]])]
        rows.assign(split=np.where(rows.user_id.isin(train_subjects), "train", "test")).to_parquet(name)
        return name

    first = periprep.train(write_manifest("a.parquet", subjects[:3]), epochs=1, **OPTIONS)
    periprep.train(write_manifest("b.parquet", subjects[3:6]), weights="run", epochs=0, output="second")
    weights = [load_own_network(open_run(name)).head.projections for name in (first.folder, "second")]
    assert torch.equal(*weights)
    periprep.train("b.parquet", weights="second", epochs=1, output="third")
    table[table.user_id.isin(subjects[:2])].drop(columns="split").to_parquet("seen.parquet")
    for directory in ("run", "second"):
        Path(directory).rename(f"moved-{directory}")
    with pytest.raises(periprep.LeakError):
        periprep.evaluate("third", "seen.parquet")
    with pytest.raises(periprep.LeakError):
        periprep.train(manifest, weights="third", output="leaky")
    assert not Path("leaky").exists()


def test_parent_subjects_never_calibrate(run, dataset_directory):
    table = load_manifest(dataset_directory / "manifest.parquet")
    config = resolve_run_config(TrainingOptions(weights=str(run), seed=5), table, torch.device("cpu"))
    assert config.calibration_subjects == open_run(run).config.calibration_subjects
    assert 0 < open_run(run).read_history()[-1].validation_eer < 0.25


def test_zero_test_fraction_trains_on_everything(manifest):
    assert periprep.split("out", test_fraction=0, output="all.parquet").test_shares == [0]
    assert "no error rate was measured" in str(periprep.train("all.parquet", epochs=1, **OPTIONS))
    with pytest.raises(periprep.InputError, match="finished run"):
        periprep.train("all.parquet", epochs=1, **OPTIONS)


def test_arcface_adds_margin_to_target_angle():
    head = MarginHead(2, 2, 1, ArcFaceConfig(margin=0.5, scale=10))
    head.weight.data = torch.eye(2)[:, None]
    logits = head(torch.tensor([[math.cos(0.3), math.sin(0.3)]]), torch.tensor([0]))
    assert logits.flatten().tolist() == pytest.approx([10 * math.cos(0.8), 10 * math.sin(0.3)], abs=1e-4)


@pytest.mark.parametrize("mode", ["logit", "row", "off"])
def test_class_sample_has_opposite_class_and_keeps_oebs_exact(mode):
    head, criterion = MarginHead(8, 4, 1, CosFaceConfig(0.3, 16)), periprep.OEBSLoss(mode)
    sampler = ClassSampler(head, optimizer := torch.optim.AdamW(head.parameters(), weight_decay=0), class_count=1000)
    before, features = sampler.banks["weight"].clone(), torch.tensor([[1.0, 2, 3, 4]])
    with sampler.load_sample(torch.tensor([700]), torch.tensor([701]), np.random.default_rng(0)) as (
        classes,
        opposites,
    ):
        assert torch.equal(head.weight[torch.cat([classes, opposites])], before[700:702])
        criterion(head(features, classes), classes, opposites).backward()
        criterion.suppress_rows(head.parameters(), opposites)
        optimizer.step()
    is_changed = (sampler.banks["weight"] != before).flatten(1).any(dim=1)
    assert (is_changed[700], is_changed[701], is_changed.sum()) == (True, mode == "off", 7 + (mode == "off"))


def test_run_with_sampled_classes_resumes_to_identical_weights(manifest, monkeypatch):
    monkeypatch.setitem(RECIPES, "tuned", replace(RECIPES["tuned"], sampled_class_count=8))
    monkeypatch.setattr("periprep.training.training_set._MAX_UNSAMPLED_FACTOR", 1)
    options, train_epoch = OPTIONS | {"epochs": 2, "batch_size": 2}, loop.TrainingLoop._train_epoch
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            loop.TrainingLoop, "_train_epoch", lambda self, epoch, f: 1 / 0 if epoch else train_epoch(self, epoch, f)
        )
        periprep.train(manifest, **options)
    assert b"classes/weight.exp_avg" in Path("run/checkpoint.safetensors").read_bytes()
    resumed, whole = (periprep.train(manifest, **options | {"output": name}) for name in ("run", "whole"))
    assert resumed.metrics["model_id"] == whole.metrics["model_id"]


def test_joint_embedding_exports_with_optional_input(manifest, monkeypatch):
    monkeypatch.setitem(RECIPES, "tuned", replace(RECIPES["tuned"], min_large_set_subjects=2))
    expected = periprep.train(manifest, epochs=0, **OPTIONS).metrics
    model = periprep.export("run").model
    outputs = onnxruntime.InferenceSession(model).run(None, {"crops": np.zeros((3, 3, 112, 112), np.float32)})
    assert [len(output) for output in outputs] == [3, 0]
    metrics = periprep.evaluate(model, manifest).metrics
    assert "joint embedding" in metrics["protocol"]["sentence"]
    assert metrics["d_prime_fused"] == pytest.approx(expected["d_prime_fused"], abs=1e-3)


def test_recipe_follows_resolution_and_subject_count(dataset_directory):
    manifest = load_manifest(dataset_directory / "manifest.parquet")
    low_resolution = manifest.assign_columns(eye_distance=manifest.to_numpy("eye_distance") / 2)
    many_subjects = manifest.assign_columns(user_id=manifest.rows["source"])
    configs = [
        resolve_run_config(TrainingOptions(), t, torch.device("cpu")) for t in (manifest, low_resolution, many_subjects)
    ]
    assert [config.network.input_size for config in configs] == [96, 64, 96]
    assert [(c.has_joint_embedding, c.network.normalization.length_exponent) for c in configs] == [
        (False, 1),
        (False, 1),
        (True, 1.25),
    ]
