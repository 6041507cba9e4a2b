"""Saving and restoring the training state between epochs."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import nn

from periprep.errors import RunError
from periprep.formats.run_directory import EpochRecord
from periprep.formats.tensor_files import Checkpoint, StateDict, read_checkpoint, write_checkpoint


@dataclass
class TrainingState:
    model: nn.Module
    optimizer: torch.optim.Optimizer
    history: list[EpochRecord] = field(default_factory=list)
    best_model: StateDict = field(default_factory=dict)
    class_banks: StateDict = field(default_factory=dict)

    def save_checkpoint(self, path: Path) -> None:
        optimizer_state = self.optimizer.state_dict()["state"]
        write_checkpoint(
            path, Checkpoint(self.model.state_dict(), self.best_model, optimizer_state, self.history, self.class_banks)
        )

    def load_checkpoint(self, path: Path) -> None:
        try:
            checkpoint = read_checkpoint(path)
            self.model.load_state_dict(checkpoint.model)
            for name, bank in self.class_banks.items():
                bank.copy_(checkpoint.class_banks.pop(name))
        except SafetensorError, KeyError, TypeError, ValueError, RuntimeError:
            raise RunError(f"{path} is corrupt. Delete it to restart this run from the first epoch.") from None
        self.history, self.best_model = checkpoint.history, checkpoint.best_model
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        # The fused optimizer pairs elements by memory offset, so each moment needs its parameter's memory format.
        state = {
            index: {
                name: torch.empty_like(parameters[index]).copy_(tensor) if tensor.ndim else tensor
                for name, tensor in moments.items()
            }
            for index, moments in checkpoint.optimizer_state.items()
        }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
