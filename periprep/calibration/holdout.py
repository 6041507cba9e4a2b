"""Selection of the calibration subjects. They come from the train split, and are excluded from training."""

from collections.abc import Sequence

import numpy as np

from periprep.calibration.estimation import TARGET_FMRS
from periprep.codes import combine_codes, find_first_indices
from periprep.enums import Side
from periprep.formats.crop_table import CropTable
from periprep.formats.schema import TRAIN
from periprep.leakage.grouping import group_by_capture, group_by_subject
from periprep.metrics.error_rates import MIN_FALSE_MATCHES

_MIN_TRAIN_SUBJECTS, _MIN_HELD_OUT_SUBJECTS, _MAX_HELD_OUT_FRACTION = 8, 3, 0.25
_TARGET_FMR = 0.005


def select_calibration_subjects(
    manifest: CropTable, fraction: float, seed: int, excluded: Sequence[str] = ()
) -> list[str]:
    """`excluded` are subjects that the initial weights were trained on."""
    train = manifest.filter_by("split", TRAIN)
    groups = group_by_subject(train.factorize("user_id"), captures := group_by_capture(train))
    if not fraction or (group_count := int(groups.max()) + 1) < _MIN_TRAIN_SUBJECTS:
        return []
    order = np.random.default_rng(seed).permutation(group_count)
    order = order[~np.isin(order, groups[train.is_in("user_id", *excluded)])]
    if len(order) < _MIN_HELD_OUT_SUBJECTS:
        return []
    min_count, max_count = (
        max(_MIN_HELD_OUT_SUBJECTS, round(group_count * f)) for f in (fraction, _MAX_HELD_OUT_FRACTION)
    )
    # Subjects with few captures yield few impostor pairs, so more subjects are needed.
    samples = find_first_indices(combine_codes(captures, train.factorize("side")))
    is_side = [train.is_in("side", side)[samples] for side in Side]
    crop_counts = np.stack([np.bincount(groups[samples], mask, group_count)[order] for mask in is_side])
    pair_counts = (crop_counts * (crop_counts.cumsum(axis=1) - crop_counts)).sum(axis=0).cumsum()
    if pair_counts[:max_count][-1] * TARGET_FMRS[0] < MIN_FALSE_MATCHES:
        return []
    required_count = np.searchsorted(pair_counts * _TARGET_FMR, MIN_FALSE_MATCHES) + 1
    selected_groups = order[: np.clip(required_count, min_count, max_count)]
    return sorted(train.take(np.isin(groups, selected_groups)).list_unique("user_id"))
