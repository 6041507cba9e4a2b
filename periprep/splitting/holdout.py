"""Selection of validation rows. They come from the train split, never from test."""

import numpy as np

from periprep.formats.crop_table import CropTable
from periprep.leakage.grouping import group_by_capture
from periprep.splitting.protocols import SplitGroups, split_by_capture
from periprep.types import Codes, Mask


def select_validation_rows(table: CropTable, classes: Codes, fraction: float, seed: int) -> Mask:
    if not fraction:
        return np.zeros(len(table), bool)
    subjects = table.factorize("user_id")
    groups = SplitGroups(subjects, subjects, group_by_capture(table))
    [is_validation] = split_by_capture(groups, fraction, None, np.random.default_rng(seed))
    return is_validation & np.isin(classes, classes[~is_validation])
