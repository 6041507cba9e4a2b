"""`export`: convert a run's network to ONNX."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from periprep.errors import RunError, build_missing_extra_error, translate_os_errors
from periprep.formats.export_files import ONNX_METADATA_FILENAME, ONNX_MODEL_FILENAME, is_export_of, write_export
from periprep.formats.output_paths import check_output_paths
from periprep.formats.run_directory import find_run, open_run
from periprep.leakage.pseudonyms import list_run_files, write_standalone_run
from periprep.models.run_networks import get_runtime, load_network
from periprep.models.runtimes import load_onnx_runtime
from periprep.types import StrPath

EXPORT_TOLERANCE = 1e-3


@dataclass(frozen=True)
class ExportResult:
    model: Path
    guide: Path
    largest_difference: float  # between the embeddings of ONNX Runtime and PyTorch

    def __str__(self) -> str:
        return f"Wrote {self.model} and {self.guide}. It agrees with PyTorch to {self.largest_difference:.0e}."


@translate_os_errors()
def export(run: StrPath, *, output: StrPath | None = None) -> ExportResult:
    """Write `model.onnx` and `model.json` to the run directory, or to `output`, which then serves as a run."""
    trained_run = open_run(run)
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise build_missing_extra_error("export", "onnx")
    from periprep.models.onnx_export import convert_to_onnx

    directory = trained_run.directory if output is None else Path(output)
    paths = directory / ONNX_MODEL_FILENAME, directory / ONNX_METADATA_FILENAME
    config = (
        existing.config if (existing := find_run(directory)) and existing.model_id == trained_run.model_id else None
    )
    # The run itself, or a copy of it, keeps its own files.
    run_paths = [] if config and not config.is_standalone else list_run_files(trained_run, directory)
    check_output_paths(run_paths, "an export of this run", replaceable=bool(config))
    check_output_paths(paths, "an export of this run", replaceable=bool(config) or is_export_of(directory, trained_run))
    network, size = load_network(trained_run, torch.device("cpu")), trained_run.config.crop.size
    model = convert_to_onnx(network, trained_run)
    sample = np.random.default_rng(0).integers(256, size=(3, size, size, 3), dtype=np.uint8)
    inputs = sample, np.array([False, True, True]), np.array([[0, 2]])
    outputs = zip(load_onnx_runtime(model)(*inputs), get_runtime(network)(*inputs), strict=True)
    difference = float(np.abs(np.concatenate([(actual - expected).ravel() for actual, expected in outputs])).max())
    if not difference < EXPORT_TOLERANCE:
        raise RunError(f"The ONNX export differs from PyTorch by {difference:.2g}. Train with another --backbone.")
    write_export(directory, trained_run, model, network.embedding_dim)
    if run_paths:
        write_standalone_run(trained_run, directory)
    return ExportResult(*paths, difference)
