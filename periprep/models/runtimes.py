"""A run's network as a function from crops to embeddings, on PyTorch or on ONNX Runtime."""

import os
import shutil
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from periprep.errors import InputError, build_missing_extra_error
from periprep.formats.export_files import (
    ONNX_INPUT_NAME,
    ONNX_MODEL_FILENAME,
    ONNX_PAIRS_INPUT,
    ONNX_SIDES_INPUT,
    read_exported_model,
)
from periprep.formats.run_directory import Run
from periprep.types import Indices, Mask, Pixels, Vectors

type EmbeddingFunction = Callable[[Pixels], Vectors]
# From crops, their sides, and the indices of L and R in each pair, to the crops' and the pairs' embeddings.
type Runtime = Callable[[Pixels, Mask, Indices], tuple[Vectors, Vectors]]
_IMPORT_PID = os.getpid()


def load_runtime(run: Run, device: str) -> Runtime:
    """On the CPU, prefer the run's export, which avoids importing PyTorch."""
    has_torch = _has_torch_network(run)
    is_cpu = device.lower() == "cpu" or (device.lower() == "auto" and not (has_torch and shutil.which("nvidia-smi")))
    if is_cpu and find_spec("onnxruntime") and (model := read_exported_model(run)):
        return load_onnx_runtime(model)
    if has_torch:
        return load_torch_runtime(run, device)
    if not is_cpu:
        raise InputError(f"--device {device} requires PyTorch and the original run. Use --device cpu.")
    if not run.config.is_standalone:
        remedy = (
            f"Run 'periprep export {run.directory}' in a full install, or run pip install . in periprep's directory"
        )
        raise InputError(f"{run.directory} has no export, so it requires torch. {remedy}.", "missing_dependency")
    if not find_spec("onnxruntime"):
        raise build_missing_extra_error("An exported run", "onnx")
    raise run.build_corruption_error(f"{ONNX_MODEL_FILENAME} is missing or does not match its checksum")


def load_reference_runtime(run: Run, device: str) -> Runtime:
    """Prefer PyTorch, which reproduces the metrics of `train` exactly."""
    return (load_torch_runtime if _has_torch_network(run) else load_runtime)(run, device)


def _has_torch_network(run: Run) -> bool:
    return not run.config.is_standalone and find_spec("torch") is not None


def load_torch_runtime(run: Run, device: str) -> Runtime:
    from periprep.models.devices import select_device
    from periprep.models.run_networks import get_runtime, load_network

    _limit_threads_after_fork()
    runtime = get_runtime(load_network(run, select_device(device)))

    def embed_eyes(crops: Pixels, is_right: Mask, pairs: Indices) -> tuple[Vectors, Vectors]:
        _limit_threads_after_fork()
        return runtime(crops, is_right, pairs)

    return embed_eyes


def wrap_function(function: EmbeddingFunction) -> Runtime:
    """For a model whose joint embeddings are empty."""
    return lambda crops, _, pairs: (function(crops), np.zeros((len(pairs), 0), np.float32))


def _limit_threads_after_fork() -> None:
    """OpenMP's thread pool does not survive a fork, and waiting for it would deadlock."""
    import torch

    if os.getpid() != _IMPORT_PID:
        torch.set_num_threads(1)


def open_onnx_session(model: bytes | str) -> Callable[[], Any]:
    """Return a function that gives this process's session. `model` is a file's content or its path."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # cropping needs the cores
    options.intra_op_num_threads = os.process_cpu_count() or 1  # the default ignores the CPU affinity mask

    @cache
    def get_session(pid: int) -> Any:
        """Keyed by process, because a session's threads do not survive a fork."""
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    get_session(os.getpid())
    return lambda: get_session(os.getpid())


def load_onnx_runtime(model: bytes | str) -> Runtime:
    get_session = open_onnx_session(model)

    session = get_session()
    names = [value.name for value in (*session.get_inputs(), *session.get_overridable_initializers())]

    def embed_eyes(crops: Pixels, is_right: Mask, pairs: Indices) -> tuple[Vectors, Vectors]:
        images = crops.transpose(0, 3, 1, 2) / np.float32(255)
        inputs = {ONNX_INPUT_NAME: images, ONNX_SIDES_INPUT: is_right, ONNX_PAIRS_INPUT: pairs}
        embeddings, *joint = get_session().run(None, {name: inputs[name] for name in names})
        return embeddings, joint[0] if joint else np.zeros((len(pairs), 0), np.float32)

    return embed_eyes
