"""Selection of the device and precision, and transfers to the device."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from periprep.enums import Precision
from periprep.errors import InputError

_ONEDNN_CHANNEL_BLOCK = 16


def select_device(name: str) -> torch.device:
    availability = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    available_types = [device_type for device_type, is_available in availability.items() if is_available]
    device_type, _, index = name.lower().partition(":")
    device_type = available_types[0] if device_type == "auto" else device_type
    index = index or os.environ.get("LOCAL_RANK", "0")
    is_valid_index = index.isdigit() and (device_type != "cuda" or int(index) < torch.cuda.device_count())
    if not (device_type in available_types and is_valid_index):
        raise InputError(f"--device {name} is not available. Use one of: auto, {', '.join(available_types)}.")
    return torch.device(device_type, int(index)) if device_type == "cuda" else torch.device(device_type)


def select_precision(requested: Precision, device: torch.device) -> Precision:
    """`auto` selects bf16 only with hardware support, because emulation is slower than float32."""
    if requested is not Precision.AUTO:
        return requested
    if device.type == "cuda":
        with torch.cuda.device(device):
            has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bf16 = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return Precision.BF16 if has_bf16 else Precision.FP32


def copy_to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """The copy to a GPU is asynchronous."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def move_to_device[Module: torch.nn.Module](module: Module, device: torch.device) -> Module:
    memory_format = select_memory_format(module, device)
    moved: Module = module.to(device=device, memory_format=memory_format)  # type: ignore[call-overload]
    return moved


def select_memory_format(module: torch.nn.Module, device: torch.device) -> torch.memory_format:
    """Channels-last is faster. But with it, oneDNN's backward pass of a strided 1×1 convolution overruns a buffer
    if the input channels do not fill a block: https://github.com/uxlfoundation/oneDNN/issues/6035.
    """
    is_affected = device.type == "cpu" and any(
        isinstance(layer, torch.nn.Conv2d)
        and layer.kernel_size == (1, 1)
        and layer.stride != (1, 1)
        and layer.in_channels // layer.groups % _ONEDNN_CHANNEL_BLOCK
        for layer in module.modules()
    )
    return torch.contiguous_format if is_affected else torch.channels_last


@contextmanager
def enforce_ieee_float32(device: torch.device) -> Iterator[None]:
    """cuDNN's default, TF32, has three significant decimals, and a threshold must hold on every device."""
    backends: Any = torch.backends
    operations = (
        (backends.cudnn.conv, backends.cuda.matmul)
        if device.type == "cuda"
        else (backends.mkldnn.conv, backends.mkldnn.matmul)
    )
    if not (reduced := [operation for operation in operations if operation.fp32_precision not in ("none", "ieee")]):
        yield
        return
    # The public getters resolve inheritance, so restoring their values would pin the inherited settings.
    state = backends._get_fp32_precision_state()
    try:
        for operation in reduced:
            operation.fp32_precision = "ieee"
        yield
    finally:
        backends._set_fp32_precision_state(state)
