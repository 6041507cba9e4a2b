"""Format versions, and upgrades of older documents. Upgrades happen in memory; stored files are not rewritten."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from periprep.errors import InputError, PeriprepError, RunError

type Document = dict[str, Any]


@dataclass(frozen=True)
class Format:
    """`migrations[n]` upgrades a document from version n + 1 to version n + 2."""

    error_type: type[PeriprepError]
    migrations: list[Callable[[Document], Document]] = field(default_factory=list)

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def add_version(self, document: Document) -> Document:
        return {"format_version": self.version, **document}

    def migrate(self, document: Document, path: Path) -> Document:
        """Return the document in the current format, without its version key. No key means version 1."""
        document = dict(document)
        if (version := document.pop("format_version", 1)) > self.version:
            raise self.error_type(f"{path} has the newer format version {version}. Upgrade periprep.")
        for migration in self.migrations[version - 1 :]:
            document = migration(document)
        return document


# The constants that release 0.1.0 applied without storing them. They must never follow the current recipes.
_V1_RECIPES: dict[str, Document] = {
    "paper": {
        "loss": {"type": "softmax"},
        "augmentation": {"rotation_degrees": 10, "translation": 0.05, "zoom": 0.1, "brightness": 0.2, "contrast": 0.2},
        "weight_decay": 0.01,
        "validation_fraction": 0.1,
        "early_stopping_epochs": 3,
    },
    "tuned": {
        "loss": {"type": "cosface", "margin": 0.3, "scale": 16},
        "augmentation": {"rotation_degrees": 5, "translation": 0.035, "zoom": 0.06, "yaw_warp": 0.1, "pitch_warp": 0.05}
        | {"brightness": 0.35, "contrast": 0.35, "channel_gain": 0.12, "saturation": 0.5}
        | {"illumination_gain": 0.4, "sharpness": 0.8},
        "weight_decay": 0.05,
        "validation_fraction": 0,
        "early_stopping_epochs": 0,
    },
}


def get_v1_schedule(recipe: str, steps_per_epoch: int) -> dict[str, float]:
    """The values that release 0.1.0 used for omitted options."""
    if recipe == "paper":
        return {"epochs": 12, "batch_size": 64, "learning_rate": 1e-3}
    return {"epochs": max(16, min(200 // max(steps_per_epoch, 1), 60)), "batch_size": 64, "learning_rate": 8e-3}


def _migrate_run_config_v1(config: Document) -> Document:
    network = dict(config["network"])
    head = {key: network.pop(key) for key in ("grid", "part_size")}
    if head["grid"]:
        network["truncation"] = {"min_stride": 8, "min_channels": 96}
        network["head"] = head
        network["normalization"] = {"max_dim": 512, "shrinkage": 2, "max_cohort_size": 1000}
        network["normalization"] |= {"cohort_inverse_temperature": 4}
    return config | _V1_RECIPES[config["recipe"]] | {"network": network, "warmup_fraction": 0.1, "pairs": None}


CROP_DIRECTORY = Format(InputError)
CROP_TABLE = Format(InputError)
EMBEDDING_TABLE = Format(InputError, [dict])  # version 2 adds columns, which are read as null from version 1
RUN_CONFIG = Format(RunError, [_migrate_run_config_v1])
THRESHOLD_FILE = Format(RunError, [lambda document: document | {"conditions": None, "sha256": None}])
EXPORT_METADATA = Format(RunError)
EVALUATION_RESULTS = Format(InputError)
