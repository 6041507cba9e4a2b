"""Every kind of model that computes embeddings from crops, behind one interface."""

import hashlib
import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from periprep.comparison.fusion import EyeEmbeddings
from periprep.enums import Flip, Side
from periprep.errors import InputError, translate_import_errors
from periprep.formats.crop_table import CropTable
from periprep.formats.documents import Record
from periprep.formats.embedding_table import is_parquet_file
from periprep.formats.export_files import parse_export_settings
from periprep.formats.foreign_embeddings import split_directions
from periprep.formats.model_input import ModelInput, read_model_document
from periprep.formats.run_config import FusionConfig
from periprep.formats.run_directory import Run, open_run
from periprep.formats.threshold_file import Calibration, read_calibration
from periprep.leakage.provenance import TrainingProvenance
from periprep.models.runtimes import (
    EmbeddingFunction,
    load_onnx_runtime,
    load_reference_runtime,
    wrap_function,
)
from periprep.types import Pixels, Vectors

_TIMM_PREFIX = "timm:"


class ModelSummary(Record, frozen=True):
    """The `model` key of metrics.json. A run has no name there, so that equal runs give equal files."""

    name: str | None
    kind: str
    description: str
    training_set: str = "not checked"


@dataclass(frozen=True)
class EvaluatedModel:
    summary: ModelSummary
    model_id: str | None  # None if only its output identifies it
    embed_table: Callable[[CropTable], EyeEmbeddings] | None  # None for scores
    fusion: FusionConfig = field(default_factory=FusionConfig)
    roi: str | None = None  # the region that it requires
    is_whole_image: bool = False
    run: Run | None = None
    provenance: TrainingProvenance | None = None
    calibration: Calibration | None = None

    @property
    def side(self) -> Side | None:
        return self.run.config.side if self.run else None

    @property
    def display_name(self) -> str:
        return self.summary.name or (self.run.directory.resolve().name if self.run else self.summary.kind)


def is_stored_embeddings(model: object) -> bool:
    return isinstance(model, str | os.PathLike) and is_parquet_file(Path(model))


def load_model(model: Any, model_input: ModelInput, same_subjects: bool | None, device: str) -> EvaluatedModel:
    if not isinstance(model, str | os.PathLike):
        return _wrap_callable(model, model_input)
    if str(model).lower().startswith(_TIMM_PREFIX):
        return _load_timm_model(str(model)[len(_TIMM_PREFIX) :], model_input, device)
    if (path := Path(model)).is_file() and path.suffix.lower() == ".onnx":
        return _load_onnx_model(path, model_input)
    if not path.is_dir() and path.suffix.lower() in (".onnx", ".parquet", ".csv", ".npy", ".npz", ".pt", ".pth"):
        problem = "is not a model that evaluate reads" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Pass a run, timm:NAME, an .onnx file or a Parquet table of embeddings.")
    reject_input_options(model_input, "a run")
    return load_run_model(open_run(path), same_subjects, device)


def reject_input_options(model_input: ModelInput, kind: str) -> None:
    if model_input != ModelInput():
        raise InputError(f"--input-size, --mean, --std, --channel-order and --convention do not apply to {kind}.")


def load_run_model(run: Run, same_subjects: bool | None, device: str) -> EvaluatedModel:
    from periprep.inference.crop_embedding import embed_table

    config, provenance = run.config, TrainingProvenance(run, same_subjects)
    run.read_history()  # the report needs it, so fail before embedding
    description = (
        f"recipe {config.recipe}, {config.network.backbone}, region {config.crop.roi}, flip {config.crop.flip}, "
        f"OEBS {config.oebs}, seed {config.seed}"
    )
    description += f", face model {config.face_model.name}" if config.face_model else ""
    return EvaluatedModel(
        ModelSummary(None, "run", description, provenance.describe_training_set()),
        run.model_id,
        lambda table: embed_table(table, run, load_reference_runtime(run, device)),
        config.fusion,
        config.crop.roi,
        run=run,
        provenance=provenance,
        calibration=read_calibration(run),
    )


def _load_timm_model(name: str, requested: ModelInput, device: str) -> EvaluatedModel:
    with translate_import_errors(_TIMM_PREFIX + name):
        from periprep.models.foreign_torch import load_timm_network, resolve_timm_input

    model_input = resolve_timm_input(name, requested)
    summary = ModelSummary(_TIMM_PREFIX + name, "timm", f"pretrained weights, {_describe_input(model_input)}")
    model_id = _hash_model(name.encode(), model_input)
    return EvaluatedModel(
        summary, model_id, lambda table: _embed_upright_crops(table, load_timm_network(name, model_input, device))
    )


def _load_onnx_model(path: Path, requested: ModelInput) -> EvaluatedModel:
    from periprep.inference.crop_embedding import embed_with_fusion
    from periprep.models.foreign_onnx import OnnxNetwork, resolve_model_input

    document, content = read_model_document(path), path.read_bytes()
    if settings := parse_export_settings(document, path):
        reject_input_options(requested, "an export of periprep")
        if hashlib.sha256(content).hexdigest() != document["onnx_sha256"]:
            raise InputError(f"{path} does not match the checksum in its JSON file. Export the run again.")
        (crop, fusion), runtime = settings, load_onnx_runtime(content)
        summary = ModelSummary(path.name, "onnx", f"an exported run, region {crop.roi}, flip {crop.flip}")
        model_id = _hash_model(content, requested)
        return EvaluatedModel(
            summary, model_id, lambda t: embed_with_fusion(t, crop, fusion, runtime), fusion, crop.roi
        )
    network = OnnxNetwork(path, resolve_model_input(path, requested, path.name))
    summary = ModelSummary(
        path.name, "onnx", _describe_input(network.model_input.replace_fields(input_size=network.size_wh[0]))
    )
    return EvaluatedModel(
        summary, _hash_model(content, network.model_input), lambda table: _embed_upright_crops(table, network)
    )


def _wrap_callable(model: Any, model_input: ModelInput) -> EvaluatedModel:
    if not callable(model):
        raise InputError(f"The model must be a path, timm:NAME, a callable or an array of scores, got {model!r:.80}.")
    name = getattr(model, "__name__", type(model).__name__)
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
        from periprep.models.foreign_torch import wrap_module

        function = wrap_module(model, model_input)
        summary = ModelSummary(name, "module", _describe_input(model_input.fill_from(ModelInput(mean=0, std=255))))
    else:
        reject_input_options(model_input, "a function, which receives the crops as they are")
        function, summary = model, ModelSummary(name, "function", "called on upright RGB crops")
    return EvaluatedModel(summary, None, lambda table: _embed_upright_crops(table, function))


def _embed_upright_crops(table: CropTable, function: EmbeddingFunction) -> EyeEmbeddings:
    """A network from elsewhere sees upright crops, and its scores are cosines."""
    from periprep.inference.crop_embedding import embed_with_fusion

    lengths = set()

    def compute_unit_vectors(crops: Pixels) -> Vectors:
        output = function(crops)
        try:
            vectors = np.asarray(output.detach().cpu().double() if hasattr(output, "detach") else output, np.float64)
        except TypeError, ValueError:
            vectors = np.zeros(0)
        lengths.add(vectors.size // len(crops))
        if vectors.ndim < 2 or len(vectors) != len(crops) or not vectors.size or len(lengths) > 1:
            raise InputError(f"The model must return one vector of a fixed length for each of {len(crops)} crops.")
        if not np.isfinite(vectors).all():
            raise InputError("The model's output is not finite. Check the scaling of its input.")
        return split_directions(vectors.reshape(len(crops), -1))[0]

    return embed_with_fusion(
        table, table.config.replace_fields(flip=Flip.NONE), FusionConfig(), wrap_function(compute_unit_vectors)
    )


def _describe_input(model_input: ModelInput) -> str:
    size = f"{model_input.input_size} pixels, " if model_input.input_size else ""
    order = (model_input.channel_order or "rgb").upper()
    return f"upright crops, {size}{order}, mean {model_input.mean}, std {model_input.std}"


def _hash_model(content: bytes, model_input: ModelInput) -> str:
    return hashlib.sha256(content + json.dumps(model_input.to_document()).encode()).hexdigest()
