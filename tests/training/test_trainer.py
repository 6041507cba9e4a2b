"""Training: accuracy, determinism and input validation."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import periprep
from periprep.calibration.holdout import select_calibration_subjects
from periprep.formats.run_directory import open_run
from periprep.tables.loading import load_manifest
from periprep.training import loop, recipes
from periprep.training.augmentation import augment_batch
from periprep.training.training_set import build_training_set
from tests.support import kill_when, read_dataframe, read_rgb, snapshot_directory, write_file


def read_run_json(directory, name):
    return json.loads((directory / f"{name}.json").read_text())


def get_model_id(result):
    return result.metrics["model_id"]


def test_default_run_separates_unseen_subjects(run, dataset_directory):
    metrics, settings = read_run_json(run, "metrics"), read_run_json(run, "settings")
    assert metrics["eer_same_side"] < 0.1
    assert metrics["rank1"] > 0.97
    assert metrics["protocol"]["test_people_seen_in_training"] == 0
    assert (settings["recipe"], settings["oebs"], settings["crop"]["flip"]) == ("tuned", "logit", "v")
    held_out, manifest = settings["calibration_people"], load_manifest(dataset_directory / "manifest.parquet")
    assert 4 <= len(held_out) <= 10  # a tenth to a quarter of the 40
    assert read_run_json(run, "thresholds")["people"] == held_out
    trained = build_training_set(manifest, open_run(run).config).table
    assert trained.list_unique("split") == ["train"]
    assert len(trained.list_unique("user_id")) == 40 - len(held_out)
    assert not {*trained.list_unique("user_id")} & {*held_out}
    assert {path.suffix for path in run.iterdir() if path.is_file()} <= {
        "",
        ".json",
        ".safetensors",
        ".parquet",
        ".html",
    }


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_killed_run_resumes_to_identical_weights(recipe, small_manifest, tmp_path):
    flags = ["--recipe", recipe, "--epochs", 4, "--batch-size", 16, "--output", tmp_path / "killed"]
    flags += ["--backbone", "test_resnet", "--weights", "none"]
    kill_when((tmp_path / "killed" / "checkpoint.safetensors").exists, "train", small_manifest, *flags)
    options = {"recipe": recipe, "epochs": 4, "batch_size": 16, "backbone": "test_resnet", "weights": "none"}
    with pytest.raises(periprep.RunError, match="not finished"):
        periprep.evaluate(tmp_path / "killed")
    with pytest.raises(periprep.InputError, match="unfinished run with another seed"):
        periprep.train(small_manifest, output=tmp_path / "killed", seed=1, **options)
    resumed = periprep.train(small_manifest, output=tmp_path / "killed", **options)
    # With no memory for the cache, which must change nothing either.
    assert get_model_id(resumed) == get_model_id(
        periprep.train(small_manifest, output=tmp_path / "whole", cache_mb=0, **options)
    )
    before = snapshot_directory(tmp_path)
    with pytest.raises(periprep.InputError, match="finished run"):
        periprep.train(small_manifest, output=tmp_path / "whole", **options)
    assert snapshot_directory(tmp_path) == before


def test_training_flip_equals_crop_flip(small_manifest, tmp_path):
    periprep.crop(small_manifest.parent / "raw", tmp_path / "out", size=32, flip="h")
    periprep.split(tmp_path / "out", protocol="kumari2020", output=tmp_path / "h.parquet")
    stored, reflipped = (
        periprep.ManifestDataset(tmp_path / "h.parquet"),
        periprep.ManifestDataset(small_manifest, flip="h"),
    )
    assert all(torch.equal(stored[row][0], reflipped[row][0]) for row in range(len(stored)))
    first = read_dataframe(tmp_path / "h.parquet").query("split == 'train'").iloc[1]
    assert np.array_equal((stored[1][0] * 255).round().permute(1, 2, 0), read_rgb(tmp_path / first.crop))
    assert stored[1][1:] == (first.class_id, first.opposite_class_id)
    options = {"recipe": "paper", "epochs": 1, "backbone": "test_resnet", "weights": "none", "precision": "fp32"}
    runs = [
        periprep.train(path, flip="h", output=tmp_path / path.stem, **options)
        for path in (small_manifest, tmp_path / "h.parquet")
    ]
    assert get_model_id(runs[0]) == get_model_id(runs[1])


@pytest.mark.parametrize("recipe", recipes.RECIPES)
def test_augmentation_never_flips(recipe):
    ramp = torch.linspace(0.05, 0.3, 32)
    batch = (ramp[:, None] * ramp * 5).expand(300, 3, 32, 32)
    config = recipes.RECIPES[recipe].augmentation.replace_fields(mask_probability=0)
    changed = augment_batch(batch, torch.zeros(300, dtype=bool), config, torch.Generator().manual_seed(0))
    assert not torch.allclose(changed, batch)
    assert (changed[..., 16:, :].mean((1, 2, 3)) > changed[..., :16, :].mean((1, 2, 3))).all()
    assert (changed[..., 16:].mean((1, 2, 3)) > changed[..., :16].mean((1, 2, 3))).all()


def test_paper_recipe_stops_early(small_manifest, tmp_path, monkeypatch):
    monkeypatch.setitem(recipes.RECIPES, "paper", replace(recipes.RECIPES["paper"], early_stopping_epochs=1))
    monkeypatch.setattr(
        loop.TrainingLoop, "_compute_learning_rate", lambda *_: -0.001
    )  # so that every step makes it worse
    periprep.train(small_manifest, recipe="paper", weights="none", epochs=12, batch_size=16, output=tmp_path)
    losses = [epoch["validation_loss"] for epoch in read_run_json(tmp_path, "history")]
    assert len(losses) < 12
    assert np.argmin(losses) == len(losses) - 2


def test_training_on_grayscale_single_eye_images(dataset_directory, tmp_path):
    for eye in read_dataframe(dataset_directory / "out").query("user_id <= '012'").itertuples():
        rgb = read_rgb(dataset_directory / "out" / eye.crop)[:: -1 if eye.side == "L" else 1]
        write_file(tmp_path / "raw" / f"{eye.user_id}_{eye.source[8:10]}_{eye.side}.png", rgb[14:-14, :, 0])
    options = {"pattern": "{user}_{capture}_{side}.png", "eyes": True, "left_is": "viewer"}
    periprep.crop(tmp_path / "raw", tmp_path / "out", size=64, **options)
    periprep.split(tmp_path / "out", protocol="kumari2020", output=tmp_path / "m.parquet")
    result = periprep.train(tmp_path / "m.parquet", epochs=6, batch_size=32, output=tmp_path / "run")
    assert result.metrics["rank1"] > 0.9
    assert result.metrics["eer_fused"] < 0.15
    eye, verifier = tmp_path / "raw" / "000_qa_L.png", periprep.Verifier(result.folder)
    # Thresholds from three subjects are too wide to predict a match.
    genuine, impostor = (verifier.verify(eye, eye.with_stem(name), side="L") for name in ("000_ra_L", "001_qa_L"))
    assert genuine.score > impostor.score + 0.1
    assert not impostor.match
    with pytest.raises(periprep.InputError, match="single-eye images"):
        verifier.verify(eye, eye)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "resnet19"}, "--backbone must be"),
        ({"backbone": "hf-hub:timm/resnet18"}, "--backbone must be"),
        ({"backbone": "seresnet101"}, "--weights none"),  # timm has none for it
        ({"weights": "absent.safetensors"}, "does not exist"),
        ({"weights": __file__}, "Cannot load --weights"),
        ({"device": "cuda:99"}, "not available"),
        ({"epochs": -1}, "non-negative"),
        ({"oebs": "both"}, "logit, row, off"),
        ({"pairs": "cross-session"}, "two sessions"),
    ],
)
def test_invalid_options_are_rejected_before_writing(options, message, small_manifest, tmp_path):
    with pytest.raises(periprep.InputError, match=message):
        periprep.train(small_manifest, output=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_changed_missing_and_leaked_crops_are_rejected(small_manifest, tmp_path):
    manifest = shutil.copytree(small_manifest.parent, tmp_path / "copy") / small_manifest.name

    def assert_rejected(path, message):
        with pytest.raises(periprep.PeriprepError, match=message):
            periprep.train(path, output=tmp_path / "run")

    assert_rejected(manifest.parent / "out", "no split column")
    table = read_dataframe(manifest)
    table.loc[0, "split"] = {"train": "test", "test": "train"}[table.split[0]]
    table.to_parquet(leaking_manifest := manifest.with_name("leaky.parquet"))
    assert_rejected(leaking_manifest, "capture or duplicate in train")
    assert "LEAK" in str(periprep.inspect(leaking_manifest))
    periprep.crop(manifest.parent / "raw", manifest.parent / "out", size=32, roi="tight", overwrite=True)
    assert_rejected(manifest, "has changed")
    shutil.rmtree(manifest.parent / "out")
    assert_rejected(manifest, "is missing")


@pytest.mark.parametrize(
    ("inject_fault", "message"),
    [(lambda batch: batch * torch.nan, "finite in epoch 2"), (lambda _: torch.empty(2**50), "Out of memory")],
)
def test_training_error_preserves_last_checkpoint(inject_fault, message, small_manifest, tmp_path, monkeypatch):
    checkpoint, options = tmp_path / "checkpoint.safetensors", {"epochs": 2, "output": tmp_path}
    with monkeypatch.context() as patch, pytest.raises(periprep.TrainingError, match=message):
        patch.setattr(loop, "augment_batch", lambda batch, *_: inject_fault(batch) if checkpoint.exists() else batch)
        periprep.train(small_manifest, **options)
    periprep.train(small_manifest, **options)
    assert np.isfinite([epoch["loss"] for epoch in read_run_json(tmp_path, "history")]).tolist() == [True, True]


def test_torchrun_creates_single_run(small_manifest, tmp_path):
    launch = ["torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    train = ["periprep", "train", small_manifest, "--epochs", "2", "--oebs", "row"]
    process = subprocess.run(
        [sys.executable, "-m", *launch, "-m", *train], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert process.stdout.count("The run is") == 1
    [directory] = (tmp_path / "runs").iterdir()
    assert len(read_run_json(directory, "history")) == 2


@pytest.mark.parametrize(("image_count", "held_out"), [(15, 6), (3, 10), (1, 0)])
def test_calibration_subject_count_depends_on_image_count(image_count, held_out, dataset_directory):
    table = load_manifest(dataset_directory / "manifest.parquet")
    rank_in_group = read_dataframe(dataset_directory / "manifest.parquet").groupby("class_id").cumcount().to_numpy()
    assert len(select_calibration_subjects(table.take(rank_in_group < image_count), 0.1, seed=0)) == held_out
