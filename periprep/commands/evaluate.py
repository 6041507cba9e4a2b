"""`evaluate`: measure any model on a table, and write metrics, a report and optional score files."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from periprep.enums import ChannelOrder, InputConvention, PairRule, ScoreFormat
from periprep.errors import InputError, translate_os_errors
from periprep.evaluation.evaluated_model import (
    EvaluatedModel,
    ModelSummary,
    is_stored_embeddings,
    load_model,
    reject_input_options,
)
from periprep.evaluation.evaluator import evaluate_all_pairs
from periprep.evaluation.pair_list_evaluator import evaluate_pair_list
from periprep.evaluation.plan import EvaluationPlan, ProtocolOptions, plan_evaluation
from periprep.evaluation.result_directory import (
    check_directory,
    get_default_directory,
    get_run_pair_rule,
    lock_directory,
)
from periprep.evaluation.score_arrays import convert_scores
from periprep.evaluation.score_export import check_pair_count
from periprep.evaluation.stored_embeddings import load_stored_embeddings
from periprep.formats.crop_table import CropTable
from periprep.formats.evaluation_files import METRICS_FILENAME, REPORT_FILENAME
from periprep.formats.model_input import ModelInput, parse_model_input
from periprep.formats.run_directory import LOCK_FILENAME
from periprep.reports.evaluation import write_evaluation
from periprep.reports.evaluation_text import format_metrics
from periprep.tables.image_tables import include_failures, load_image_table
from periprep.tables.loading import check_roi
from periprep.types import StrPath


@dataclass(frozen=True)
class Evaluation:
    folder: Path
    metrics: dict[str, Any]

    def __str__(self) -> str:
        paths = f"{self.folder / METRICS_FILENAME} and {self.folder / REPORT_FILENAME}"
        return f"{format_metrics(self.metrics)}\nWrote {paths}."


@translate_os_errors()
def evaluate(
    run: StrPath | Callable[[Any], Any] | ArrayLike,
    table: StrPath | None = None,
    *,
    output: StrPath | None = None,
    name: str | None = None,
    pairs: PairRule | str | None = None,
    enrol_session: str | None = None,
    pair_list: StrPath | None = None,
    by: str | None = None,
    threshold: float | None = None,
    scores: ScoreFormat | str | None = None,
    pictures: bool = True,
    same_subjects: bool | None = None,
    allow_region_mismatch: bool = False,
    convention: InputConvention | str | None = None,
    input_size: int | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    channel_order: ChannelOrder | str | None = None,
    device: str = "auto",
) -> Evaluation:
    """Measure a model on `table`, which defaults to a run's manifest or to the labels stored with embeddings.

    `run` is a run, `timm:NAME`, an ONNX file, a Parquet table of embeddings, a `torch.nn.Module`, a function from uint8
    RGB crops (batch × height × width × 3) to vectors, or an array with one score for each pair of `pair_list`.
    """
    options = ProtocolOptions(
        PairRule(pairs) if pairs else None, enrol_session, None if pair_list is None else Path(pair_list), by, threshold
    )
    values = {"input_size": input_size, "mean": mean, "std": std, "channel_order": channel_order}
    model_input = parse_model_input(values | {"convention": convention}, "input options")
    score_format, table_path = ScoreFormat(scores) if scores else None, None if table is None else Path(table)
    if score_format and pair_list:
        raise InputError("--scores applies to all pairs. A pair list's scores are always in pair_scores.parquet.")
    pair_scores = None if callable(run) or isinstance(run, str | os.PathLike) else convert_scores(run, "The scores")
    if pair_scores is not None and not (pair_list and table):
        raise InputError("An array of scores requires a table and pair_list. Otherwise use periprep.evaluate_scores.")
    model, images, has_all_failures = _load_inputs(run, pair_scores, table_path, model_input, same_subjects, device)
    model = replace(model, summary=model.summary.replace_fields(name=name or model.summary.name))
    if model.roi:
        check_roi(images, model.roi, allow_region_mismatch)
    is_own_evaluation = model.run is not None and table is None and options == ProtocolOptions()
    if model.run and table is None and not (pairs or pair_list):
        options = replace(options, pair_rule=get_run_pair_rule(model.run))
    plan = plan_evaluation(model, images, has_all_failures and pair_scores is None, options)
    if plan.listed and pair_scores is not None and len(pair_scores) != len(plan.listed.folds):
        raise InputError(
            f"{pair_list} has {len(plan.listed.folds):,} pairs, but there are {len(pair_scores):,} scores."
        )
    if score_format:
        check_pair_count(plan.protocol)
    requested = Path(output) if output else model.run.directory if model.run and is_own_evaluation else None
    if model.model_id:
        directory = requested or get_default_directory(plan, model.model_id)
        with lock_directory(directory) if (directory / LOCK_FILENAME).exists() else nullcontext():
            check_directory(directory, plan, model.model_id)
    return _run_plan(plan, pair_scores, requested, score_format, pictures)


def _load_inputs(
    source: Any,
    pair_scores: np.ndarray | None,
    table: Path | None,
    model_input: ModelInput,
    same_subjects: bool | None,
    device: str,
) -> tuple[EvaluatedModel, CropTable, bool]:
    """Return the model, all images, and whether those include every failure."""
    if is_stored_embeddings(source):
        reject_input_options(model_input, "stored embeddings")
        return load_stored_embeddings(Path(source), table)
    if pair_scores is not None and table:
        summary = ModelSummary("scores", "scores", "one score for each listed pair")
        model = EvaluatedModel(summary, hashlib.sha256(pair_scores).hexdigest(), None, is_whole_image=True)
        images, _ = load_image_table(table, embedded_sources=[])
        return model, images.assign_columns(status=np.full(len(images), "ok")), False
    model = load_model(source, model_input, same_subjects, device)
    if table:
        return model, *load_image_table(table)
    if not model.provenance or (model.run and model.run.config.is_standalone):
        raise InputError(f"{model.display_name} has no test set of its own. Pass a crop directory or a manifest.")
    return model, *include_failures(model.provenance.manifest)


def _run_plan(
    plan: EvaluationPlan,
    pair_scores: np.ndarray | None,
    requested: Path | None,
    score_format: ScoreFormat | None,
    include_images: bool,
) -> Evaluation:
    source = plan.model.embed_table(plan.protocol.table) if plan.model.embed_table else np.asarray(pair_scores)
    is_listed = plan.listed or isinstance(source, np.ndarray)
    result = evaluate_pair_list(plan, source) if is_listed else evaluate_all_pairs(plan, source)  # type: ignore[arg-type]
    directory = requested or get_default_directory(plan, result.metrics["model_id"])
    with lock_directory(directory):
        check_directory(directory, plan, result.metrics["model_id"])  # another process may have written meanwhile
        return Evaluation(directory, write_evaluation(result, plan, directory, score_format, include_images))
