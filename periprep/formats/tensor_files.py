"""The safetensors files of a run: final weights and checkpoints."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save, save_file
from torch import Tensor

from periprep.atomic_io import replace_atomically, write_atomically
from periprep.errors import InputError
from periprep.formats.run_directory import WEIGHTS_FILENAME, EpochRecord, Run

type StateDict = dict[str, Tensor]

# State-dict prefixes of EmbeddingNetwork, and their stored spelling. The first match applies.
_WEIGHT_PREFIXES = [
    ("head.input_norm.", "head.before."),
    ("head.output_norm.", "head.after."),
    ("head.projections", "head.projections"),
    ("normalizer.impostor_variance_weights", "normaliser.crowding"),
    *((f"normalizer.{name}", f"normaliser.{name}") for name in ("center", "whitening", "cohort", "projection")),
    *((name, name) for name in ("backbone.", "mean", "std", "adapter.")),
]
# The same for ClassificationModel.
_CHECKPOINT_PREFIXES = [
    *((f"network.{name}", f"embedder.{stored}") for name, stored in _WEIGHT_PREFIXES),
    ("classifier.", "classifier."),
]


@dataclass(frozen=True)
class Checkpoint:
    model: StateDict
    best_model: StateDict  # at the lowest validation loss; empty without validation
    optimizer_state: dict[int, StateDict]  # by parameter index
    history: list[EpochRecord]
    class_banks: StateDict  # empty unless classes are sampled


def write_weights(directory: Path, state: StateDict) -> str:
    """Return the model ID."""
    content = save(_move_to_cpu(_rename_keys(state, _WEIGHT_PREFIXES)))
    write_atomically(directory / WEIGHTS_FILENAME, content)
    return hashlib.sha256(content).hexdigest()


def read_weights(run: Run) -> StateDict:
    return _rename_keys(load(run.read_weights()), _WEIGHT_PREFIXES, reverse=True)


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    groups = {
        "model": _rename_keys(checkpoint.model, _CHECKPOINT_PREFIXES),
        "best": _rename_keys(checkpoint.best_model, _CHECKPOINT_PREFIXES),
        "classes": checkpoint.class_banks,
        **{str(index): state for index, state in checkpoint.optimizer_state.items()},
    }
    tensors = {f"{group}/{key}": tensor for group, state in groups.items() for key, tensor in state.items()}
    with replace_atomically(path) as temporary_path:  # serializing in memory would double the largest tensors
        try:
            save_file(
                _move_to_cpu(tensors), temporary_path, {"history": msgspec.json.encode(checkpoint.history).decode()}
            )
        except SafetensorError as error:
            raise InputError(f"Cannot write {path}: {error}.") from None


def read_checkpoint(path: Path) -> Checkpoint:
    groups: dict[str, StateDict] = {"best": {}, "classes": {}}
    with safe_open(path, "pt") as file:
        history = msgspec.json.decode(file.metadata()["history"], type=list[EpochRecord])
        for stored_key in file.keys():  # noqa: SIM118 - not a dict
            group, key = stored_key.split("/")
            tensor = file.get_tensor(stored_key)
            groups.setdefault(group, {})[key] = tensor if group == "classes" else tensor.clone()
    model, best_model = (
        _rename_keys(groups.pop(name), _CHECKPOINT_PREFIXES, reverse=True) for name in ("model", "best")
    )
    banks = groups.pop("classes")
    return Checkpoint(model, best_model, {int(index): state for index, state in groups.items()}, history, banks)


def _rename_keys(state: StateDict, prefixes: list[tuple[str, str]], *, reverse: bool = False) -> StateDict:
    """Raise KeyError for an unlisted key, so that a renamed attribute cannot change the format."""

    def rename_key(key: str) -> str:
        for old, new in (pair[::-1] if reverse else pair for pair in prefixes):
            if key.startswith(old):
                return new + key.removeprefix(old)
        raise KeyError(key)

    return {rename_key(key): tensor for key, tensor in state.items()}


def _move_to_cpu(tensors: StateDict) -> StateDict:
    return {key: tensor.cpu().contiguous() for key, tensor in tensors.items()}
