"""LiteRT inference with one interpreter per thread."""

import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import flatbuffers
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from periprep.errors import InputError
from periprep.types import Matrix, Pixels, Vectors

_MODEL_DIRECTORY = Path(__file__).parent / "models"
_SUBGRAPHS_FIELD = _OUTPUTS_FIELD = 8  # vtable offsets in the TFLite schema
_HALF_PIXEL, _NEGATIVE_HALF_PIXEL = (np.array([[1, 0, step], [0, 1, step], [0, 0, 1]]) for step in (0.5, -0.5))
_stderr_lock = threading.Lock()


class LiteRTModel(threading.local):
    def __init__(self, name: str, input_min: float, hidden_tensors: tuple[int, ...] = ()) -> None:
        """The model takes RGB in the range from `input_min` to 1. The input shape must not change between calls.

        `hidden_tensors` holds the indices of intermediate tensors, which are returned after the model's outputs.
        """
        self._path = _MODEL_DIRECTORY / f"{name}.tflite"
        self._input_min, self._hidden_tensors = input_min, hidden_tensors
        self._interpreter: Interpreter | None = None

    def __call__(self, rgb: Pixels) -> list[Vectors]:
        interpreter = self._interpreter or self._load_interpreter(rgb.shape)
        scale = (1 - self._input_min) / 255
        cv2.addWeighted(rgb, scale, rgb, 0, self._input_min, dst=self._get_input_buffer()[0], dtype=cv2.CV_32F)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in self._output_indices]

    def _load_interpreter(self, shape: tuple[int, ...]) -> Interpreter:
        if not self._path.exists():
            raise InputError(f"{self._path} is missing. Install periprep with pip, whose build step adds the models.")
        content = _append_outputs(self._path.read_bytes(), self._hidden_tensors)
        with _suppress_native_stderr():
            interpreter = Interpreter(model_content=content, num_threads=1)
            input_index = interpreter.get_input_details()[0]["index"]
            interpreter.resize_tensor_input(input_index, [1, *shape])
            interpreter.allocate_tensors()
        self._get_input_buffer = interpreter.tensor(input_index)
        self._output_indices = [output["index"] for output in interpreter.get_output_details()]
        self._interpreter = interpreter
        return interpreter


def shift_to_model_grid(roi_to_image: Matrix) -> Matrix:
    """MediaPipe samples pixel corners, not centers. The same offset gives the same landmarks."""
    return np.asarray(_HALF_PIXEL @ roi_to_image @ _NEGATIVE_HALF_PIXEL)


def _append_outputs(content: bytes, tensor_indices: tuple[int, ...]) -> bytes:
    """XNNPACK computes only the graph's outputs into readable tensors, so this extends that list in the flatbuffer."""
    model = flatbuffers.table.Table(content, struct.unpack_from("<I", content)[0])
    graph = flatbuffers.table.Table(content, model.Indirect(model.Vector(model.Offset(_SUBGRAPHS_FIELD))))
    field = graph.Offset(_OUTPUTS_FIELD)
    outputs = (*struct.unpack_from(f"<{graph.VectorLen(field)}i", content, graph.Vector(field)), *tensor_indices)
    patched = bytearray(content + bytes(-len(content) % 4))
    struct.pack_into("<I", patched, graph.Pos + field, len(patched) - graph.Pos - field)
    return bytes(patched) + struct.pack(f"<I{len(outputs)}i", len(outputs), *outputs)


@contextmanager
def _suppress_native_stderr() -> Iterator[None]:
    """LiteRT logs the XNNPACK delegate from native code, and has no option to disable that."""
    with _stderr_lock, Path(os.devnull).open("wb") as null_file:
        original_descriptor = os.dup(2)
        os.dup2(null_file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original_descriptor, 2)
            os.close(original_descriptor)
