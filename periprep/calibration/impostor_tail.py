"""Quantiles of the impostor scores, and their upper confidence bounds over subjects."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from periprep.comparison.similarity import to_fisher_z
from periprep.metrics.intervals import compute_t_critical
from periprep.types import Codes, Floats, Vectors

_CONFIDENCE = 0.95  # one-sided
# A few subjects seldom include the similar pairs that dominate the tail, so the jackknife underestimates the error.
ERROR_INFLATION = 2.0  # from scripts/fit_error_inflation.py
_MIN_TAIL_SUBJECT_PAIRS, _MAX_ANCHOR_FMR = 12, 0.1
_MAX_CLUSTERS = 500  # more subjects are merged, which bounds the memory
_MIN_Z, _BINS_PER_Z, _BIN_COUNT = -3, 200, 2100
_BIN_EDGES = _MIN_Z + np.arange(_BIN_COUNT + 1) / _BINS_PER_Z


class ImpostorDistribution:
    """For each subject, a histogram of the impostor scores that involve it, in Fisher's z."""

    def __init__(self, subject_count: int) -> None:
        self._histograms = np.zeros((min(subject_count, _MAX_CLUSTERS), _BIN_COUNT))
        self._is_present = np.zeros(subject_count, bool)

    @property
    def subject_count(self) -> int:
        return int(self._is_present.sum())

    @property
    def pair_count(self) -> float:
        return float(self._histograms.sum()) / 2

    @property
    def mean_score(self) -> float:
        return float(np.average(np.tanh(_BIN_EDGES[:-1] + 0.5 / _BINS_PER_Z), weights=self._histograms.sum(axis=0)))

    def add_scores(
        self, scores: Floats | Vectors, subjects: tuple[Codes, Codes], weights: Floats | None = None
    ) -> None:
        bins = ((to_fisher_z(scores) - _MIN_Z) * _BINS_PER_Z).astype(np.int64).clip(0, _BIN_COUNT - 1)
        for codes in subjects:
            cells = codes % len(self._histograms) * _BIN_COUNT + bins
            self._histograms += np.bincount(cells, weights, self._histograms.size).reshape(self._histograms.shape)
            self._is_present[codes] = True

    def estimate_thresholds(self, fmrs: Sequence[float]) -> Floats:
        return np.tanh(self._estimate_quantiles(self._histograms.sum(axis=0), fmrs))

    def estimate_upper_bounds(self, fmrs: Sequence[float], inflation: float = ERROR_INFLATION) -> Floats:
        """The standard error is from a delete-one-subject jackknife. `fmrs` is in descending order."""
        histograms, total = self._histograms[self._histograms.any(axis=1)], self._histograms.sum(axis=0) / 2
        replicates = np.array([self._estimate_quantiles((total - row).clip(min=0), fmrs) for row in histograms])
        standard_errors = inflation * np.sqrt((len(histograms) - 1) * replicates.var(axis=0))
        bounds = (
            self._estimate_quantiles(total, fmrs)
            + compute_t_critical(len(histograms) - 1, _CONFIDENCE) * standard_errors
        )
        return np.asarray(np.tanh(np.maximum.accumulate(bounds)))

    def _estimate_quantiles(self, histogram: Floats, fmrs: Sequence[float]) -> Floats:
        """Empirical down to the FMR that too few subject pairs determine; below that, a normal tail."""
        anchor_fmrs = np.maximum(fmrs, min(_MAX_ANCHOR_FMR, _MIN_TAIL_SUBJECT_PAIRS / math.comb(self.subject_count, 2)))
        cdf = np.cumulative_sum(histogram, include_initial=True) / histogram.sum()
        median, anchors = np.interp(0.5, cdf, _BIN_EDGES), np.interp(1 - anchor_fmrs, cdf, _BIN_EDGES)
        probit = np.vectorize(NormalDist().inv_cdf)
        return np.asarray(median + (anchors - median) * probit(fmrs) / probit(anchor_fmrs))
