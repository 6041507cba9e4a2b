"""What all 95% intervals share."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from periprep.types import Counts, Floats

MIN_SUBJECTS = 5
_MAX_DEVIATIONS, _INTEGRATION_STEPS = 8, 20_000


class MeanInterval(NamedTuple):
    mean: float | None = None
    low: float | None = None
    high: float | None = None


@cache
def compute_t_critical(degrees_of_freedom: int, probability: float = 0.975) -> float:
    """A quantile of Student's t; by default, the critical value of a two-sided 95% interval.

    The density of arctan(t / sqrt(df)) is proportional to cos ** (df - 1), which is integrated without SciPy.
    """
    scale = math.sqrt(degrees_of_freedom)
    angles = np.linspace(0, min(math.pi / 2, _MAX_DEVIATIONS / scale), _INTEGRATION_STEPS)
    densities = np.cos((angles[1:] + angles[:-1]) / 2) ** (degrees_of_freedom - 1)
    cdf = np.cumulative_sum(densities, include_initial=True) / densities.sum()
    return scale * math.tan(np.interp(2 * probability - 1, cdf, angles))


def compute_wilson_interval(rate: float, variance: float, trial_count: int, critical_value: float) -> list[float]:
    """For the number of independent trials that would give `variance`, and at most `trial_count`."""
    trial_variance = rate * (1 - rate)
    z_squared_over_n = critical_value**2 * max(variance / trial_variance if trial_variance else 0, 1 / trial_count)
    center = rate + z_squared_over_n / 2
    half_width = math.sqrt(trial_variance * z_squared_over_n + z_squared_over_n**2 / 4)
    low, high = ((center + sign * half_width) / (1 + z_squared_over_n) for sign in (-1, 1))
    return [max(min(low, rate), 0.0), min(max(high, rate), 1.0)]


def count_effective_subjects(pair_counts: Floats | Counts) -> int:
    """Kish's effective size, from the pairs of each subject. It is small if a few subjects take part in most pairs."""
    return round(float(pair_counts.sum()) ** 2 / max(float(pair_counts @ pair_counts), 1))
