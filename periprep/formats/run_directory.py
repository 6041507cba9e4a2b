"""A run directory. It holds only JSON, Parquet, safetensors and ONNX, so opening one executes no code."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

import periprep
from periprep.errors import InputError, RunError
from periprep.formats.crop_table import CropTable, read_crop_table
from periprep.formats.documents import Record, read_json, write_json
from periprep.formats.migrations import RUN_CONFIG
from periprep.formats.run_config import RunConfig
from periprep.types import StrPath

CONFIG_FILENAME, WEIGHTS_FILENAME, HISTORY_FILENAME = "settings.json", "model.safetensors", "history.json"
MANIFEST_FILENAME, CHECKPOINT_FILENAME, LOCK_FILENAME = "manifest.parquet", "checkpoint.safetensors", ".lock"
FACE_MODEL_FILENAME = "face_model.onnx"
_HEADER_KEYS = ("periprep", "model_id", "settings_sha256")


class EpochRecord(Record, frozen=True, omit_defaults=True):
    epoch: int
    loss: float
    images_per_second: float
    validation_loss: float | None = None
    validation_eer: float | None = None


@dataclass(frozen=True)
class Run:
    directory: Path
    config: RunConfig
    model_id: str | None  # the SHA-256 of the weights file; None until training finishes

    def write_config(self) -> None:
        header, config = {"periprep": periprep.__version__, "model_id": self.model_id}, self.config.to_document()
        document = RUN_CONFIG.add_version(header | config | {"settings_sha256": compute_checksum(config)})
        write_json(self.directory / CONFIG_FILENAME, document)

    def read_weights(self) -> bytes:
        if self.config.is_standalone:
            raise RunError(f"{self.directory} is an export, which has no {WEIGHTS_FILENAME}. Pass the original run.")
        try:
            content = (self.directory / WEIGHTS_FILENAME).read_bytes()
        except OSError as error:
            raise self.build_corruption_error(f"{WEIGHTS_FILENAME}: {error.strerror}") from None
        if hashlib.sha256(content).hexdigest() != self.model_id:
            raise self.build_corruption_error(f"{WEIGHTS_FILENAME} does not match its checksum")
        return content

    def read_manifest(self) -> CropTable:
        return self._read_table(self.directory / MANIFEST_FILENAME)

    def get_ancestor_path(self, index: int) -> Path:
        return self.directory / f"ancestor-{index + 1}.parquet"

    def read_ancestor_manifests(self) -> list[CropTable]:
        return [self._read_table(self.get_ancestor_path(index)) for index in range(self.config.ancestor_count)]

    def _read_table(self, path: Path) -> CropTable:
        try:
            return read_crop_table(path)
        except InputError:
            raise self.build_corruption_error(f"cannot read {path.name}") from None

    def write_history(self, history: list[EpochRecord]) -> None:
        write_json(self.directory / HISTORY_FILENAME, msgspec.to_builtins(history))

    def read_history(self) -> list[EpochRecord]:
        try:
            history = msgspec.convert(self.read_json(HISTORY_FILENAME), list[EpochRecord])
        except msgspec.ValidationError as error:
            raise self.build_corruption_error(f"{HISTORY_FILENAME}: {error}") from None
        if self.config.epochs and not history:
            raise self.build_corruption_error(f"{HISTORY_FILENAME} lists no epoch")
        return history

    def read_json(self, filename: str) -> Any:
        try:
            return read_json(self.directory / filename)
        except OSError as error:
            raise self.build_corruption_error(f"{filename}: {error.strerror}") from None
        except ValueError:
            raise self.build_corruption_error(f"{filename} is empty or is not valid JSON") from None

    def build_corruption_error(self, cause: str) -> RunError:
        return _build_corruption_error(self.directory, cause)


def open_run(location: StrPath, *, require_finished: bool = True) -> Run:
    directory = Path(location)
    if not (directory / CONFIG_FILENAME).is_file():
        raise RunError(f"{directory} is not a run: it has no {CONFIG_FILENAME}. Pass the output of 'periprep train'.")
    try:
        stored = read_json(directory / CONFIG_FILENAME)
        _, model_id, checksum = (stored.pop(key) for key in _HEADER_KEYS)
        config = RUN_CONFIG.migrate(stored, directory)
        del stored["format_version"]
        if checksum != compute_checksum(stored):
            raise _build_corruption_error(directory, f"{CONFIG_FILENAME} was modified after training")
        run = Run(directory, msgspec.convert(config, RunConfig), model_id)
    except ValueError, KeyError, TypeError, AttributeError, InputError:
        raise _build_corruption_error(directory, f"cannot read {CONFIG_FILENAME}") from None
    if require_finished and run.model_id is None:
        raise RunError(f"{directory} has not finished training. Repeat the train command to resume it.")
    return run


def read_run_config(location: Path) -> RunConfig:
    """`location` is a run or a copy of its settings, which a user may have edited."""
    path = location / CONFIG_FILENAME if location.is_dir() else location
    try:
        document = {key: value for key, value in read_json(path).items() if key not in _HEADER_KEYS}
        config = msgspec.convert(RUN_CONFIG.migrate(document, path), RunConfig)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"--config {path} is not a run's {CONFIG_FILENAME}: {error}") from None
    if config.is_standalone:
        raise InputError(f"--config {path} is of an export, which lacks the subjects' IDs. Pass the original run.")
    return config


def find_run(directory: Path) -> Run | None:
    return open_run(directory, require_finished=False) if (directory / CONFIG_FILENAME).exists() else None


def compute_checksum(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def _build_corruption_error(directory: Path, cause: str) -> RunError:
    return RunError(f"The run in {directory} is corrupt or incomplete ({cause}). Restore a backup, or train again.")
