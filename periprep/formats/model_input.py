"""The input convention of a network from elsewhere, from options and from a JSON file beside it."""

import math
from pathlib import Path
from typing import Any

import msgspec

from periprep.enums import ChannelOrder, InputConvention
from periprep.errors import InputError
from periprep.formats.documents import Record, read_json

MAX_INPUT_SIZE = 1024


class ModelInput(Record, frozen=True, omit_defaults=True):
    """The network's input is (pixel value from 0 to 255 - mean) / std. None is unknown."""

    input_size: int | None = None
    mean: float | tuple[float, ...] | None = None  # in the order of the network's channels
    std: float | tuple[float, ...] | None = None
    channel_order: ChannelOrder | None = None
    eye_centers: tuple[tuple[float, float], tuple[float, float]] | None = None  # of L and R in its training faces
    zoom: float | None = None  # enlarges the crops around the point between those eyes

    def __post_init__(self) -> None:
        if self.input_size is not None and not 8 <= self.input_size <= MAX_INPUT_SIZE:
            raise ValueError(f"input_size must be from 8 to {MAX_INPUT_SIZE}, got {self.input_size}")
        if self.eye_centers and not self.eye_centers[0][0] + 4 <= self.eye_centers[1][0] <= MAX_INPUT_SIZE:
            raise ValueError(f"eye_centers must be in pixels, with the viewer's left first, got {self.eye_centers}")
        for name, value, minimum in (("mean", self.mean, -math.inf), ("std", self.std, 0), ("zoom", self.zoom, 0)):
            values = value if isinstance(value, tuple) else [1 if value is None else value]
            if len(values) not in (1, 3) or not all(minimum < number < math.inf for number in values):
                raise ValueError(f"{name} must be 1 or 3 {'finite' if minimum else 'positive'} numbers, got {value}")

    def fill_from(self, defaults: ModelInput) -> ModelInput:
        known = {name: value for name in self.__struct_fields__ if (value := getattr(self, name)) is not None}
        return defaults.replace_fields(**known)


# InsightFace's and OpenCV's five-point template.
_ARCFACE_EYES = ((38.2946, 51.6963), (73.5318, 51.5014))
CONVENTIONS = {
    InputConvention.ARCFACE: ModelInput(112, 127.5, 127.5, ChannelOrder.RGB, _ARCFACE_EYES),
    InputConvention.SFACE: ModelInput(112, 0, 1, ChannelOrder.RGB, _ARCFACE_EYES),
    InputConvention.DLIB: ModelInput(
        150, (122.782, 117.001, 104.298), 256, ChannelOrder.RGB, ((47.7, 47.1), (100.3, 47.1)), zoom=1.12
    ),
    InputConvention.IMAGENET: ModelInput(None, (123.675, 116.28, 103.53), (58.395, 57.12, 57.375), ChannelOrder.RGB),
}


def parse_model_input(values: dict[str, Any], origin: str) -> ModelInput:
    """Keys are those of ModelInput, and `convention` for defaults. None is an absent value."""
    values = {str(key).lower().replace("-", "_"): value for key, value in values.items() if value is not None}
    convention = values.pop("convention", None)
    if "channel_order" in values:
        values["channel_order"] = ChannelOrder(values["channel_order"])
    try:
        model_input = msgspec.convert(values, ModelInput, strict=False)
    except msgspec.ValidationError as error:
        keys = ", ".join(["convention", *ModelInput.__struct_fields__])
        raise InputError(f"Invalid {origin}: {error}. The keys are {keys}.") from None
    return model_input.fill_from(CONVENTIONS[InputConvention(convention)]) if convention else model_input


def read_model_document(model_path: Path) -> dict[str, Any]:
    """Return the contents of NAME.json or NAME.onnx.json, or an empty document."""
    for path in filter(Path.is_file, (model_path.with_suffix(".json"), Path(f"{model_path}.json"))):
        try:
            return {**read_json(path)}
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is not a JSON object: {error}.") from None
    return {}
