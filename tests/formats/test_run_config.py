"""A run's behavior is determined by its stored configuration, not by the current recipes."""

import json
from dataclasses import replace

import pytest

import periprep
from periprep.formats.run_config import NormalizationConfig, TruncationConfig
from periprep.formats.run_directory import open_run
from periprep.training.recipes import RECIPES


def test_editing_a_recipe_does_not_change_saved_runs(run, image_path, muct, monkeypatch):
    pair = image_path, muct / "000" / "i000qa-fn.jpg"
    expected = periprep.verify(run, *pair).score
    changes = {"truncation": TruncationConfig(32, 512), "normalization": NormalizationConfig(8, 0, 1, 100)}
    monkeypatch.setitem(RECIPES, "tuned", replace(RECIPES["tuned"], **changes))
    assert periprep.verify(run, *pair).score == expected


def test_settings_file_has_stable_keys(run):
    settings = json.loads((run / "settings.json").read_text())
    assert settings["loss"] == {"type": "cosface", "margin": 0.3, "scale": 16}
    assert settings["network"]["truncation"] == {"min_stride": 8, "min_channels": 96}
    assert settings["network"]["head"] == {"grid": 4, "part_size": 64}
    assert settings["network"]["normalization"]["cohort_inverse_temperature"] == 4
    assert settings["augmentation"]["rotation_degrees"] == 5
    assert list(settings["fusion"]) == [
        "facing_power",
        "stand_in_yaw",
        "outward_degrees",
        "least_facing",
        "joint_weight",
    ]
    assert (settings["format_version"], settings["pairs"]) == (2, None)


@pytest.mark.parametrize(("recipe", "weight_decay", "rotation"), [("tuned", 0.05, 5), ("paper", 0.01, 10)])
def test_version_1_migration_adds_released_constants(recipe, weight_decay, rotation, data):
    config = open_run(data / "format-v1" / "runs" / recipe).config
    assert (config.weight_decay, config.augmentation.rotation_degrees) == (weight_decay, rotation)
    assert (config.network.head is None) == (config.network.truncation is None) == (recipe == "paper")
