"""An export directory's copy of a run: the leak checks still work, but it names no subject and no image."""

import hashlib
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from periprep.formats.crop_table import CropTable
from periprep.formats.run_directory import CONFIG_FILENAME, HISTORY_FILENAME, MANIFEST_FILENAME, Run
from periprep.formats.schema import EYE_HASH_COLUMN, MANIFEST_SCHEMA
from periprep.formats.threshold_file import THRESHOLDS_FILENAME, Calibration, read_calibration, write_calibration
from periprep.leakage.grouping import get_subject_key

_NUMBERED_COLUMNS = ("source", "session", "capture_id", "duplicate_group", "crop")
_DROPPED_COLUMNS = ("landmarks", "transform", "detail")
_DIGEST_LENGTH = 16


def get_comparison_key(run: Run, subject: str) -> str:
    """The key that a pseudonym in `run` has if it stands for an ID with the same `get_subject_key`."""
    digest = hashlib.sha256(f"{run.model_id}/{get_subject_key(subject)}".encode()).hexdigest()
    return f"s{digest[:_DIGEST_LENGTH]}"


def hide_calibration_subjects(run: Run, calibration: Calibration) -> Calibration:
    return calibration.replace_fields(subjects=sorted(get_comparison_key(run, name) for name in calibration.subjects))


def list_run_files(run: Run, directory: Path) -> list[Path]:
    ancestors = (run.get_ancestor_path(index).name for index in range(run.config.ancestor_count))
    names = CONFIG_FILENAME, HISTORY_FILENAME, MANIFEST_FILENAME, THRESHOLDS_FILENAME, *ancestors
    return [directory / name for name in names]


def write_standalone_run(run: Run, directory: Path) -> None:
    tables = [run.read_manifest(), *run.read_ancestor_manifests()]
    subjects = dict.fromkeys(subject for table in tables for subject in table.list_unique("user_id"))
    # Two subjects may have one key. The prefix keeps them apart, and get_subject_key ignores it.
    pseudonyms = {subject: f"{index}/{get_comparison_key(run, subject)}" for index, subject in enumerate(subjects)}
    held_out = [pseudonyms[subject] for subject in run.config.calibration_subjects if subject in pseudonyms]
    copy = Run(directory, run.config.replace_fields(calibration_subjects=held_out, is_standalone=True), run.model_id)
    copy.write_config()  # first, so that an interrupted export is recognized and replaced
    for table in tables:
        replace(_hide_names(table, pseudonyms), path=directory / table.path.name).write()
    copy.write_history(run.read_history())
    if calibration := read_calibration(run):
        write_calibration(copy, hide_calibration_subjects(run, calibration))


def _hide_names(table: CropTable, pseudonyms: dict[str, str]) -> CropTable:
    """Only known columns are kept, because any other may hold a name."""
    table = table.select(*filter(table.rows.column_names.__contains__, [*MANIFEST_SCHEMA.names, EYE_HASH_COLUMN]))
    columns = {name: pa.nulls(len(table), table.rows[name].type) for name in _DROPPED_COLUMNS}
    for name in _NUMBERED_COLUMNS:
        columns[name] = pa.array(codes := table.factorize(name), mask=codes < 0).cast(pa.string())
    return table.assign_columns(**columns, user_id=pa.array(map(pseudonyms.get, table.to_list("user_id")), pa.string()))
