"""`train`: train a model, calibrate its thresholds, and evaluate it."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from periprep import defaults
from periprep.atomic_io import TEMPORARY_SUFFIX, acquire_lock, remove_temporary_files
from periprep.commands.calibrate import calibrate_run
from periprep.commands.evaluate import Evaluation
from periprep.enums import Flip, InputConvention, LossName, OebsMode, PairRule, Precision, RecipeName, Side
from periprep.errors import InputError, RunError, translate_os_errors
from periprep.evaluation.evaluated_model import load_run_model
from periprep.evaluation.evaluator import evaluate_all_pairs
from periprep.evaluation.plan import ProtocolOptions, plan_evaluation
from periprep.evaluation.protocol import build_protocol
from periprep.formats.crop_table import CropTable
from periprep.formats.evaluation_files import METRICS_FILENAME, write_results
from periprep.formats.output_paths import check_output_directory, iter_numbered_paths
from periprep.formats.run_config import RunConfig
from periprep.formats.run_directory import LOCK_FILENAME, Run, find_run
from periprep.formats.schema import TEST
from periprep.inference.crop_embedding import embed_table
from periprep.models.devices import select_device
from periprep.models.runtimes import load_torch_runtime
from periprep.progress import logger
from periprep.reports.evaluation import write_evaluation
from periprep.tables.image_tables import include_failures
from periprep.tables.loading import load_manifest
from periprep.training.distributed import init_distributed
from periprep.training.options import TrainingOptions, find_option_differences, resolve_run_config
from periprep.training.trainer import Trainer
from periprep.training.training_set import check_manifest, select_calibration_rows
from periprep.types import StrPath


@dataclass(frozen=True)
class TrainResult:
    folder: Path
    metrics: dict[str, Any]  # empty in torchrun's non-main processes

    def __str__(self) -> str:
        if self.metrics and "protocol" not in self.metrics:
            return f"The manifest has no test rows, so no error rate was measured.\nThe run is {self.folder}."
        return f"{Evaluation(self.folder, self.metrics)}\nThe run is {self.folder}." if self.metrics else ""


def train(
    manifest: StrPath,
    *,
    recipe: RecipeName | str | None = None,
    backbone: str | None = None,
    weights: StrPath | None = None,
    face_model: StrPath | None = None,
    convention: InputConvention | str | None = None,
    config: StrPath | None = None,
    loss: LossName | str | None = None,
    margin: float | None = None,
    oebs: OebsMode | str | None = None,
    flip: Flip | str | None = None,
    side: Side | str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    precision: Precision | str | None = None,
    seed: int | None = None,
    device: str = "auto",
    output: StrPath | None = None,
    pairs: PairRule | str | None = None,
    pictures: bool = True,
    same_subjects: bool | None = None,
    cache_mb: int = defaults.CACHE_MB,
) -> TrainResult:
    """Train on the train rows and evaluate on the test rows. Repeating the call resumes an interrupted run.

    An option that is None has its value from `config`, or else the default that `periprep train --help` lists.
    """
    weights, face_model = (None if path is None else str(path) for path in (weights, face_model))
    options = TrainingOptions(
        *(recipe, backbone, weights, oebs, flip, side, epochs, batch_size, learning_rate, precision, seed, pairs),
        *(loss, margin, face_model, convention, None if config is None else Path(config), same_subjects),
    )
    return run_training(Path(manifest), options, None if output is None else Path(output), device, pictures, cache_mb)


@translate_os_errors()
def run_training(
    manifest_path: Path,
    options: TrainingOptions,
    output: Path | None,
    device: str,
    pictures: bool,
    cache_mb: int = defaults.CACHE_MB,
) -> TrainResult:
    manifest, torch_device = load_manifest(manifest_path), select_device(device)
    check_manifest(manifest)
    config = resolve_run_config(options, manifest, torch_device)
    if manifest.is_in("split", TEST).any():
        build_protocol(manifest, config.side, config.pairs)  # fail before any file is written
    with init_distributed(torch_device) as context:
        is_main = context.is_main_process
        directory = context.broadcast(_select_directory(output, manifest, options, config) if is_main else Path())
        if unfinished_run := context.broadcast(is_main and find_run(directory)):
            config = unfinished_run.config.replace_fields(pairs=config.pairs or unfinished_run.config.pairs)
        trainer = Trainer(manifest, config, options, torch_device)
        directory.mkdir(parents=True, exist_ok=True)
        busy_message = f"Another process is writing to {directory}. Wait for it, or choose another --output."
        with acquire_lock(directory / LOCK_FILENAME, busy_message) if is_main else nullcontext():
            if is_main:
                _check_run_directory(directory, manifest, options, config)  # it may have been used before the lock
                remove_temporary_files(directory)
            run = context.broadcast(is_main and find_run(directory)) or Run(directory, config, None)
            run = replace(run, config=config)
            if run.model_id is None:
                run = trainer.train(run, context, cache_mb * 2**20)
            return TrainResult(
                directory, _calibrate_and_evaluate(run, manifest, options, device, pictures) if is_main else {}
            )


def _select_directory(output: Path | None, manifest: CropTable, options: TrainingOptions, config: RunConfig) -> Path:
    if output is not None:
        return _check_run_directory(output, manifest, options, config)
    candidates = iter_numbered_paths(Path("runs", f"{manifest.path.stem}-{config.recipe}-{config.network.backbone}"))
    while True:
        with suppress(InputError):
            return _check_run_directory(next(candidates), manifest, options, config)


def _check_run_directory(directory: Path, manifest: CropTable, options: TrainingOptions, config: RunConfig) -> Path:
    """Accept a new directory, or one with an interrupted run of the same options."""
    try:
        run = find_run(directory)
    except RunError:
        run = None
    if run is None:
        is_unused = directory.is_dir() and all(
            path.name == LOCK_FILENAME or path.suffix == TEMPORARY_SUFFIX for path in directory.iterdir()
        )
        check_output_directory(directory, "a resumable run", replaceable=is_unused)
    elif (directory / METRICS_FILENAME).exists():
        raise InputError(f"{directory} contains a finished run. Choose another --output.")
    elif keys := find_option_differences(options, manifest, config, run.config):
        raise InputError(
            f"{directory} contains an unfinished run with another {', '.join(keys)}. Choose another --output."
        )
    return directory


def _calibrate_and_evaluate(
    run: Run, manifest: CropTable, options: TrainingOptions, device: str, pictures: bool
) -> dict[str, Any]:
    runtime = load_torch_runtime(run, device)
    if calibration := calibrate_run(run, select_calibration_rows(manifest, run.config), runtime):
        logger.info(calibration)
    model = load_run_model(run, options.same_subjects, device)
    if not manifest.is_in("split", TEST).any():
        metrics = {"model_id": run.model_id, "model": model.summary.to_document(), "missing": {"eer": "no test rows"}}
        return write_results(run.directory / METRICS_FILENAME, metrics)
    plan = plan_evaluation(model, *include_failures(manifest), ProtocolOptions(run.config.pairs))
    result = evaluate_all_pairs(plan, embed_table(plan.protocol.table, run, runtime))
    return write_evaluation(result, plan, run.directory, score_format=None, include_images=pictures)
