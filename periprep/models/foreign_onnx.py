"""An ONNX network from elsewhere, as a function from RGB images to vectors."""

import re
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from periprep.enums import ChannelOrder, InputConvention
from periprep.errors import InputError, build_missing_extra_error
from periprep.formats.model_input import CONVENTIONS, ModelInput, parse_model_input, read_model_document
from periprep.models.input_scaling import scale_images
from periprep.models.runtimes import open_onnx_session
from periprep.types import Pixels, Vectors

_NAME_PATTERNS = {
    InputConvention.ARCFACE: "arcface|insightface|w600k|glint",
    InputConvention.SFACE: "(?<![a-z])sface",
    InputConvention.DLIB: "(?<![a-z])dlib",
}
_BATCH_SIZE = 8  # larger batches are slower on a CPU
_DTYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(double)": "f8", "tensor(uint8)": "u1"}


def resolve_model_input(path: Path, requested: ModelInput, name: str) -> ModelInput:
    """Options override the JSON file. If neither gives the scaling, a known model's `name` gives its convention."""
    model_input = requested.fill_from(parse_model_input(read_model_document(path), f"JSON file of {path}"))
    matches = [convention for convention, pattern in _NAME_PATTERNS.items() if re.search(pattern, name.lower())]
    if model_input.mean is model_input.std is None and len(matches) == 1:
        model_input = model_input.fill_from(CONVENTIONS[matches[0]])
    arcface = CONVENTIONS[InputConvention.ARCFACE]
    is_arcface = (model_input.mean, model_input.std, model_input.eye_centers) == (
        arcface.mean,
        arcface.std,
        arcface.eye_centers,
    )
    return model_input.replace_fields(mean=0, std=1) if is_arcface and _scales_own_input(path) else model_input


def _scales_own_input(path: Path) -> bool:
    """ArcFace models that were converted from MXNet subtract and multiply before their first convolution."""
    if not find_spec("onnx"):
        raise build_missing_extra_error("The arcface convention", "onnx")
    import onnx

    try:
        operators = [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]
    except Exception:  # loading it for inference reports the cause
        return False
    return {"Sub", "Mul"} <= set(takewhile("Conv".__ne__, operators))


class OnnxNetwork:
    """The graph gives the layout, the data type, and any fixed batch and image size."""

    def __init__(self, path: Path, model_input: ModelInput, content: bytes | None = None) -> None:
        if not find_spec("onnxruntime"):
            raise build_missing_extra_error("An ONNX model", "onnx")
        self._path = path
        try:
            self._get_session = open_onnx_session(content or str(path))
        except Exception as error:  # its exception types have no common base class
            raise InputError(f"Cannot load {path} as an ONNX model: {_get_first_line(error)}") from None
        self._input, *other_inputs = self._get_session().get_inputs()
        shape = [size if isinstance(size, int) and size > 0 else None for size in self._input.shape]
        if other_inputs or len(shape) != 4 or self._input.type not in _DTYPES:
            raise InputError(f"{path} must have one input, a batch of images; got {self._input.type} {shape}.")
        self.is_channels_last = shape[3] in (1, 3) and shape[1] not in (1, 3)
        self.batch_size, self.is_grayscale = shape[0], shape[3 if self.is_channels_last else 1] == 1
        height, width = shape[1:3] if self.is_channels_last else shape[2:]
        if (size := model_input.input_size) and {height, width} - {size, None}:
            raise InputError(f"{path} takes images of {width}×{height} pixels, but the input size is {size}.")
        self.size_wh = (width or size or 0, height or size or 0)
        self.dtype = np.dtype(_DTYPES[self._input.type])
        is_unscaled = self._input.type == "tensor(uint8)"
        defaults = (ModelInput(mean=0, std=1) if is_unscaled else ModelInput()).replace_fields(
            channel_order=ChannelOrder.RGB
        )
        self.model_input = model_input.fill_from(defaults)
        required = {"--input-size": all(self.size_wh) or None, "--mean": self.model_input.mean}
        if missing := [name for name, value in (required | {"--std": self.model_input.std}).items() if value is None]:
            raise InputError(
                f"{path} does not describe its input. Add {' and '.join(missing)}, or --convention, or write the same "
                f"keys to {path.with_suffix('.json')}.\nThe input is (pixel value from 0 to 255 - mean) / std."
            )

    def __call__(self, images: Pixels) -> Vectors:
        inputs = scale_images(images, self.model_input, self.size_wh, self.is_grayscale)
        return self.run_inputs((inputs if self.is_channels_last else inputs.transpose(0, 3, 1, 2)).astype(self.dtype))

    def run_inputs(self, inputs: Pixels) -> Vectors:
        """A fixed batch is filled with repeated images."""
        size = self.batch_size or _BATCH_SIZE
        batches = (inputs[start : start + size] for start in range(0, len(inputs), size))
        filled = (np.resize(batch, (self.batch_size or len(batch), *batch.shape[1:])) for batch in batches)
        return np.concatenate([self._run_batch(batch) for batch in filled])[: len(inputs)]

    def _run_batch(self, batch: Pixels) -> Any:
        try:
            return self._get_session().run(None, {self._input.name: batch})[0].reshape(len(batch), -1)
        except Exception as error:
            raise InputError(f"{self._path} fails on inputs of shape {batch.shape}: {_get_first_line(error)}") from None


def _get_first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]
