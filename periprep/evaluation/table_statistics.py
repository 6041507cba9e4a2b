"""Descriptive statistics of a crop table, for `inspect`."""

from dataclasses import dataclass

import numpy as np

from periprep.acquisition import Status
from periprep.formats.crop_table import CropTable
from periprep.formats.schema import QUALITY_COLUMNS
from periprep.types import Counts, Floats


@dataclass(frozen=True)
class TableStatistics:
    image_count: int
    subject_count: int
    class_sizes: Counts
    status_counts: dict[str, int]
    quality: dict[str, Floats]  # each measured column's values, for the rows with status OK


def compute_table_statistics(table: CropTable) -> TableStatistics:
    labeled = table.select("user_id", "class_id").take(table.is_labeled_crop)
    cropped = table.select(*QUALITY_COLUMNS).take(table.is_in("status", Status.OK))
    return TableStatistics(
        image_count=len(table.rows["source"].unique()),
        subject_count=len(labeled.rows["user_id"].unique()),
        class_sizes=np.unique(labeled.to_numpy("class_id"), return_counts=True)[1],
        status_counts=dict(
            zip(table.list_unique("status"), np.bincount(table.factorize("status")).tolist(), strict=True)
        ),
        quality={column: cropped.to_numpy(column) for column in QUALITY_COLUMNS if cropped.is_valid(column).any()},
    )
