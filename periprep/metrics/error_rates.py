"""Error rates from genuine and impostor scores. A score at or above the threshold is a match."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from periprep.errors import InputError
from periprep.types import Counts, Floats

MIN_FALSE_MATCHES = 30  # Doddington's rule of 30
REPORTED_FMRS = (0.01, 0.001, 0.0001)


@dataclass(frozen=True)
class DETCurve:
    """The number of genuine and impostor pairs at each score, by ascending score."""

    scores: Floats
    genuine: Counts
    impostor: Counts

    @classmethod
    def from_sorted_scores(cls, bin_edges: Floats, genuine: Floats, impostor: Floats) -> DETCurve:
        counts = (np.diff(scores.searchsorted(bin_edges), append=len(scores)) for scores in (genuine, impostor))
        return cls(bin_edges, *counts)

    @cached_property
    def genuine_count(self) -> int:
        return int(self.genuine.sum())

    @cached_property
    def impostor_count(self) -> int:
        return int(self.impostor.sum())

    @property
    def has_both_classes(self) -> bool:
        return bool(self.genuine_count and self.impostor_count)

    @cached_property
    def thresholds(self) -> Floats:
        return np.append(self.scores, np.inf)

    @cached_property
    def false_matches(self) -> Counts:
        return self.impostor_count - np.cumulative_sum(self.impostor, include_initial=True)

    @cached_property
    def false_non_matches(self) -> Counts:
        return np.cumulative_sum(self.genuine, include_initial=True)

    @cached_property
    def fmr(self) -> Floats:
        return self.false_matches / self.impostor_count

    @cached_property
    def fnmr(self) -> Floats:
        return self.false_non_matches / self.genuine_count

    @cached_property
    def eer_index(self) -> int:
        """The threshold where FMR and FNMR are closest; on a tie, the lower one."""

        def compute_difference(index: int) -> int:  # in integers, so that rounding cannot break a tie
            false_matches, false_non_matches = int(self.false_matches[index]), int(self.false_non_matches[index])
            return abs(false_matches * self.genuine_count - false_non_matches * self.impostor_count)

        crossing_index = int(np.argmax(self.fnmr >= self.fmr))
        return min(crossing_index - 1, crossing_index, key=compute_difference)

    @property
    def eer(self) -> float:
        return float(self.fmr[self.eer_index] + self.fnmr[self.eer_index]) / 2

    @property
    def auc(self) -> float:
        """The probability that a genuine score exceeds an impostor score, with ties counted as half."""
        return float(self.genuine @ (1 - (self.fmr[:-1] + self.fmr[1:]) / 2)) / self.genuine_count

    @property
    def d_prime(self) -> float | None:
        (genuine_mean, genuine_std), (impostor_mean, impostor_std) = map(
            self.compute_moments, (self.genuine, self.impostor)
        )
        pooled_std = float(np.hypot(genuine_std, impostor_std)) / 2**0.5
        return (genuine_mean - impostor_mean) / pooled_std if pooled_std > 1e-12 else None

    def find_threshold_index(self, threshold: float) -> int:
        return int(np.searchsorted(self.scores, threshold))

    def find_fmr_index(self, fmr: float) -> int:
        """The lowest threshold whose FMR is at most `fmr`."""
        return int(np.argmax(self.fmr <= fmr))

    def get_rates(self, index: int) -> dict[str, float | None]:
        return {
            "fmr": float(self.fmr[index]) if self.impostor_count else None,
            "fnmr": float(self.fnmr[index]) if self.genuine_count else None,
        }

    def meets_rule_of_30(self, fmr: float) -> bool:
        return round(self.impostor_count * fmr, 6) >= MIN_FALSE_MATCHES

    def compute_moments(self, counts: Counts) -> tuple[float, float]:
        """Return the mean and the standard deviation of the scores, weighted by `counts`."""
        mean = np.average(self.scores, weights=counts)
        return float(mean), float(np.sqrt(np.average((self.scores - mean) ** 2, weights=counts)))

    def downsample(self, point_count: int = 150) -> dict[str, list[float]]:
        """Keep points that are evenly spaced on logarithmic axes."""
        rates = np.geomspace(1 / max(self.impostor_count, self.genuine_count), 1, point_count)
        groups = [np.searchsorted(-self.fmr, -rates), np.searchsorted(self.fnmr, rates), np.array([0, self.eer_index])]
        indices = np.unique(np.concatenate(groups))
        indices = indices[self.thresholds[indices] > -np.inf]  # no threshold matches a failed pair
        return {"fmr": self.fmr[indices].tolist(), "fnmr": self.fnmr[indices].tolist()}


def eer(genuine: ArrayLike, impostor: ArrayLike) -> float:
    """The mean of FMR and FNMR at the threshold where they are closest, as a fraction."""
    mated, non_mated = (np.sort(np.asarray(scores, np.float64), axis=None) for scores in (genuine, impostor))
    if not all(len(scores) and np.isfinite(scores[[0, -1]]).all() for scores in (mated, non_mated)):
        raise InputError("genuine and impostor must each contain at least one score, and only finite values.")

    def is_past_crossing(threshold: float) -> bool:
        false_matches = len(non_mated) - int(non_mated.searchsorted(threshold))
        return int(mated.searchsorted(threshold)) * len(non_mated) >= false_matches * len(mated)

    # Only the minimum and the scores adjacent to the crossing are needed as bin edges.
    bin_edges = []
    for scores in (mated, non_mated):
        index = bisect_left(scores, True, key=is_past_crossing)
        bin_edges += [scores[0], *scores[max(index - 1, 0) : index + 1]]
    return DETCurve.from_sorted_scores(np.unique(bin_edges), mated, non_mated).eer
