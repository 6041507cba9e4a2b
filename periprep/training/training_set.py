"""The manifest rows that a run trains and validates on."""

from dataclasses import dataclass

import numpy as np

from periprep.errors import InputError
from periprep.formats.crop_table import CropTable
from periprep.formats.run_config import RunConfig
from periprep.formats.schema import TEST, TRAIN
from periprep.leakage.provenance import get_training_mask
from periprep.leakage.split_overlap import check_no_leaked_images
from periprep.splitting.holdout import select_validation_rows
from periprep.types import Codes, Mask

_MAX_UNSAMPLED_FACTOR = 2  # sampling is an approximation, so it is used only where it saves much time


@dataclass(frozen=True)
class TrainingSet:
    table: CropTable
    classes: Codes  # renumbered from 0
    opposites: Codes  # -1 if the opposite eye has no training crop
    is_validation: Mask
    class_count: int
    step_class_count: int
    validation_table: CropTable  # the calibration subjects, or else the validation rows


def check_manifest(manifest: CropTable) -> None:
    if (subject_count := len(manifest.filter_by("split", TRAIN).list_unique("user_id"))) < 2:
        raise InputError(f"Training requires at least 2 subjects; {manifest.path} has {subject_count}. Add subjects.")
    if not (
        manifest.is_in("split", TEST).any() or (manifest.split_config and manifest.split_config.test_fraction == 0)
    ):
        raise InputError(f"{manifest.path} has no test rows. Rerun 'periprep split'; --test-fraction 0 allows that.")
    check_no_leaked_images(manifest)


def build_training_set(manifest: CropTable, config: RunConfig) -> TrainingSet:
    table = manifest.take(get_training_mask(manifest, config)).filter_by_side(config.side)
    if len(table.list_unique("user_id")) < 2:
        raise InputError(f"{table.path} has fewer than 2 training subjects for side {config.side}. Omit --side.")
    class_ids, classes = np.unique(table.to_numpy("class_id"), return_inverse=True)
    opposite_ids = table.to_numpy("opposite_class_id")
    opposites = np.where(np.isin(opposite_ids, class_ids), np.searchsorted(class_ids, opposite_ids), -1)
    is_validation = select_validation_rows(table, classes, config.validation_fraction, config.seed)
    # A step must have room for each crop's class and its opposite, and as many others.
    sample_size = max(config.sampled_class_count or len(class_ids), 4 * config.batch_size)
    step_class_count = sample_size if len(class_ids) > _MAX_UNSAMPLED_FACTOR * sample_size else len(class_ids)
    held_out = select_calibration_rows(manifest, config)
    validation_table = held_out if len(held_out) else table.take(is_validation)
    return TrainingSet(table, classes, opposites, is_validation, len(class_ids), step_class_count, validation_table)


def select_calibration_rows(manifest: CropTable, config: RunConfig) -> CropTable:
    is_held_out = manifest.is_in("split", TRAIN) & manifest.is_in("user_id", *config.calibration_subjects)
    return manifest.take(is_held_out).filter_by_side(config.side)
