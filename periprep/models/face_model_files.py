"""A face recognition network in ONNX: from a path or the Hugging Face Hub, and its copy in a run."""

import hashlib
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from periprep.enums import InputConvention
from periprep.errors import InputError, RunError, build_missing_extra_error
from periprep.formats.crop_config import ROI_OFFSETS
from periprep.formats.crop_table import CropTable
from periprep.formats.model_input import ModelInput, parse_model_input
from periprep.formats.run_config import FaceModelConfig
from periprep.formats.run_directory import FACE_MODEL_FILENAME
from periprep.models.foreign_onnx import OnnxNetwork, resolve_model_input
from periprep.models.hub import download_file
from periprep.sources.input_files import escape_filename

_HUB_LOCATION = re.compile(r"hf(?:-hub)?:(?://)?(\w[\w.-]*/\w[\w.-]*)/?(.*)")


@dataclass(frozen=True)
class FaceModelFile:
    config: FaceModelConfig
    content: bytes

    def open_network(self) -> OnnxNetwork:
        return OnnxNetwork(Path(self.config.name), self.config.input, self.content)

    def check_region(self, table: CropTable) -> None:
        if table.config.roi not in ROI_OFFSETS:
            raise InputError(
                f"--face-model requires the region {', '.join(ROI_OFFSETS)}, whose position in the face is known; "
                f"{table.path} has '{table.config.roi}'. Crop whole faces with the default --roi."
            )


def load_face_model_file(location: str, convention: InputConvention | str | None) -> FaceModelFile:
    if not all(map(find_spec, ("onnx", "onnxruntime"))):
        raise build_missing_extra_error("--face-model", "onnx")
    import onnx

    path = _download_model(*match.groups()) if (match := _HUB_LOCATION.fullmatch(location)) else Path(location)
    if not path.is_file():
        raise InputError(f"--face-model {location} is not a file. Pass an .onnx file, or hf:OWNER/REPOSITORY/FILE.")
    requested = parse_model_input({"convention": convention}, "--convention")
    model_input = resolve_model_input(path, requested, match[0] if match else path.name)
    network = OnnxNetwork(path, model_input.fill_from(ModelInput(mean=0, std=1)))
    if None in (model_input.eye_centers, model_input.mean, model_input.std):
        raise InputError(
            f"The input convention of {location} is not known. Add --convention arcface, sface or dlib, or write mean, "
            f"std and eye_centers to {path.with_suffix('.json')}."
        )
    if network.batch_size not in (None, 1):
        raise InputError(
            f"{location} has the fixed batch size {network.batch_size}. Export it with 1 or a variable one."
        )
    content = onnx.load(path).SerializeToString()  # includes any external data
    config = FaceModelConfig(escape_filename(path.name), hashlib.sha256(content).hexdigest(), network.model_input)
    return FaceModelFile(config, content)


def read_run_face_model(directory: Path, config: FaceModelConfig) -> FaceModelFile:
    path = directory / FACE_MODEL_FILENAME
    if not path.is_file() or hashlib.sha256(content := path.read_bytes()).hexdigest() != config.sha256:
        raise RunError(f"{path} is missing or corrupt. Restore it, or train again with --face-model {config.name}.")
    return FaceModelFile(config, content)


def _download_model(repository: str, filename: str) -> Path:
    try:
        return Path(download_file(repository, filename))
    except OSError as error:
        raise InputError(f"Cannot download hf:{repository}/{filename} ({error}). Pass a local file.") from None
