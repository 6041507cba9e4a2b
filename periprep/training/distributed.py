"""Data-parallel training under torchrun."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from periprep import progress


@dataclass(frozen=True)
class DistributedContext:
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Only the main process writes files and messages."""
        return self.rank == 0

    def wrap_ddp(self, model: nn.Module) -> nn.Module:
        # A truncated backbone can retain unused layers.
        return DistributedDataParallel(model, find_unused_parameters=True)

    def shard_batch(self, batch: Tensor) -> Tensor:
        return batch[self.rank :: self.world_size]

    def reduce_mean(self, value: Tensor) -> float:
        if self.world_size > 1:
            distributed.all_reduce(value := value.clone())
        return float(value) / self.world_size

    def broadcast[Value](self, value: Value) -> Value:
        """Return the main process's `value`."""
        objects = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(objects)
        return objects[0]


def get_world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


@contextmanager
def init_distributed(device: torch.device) -> Iterator[DistributedContext]:
    if get_world_size() == 1:
        yield DistributedContext()
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        context = DistributedContext(distributed.get_rank(), distributed.get_world_size())
        with progress.verbose(context.is_main_process and progress.is_verbose()):
            yield context
    finally:
        distributed.destroy_process_group()
