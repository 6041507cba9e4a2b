"""Where an evaluation is written. Results are replaced only by those of the same model on the same comparisons."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from periprep.atomic_io import acquire_lock
from periprep.enums import PairRule
from periprep.errors import InputError
from periprep.evaluation.plan import EvaluationPlan
from periprep.evaluation.protocol import build_protocol
from periprep.formats import evaluation_files
from periprep.formats.crop_table import CROP_TABLE_FILENAME
from periprep.formats.evaluation_files import EVALUATIONS_SUBDIRECTORY, RESULT_FILENAMES
from periprep.formats.output_paths import check_output_paths
from periprep.formats.run_directory import CONFIG_FILENAME, LOCK_FILENAME, Run
from periprep.leakage.provenance import SubjectOverlap

_V1_PROTOCOL_KEYS = ("split", "pairs", "enrol_session", "test_people", "test_crops", "reference_crops")


def get_run_pair_rule(run: Run) -> PairRule | None:
    """The --pairs option of `train`. A run of format version 1 has it only in its metrics."""
    stored = evaluation_files.find_metrics(run.directory).get("protocol", {}).get("pairs")
    return run.config.pairs or (PairRule.ALL if stored == PairRule.ALL else None)


def get_default_directory(plan: EvaluationPlan, model_id: str | None) -> Path:
    """The name depends on the model and the comparisons, so different evaluations do not collide."""
    model, path = plan.model, plan.protocol.table.path
    parts = [path.resolve().parent.name if path.name == CROP_TABLE_FILENAME else path.stem, plan.checksum[:8]]
    parts += [f"by-{plan.grouping.column}"] if plan.grouping else []
    parts += [] if plan.threshold is None else [f"at-{plan.threshold}"]
    parts = parts if model.run else [model.display_name, str(model_id)[:6], *parts]
    name = "-".join(re.sub(r"[^\w.-]+", "_", part)[:48] for part in parts)
    return (model.run.directory if model.run else Path()) / EVALUATIONS_SUBDIRECTORY / name


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    directory.mkdir(parents=True, exist_ok=True)
    with acquire_lock(directory / LOCK_FILENAME):
        yield


def check_directory(directory: Path, plan: EvaluationPlan, model_id: str | None) -> None:
    run, provenance = plan.model.run, plan.model.provenance
    is_run_directory = run is not None and directory.resolve() == run.directory.resolve()

    def is_own_protocol() -> bool:
        if not (run and provenance) or run.config.is_standalone:
            return False
        return plan.checksum == build_protocol(provenance.manifest, run.config.side, get_run_pair_rule(run)).checksum

    if (directory / CONFIG_FILENAME).exists() and not (is_run_directory and is_own_protocol()):
        raise InputError(f"{directory} is a run, and holds only its own evaluation. Choose another --output.")
    previous = evaluation_files.find_metrics(directory)
    if not previous:  # an interrupted evaluation has no metrics
        is_replaceable = is_run_directory or directory == get_default_directory(plan, model_id)
    elif "comparisons_sha256" in previous.get("protocol", {}):
        is_replaceable = is_same_evaluation(previous, model_id, plan.checksum)
    else:  # written by release 0.1.0
        stored, current = previous.get("protocol", {}), plan.protocol.to_document(SubjectOverlap(), "")
        is_same_protocol = all(stored.get(key) == current[key] for key in _V1_PROTOCOL_KEYS) and is_own_protocol()
        is_replaceable = is_same_protocol and previous.get("model_id") == model_id
    check_result_paths(directory, is_replaceable)


def is_same_evaluation(previous: dict[str, Any], model_id: str | None, checksum: str) -> bool:
    stored = previous.get("model_id"), previous.get("protocol", {}).get("comparisons_sha256")
    return stored == (model_id, checksum)


def check_result_paths(directory: Path, is_replaceable: bool) -> None:
    paths = [directory / name for name in RESULT_FILENAMES]
    check_output_paths(paths, "a result of this model, table and protocol", replaceable=is_replaceable)
