"""CUDA graph capture. For a small network, kernel launch overhead exceeds the GPU's compute time."""

import gc
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from periprep.training.classifiers import ClassificationModel


def capture_cuda_graphs(model: ClassificationModel, batch_size: int) -> nn.Module:
    """Make `model` replay graphs in training mode, if possible. Its device must be the current one."""
    device, size = model.network.device, model.network.input_size
    if device.type != "cuda":
        return model
    sample = torch.rand(batch_size, 3, size, size, device=device), torch.zeros(batch_size, device=device).long()
    initial_state = {name: tensor.clone() for name, tensor in model.train().state_dict().items()}
    if _is_capturable(model, sample):
        gc.collect()  # graphs of an earlier run must not be freed during capture
        torch.cuda.make_graphed_callables(model, sample, allow_unused_input=True)
    model.load_state_dict(initial_state)  # the warm-up passes updated the BatchNorm statistics
    return model


@contextmanager
def suppress_stream_warning() -> Iterator[None]:
    """PyTorch captures on a side stream, then warns about cross-stream gradients that it synchronizes itself."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The AccumulateGrad node's stream")
        yield


def _is_capturable(model: ClassificationModel, sample: tuple[Tensor, Tensor]) -> bool:
    """A pass that synchronizes with the host cannot be captured."""
    original_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        torch.cuda.set_sync_debug_mode("error")
        try:
            model(*sample).sum().backward()
        except RuntimeError:
            return False
        finally:
            torch.cuda.set_sync_debug_mode(original_mode)
            model.zero_grad()
    return True
