"""Statistics of a rate over several runs."""

import math
from typing import NamedTuple

import numpy as np

from periprep.metrics.intervals import MIN_SUBJECTS, MeanInterval, compute_t_critical
from periprep.types import Floats


class MeanStd(NamedTuple):
    mean: float | None = None
    std: float | None = None


def compute_mean_std(values: list[float]) -> MeanStd:
    return MeanStd(float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None)


def compute_mean_interval(values: Floats, replicates: Floats, subject_count: int) -> MeanInterval:
    """`replicates` is runs × bootstrap replicates. The interval covers the variance of both subjects and runs."""
    mean, run_count = float(values.mean()), len(values)
    if subject_count < MIN_SUBJECTS:
        return MeanInterval(mean)
    half_width = compute_t_critical(subject_count - 1) * float(replicates.mean(axis=0).std(ddof=1))
    if run_count > 1:
        standard_error = float(np.std(values, ddof=1)) / math.sqrt(run_count)
        half_width = math.hypot(half_width, compute_t_critical(run_count - 1) * standard_error)
    return MeanInterval(mean, mean - half_width, mean + half_width)
