"""Partial FC: each step trains the classifier rows of a sample of the classes."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from periprep.formats.tensor_files import StateDict
from periprep.models.devices import copy_to_device

_MOMENTS = ("exp_avg", "exp_avg_sq")


class ClassSampler:
    """`classifier` has one row for each sampled class. All classes' rows and Adam moments are in `banks`."""

    def __init__(self, classifier: nn.Module, optimizer: torch.optim.Optimizer, class_count: int) -> None:
        self._parameters, self._optimizer = dict(classifier.named_parameters()), optimizer
        self._class_count, self._sample_size = class_count, len(self._parameters["weight"])
        self.banks: StateDict = {}
        for name, parameter in self._parameters.items():
            # The classifier's own initial values give the scale. The seed is fixed, so that all processes agree.
            bank = torch.empty(class_count, *parameter.shape[1:])
            bank.normal_(std=float(parameter.detach().cpu().std()), generator=torch.Generator().manual_seed(0))
            self.banks[name] = bank.to(parameter.device)
            self.banks |= {f"{name}.{moment}": torch.zeros_like(self.banks[name]) for moment in _MOMENTS}

    @contextmanager
    def load_sample(self, classes: Tensor, opposites: Tensor, rng: np.random.Generator) -> Iterator[list[Tensor]]:
        """Yield both labels as rows of the classifier. The sample has every opposite class, so OEBS is exact."""
        required = np.unique(torch.cat([classes, opposites[opposites >= 0]]).numpy())
        others = rng.choice(self._class_count, self._sample_size, replace=False)
        others = others[~np.isin(others, required)][: self._sample_size - len(required)]
        sample = torch.from_numpy(np.sort(np.concatenate([required, others])))
        rows = copy_to_device(sample, self.banks["weight"].device)
        for name, tensor in self._iter_tensors():
            torch.index_select(self.banks[name], 0, rows, out=tensor)
        yield [torch.where(labels >= 0, torch.searchsorted(sample, labels), -1) for labels in (classes, opposites)]
        for name, tensor in self._iter_tensors():
            self.banks[name].index_copy_(0, rows, tensor)

    def _iter_tensors(self) -> Iterator[tuple[str, Tensor]]:
        """The moments do not exist before the first step."""
        for name, parameter in self._parameters.items():
            state = self._optimizer.state.get(parameter, {})
            yield name, parameter.detach()
            yield from ((f"{name}.{moment}", state[moment]) for moment in _MOMENTS if moment in state)
