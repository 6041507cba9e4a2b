"""Confidence intervals from a bootstrap over subjects. An impostor pair's weight is the product of both counts."""

import math
from collections.abc import Sequence
from functools import cached_property
from statistics import NormalDist

import numpy as np

from periprep.comparison.pairs import ScoreBlock, ScoredPairs
from periprep.comparison.similarity import BIN_COUNT, EXCLUDED_BIN, quantize_thresholds
from periprep.metrics.error_rates import DETCurve
from periprep.metrics.intervals import (
    MIN_SUBJECTS,
    compute_t_critical,
    compute_wilson_interval,
    count_effective_subjects,
)
from periprep.types import Codes, Floats, Indices

REPLICATE_COUNT = 1000
# More subjects are merged into fixed random clusters, which estimates the same variance in bounded memory.
_MAX_CLUSTERS = 250
_EER_OFFSETS = np.linspace(-1, 1, 33)
_FMR_FACTORS = 2.0 ** np.arange(-3, 3.5, 0.75)


class SubjectBootstrap:
    """The seed is fixed, so the replicates of two models on the same subjects are paired."""

    def __init__(self, subjects: Codes) -> None:
        self.subjects, self.subject_count = subjects, int(subjects.max()) + 1
        self.cluster_count = count = min(self.subject_count, _MAX_CLUSTERS)
        rng = np.random.default_rng(0)
        self.clusters: Codes = (rng.permutation(self.subject_count) % count)[subjects]
        self.weights = rng.multinomial(count, np.full(count, 1 / count), REPLICATE_COUNT).astype(np.float64)

    def resample_mean(self, indices: Indices, values: Floats) -> Floats:
        sums = self.weights @ np.bincount(self.clusters[indices], values, self.cluster_count)
        counts = self.weights @ np.bincount(self.clusters[indices], minlength=self.cluster_count)
        return np.asarray(sums / np.where(counts > 0, counts, np.nan))

    def compute_interval(
        self, estimate: float, replicates: Floats, trial_count: int, mated_subject_count: int
    ) -> list[float] | None:
        """The union of the percentile and Wilson intervals. The former undercovers if few subjects cause the errors."""
        if (count := min(mated_subject_count, self.cluster_count)) < MIN_SUBJECTS:
            return None
        critical_value = compute_t_critical(count - 1) * math.sqrt(count / (count - 1))
        percentiles = np.nanquantile(replicates, [NormalDist().cdf(sign * critical_value) for sign in (-1, 1)])
        wilson = compute_wilson_interval(estimate, float(np.nanvar(replicates)), trial_count, critical_value)
        bounds = [*percentiles, *wilson]
        return [max(float(min(bounds)), 0.0), min(float(max(bounds)), 1.0)]


class BootstrapAccumulator:
    """Pair counts for each pair of clusters, on the grid of thresholds that resampled rates can reach."""

    def __init__(
        self, curve: DETCurve, bootstrap: SubjectBootstrap, fmrs: Sequence[float], thresholds: Sequence[float]
    ) -> None:
        self._bootstrap, grid = bootstrap, [*thresholds, np.inf]
        if curve.has_both_classes:
            # The EER's deviation is largest if each subject has either only errors or none.
            half_width = 5 * math.sqrt(max(curve.eer, 0.5 / bootstrap.subject_count) / bootstrap.subject_count)
            eer_indices = np.searchsorted(curve.fnmr - curve.fmr, half_width * _EER_OFFSETS * np.abs(_EER_OFFSETS))
            fmr_indices = np.searchsorted(-curve.fmr, -np.outer(fmrs, _FMR_FACTORS).ravel())
            indices = np.concatenate([eer_indices, eer_indices - 1, fmr_indices]).clip(1, len(curve.scores))
            grid += curve.thresholds[indices].tolist()
        bins = np.unique(quantize_thresholds(np.array(grid)))
        self.min_bin = int(bins[0])
        self._step_count = len(bins) + 1
        self._step_by_bin = np.repeat(np.arange(self._step_count, dtype=np.uint8), np.diff([0, *bins, BIN_COUNT + 1]))
        self._genuine = np.zeros((bootstrap.cluster_count, self._step_count))
        self._pair_counts = np.zeros((bootstrap.cluster_count,) * 2)
        self._impostor = np.zeros((*self._pair_counts.shape, self._step_count))

    def add_block(self, block: ScoreBlock, high_impostors: ScoredPairs) -> None:
        """`high_impostors` holds the block's impostor pairs at or above `min_bin`."""
        clusters, count = self._bootstrap.clusters, self._bootstrap.cluster_count

        def get_cells(pairs: ScoredPairs) -> Indices:
            return clusters[pairs.probe_indices] * count + clusters[pairs.reference_indices]

        np.add.at(self._genuine, (clusters[block.genuine.probe_indices], self._step_by_bin[block.genuine.bins]), 1.0)
        steps = self._step_by_bin[high_impostors.bins]
        np.add.at(self._impostor.ravel(), get_cells(high_impostors) * self._step_count + steps, 1.0)
        axes = (block.probe_indices, block.reference_indices)
        rows, columns = (np.bincount(clusters[indices], minlength=count) for indices in axes)
        self._pair_counts[rows > 0] += np.outer(rows[rows > 0], columns)
        if block.has_mated_pairs:
            excluded = block.select_impostors(block.impostor == EXCLUDED_BIN)
            np.add.at(self._pair_counts.ravel(), get_cells(excluded), -1.0)

    def resample_eer(self) -> Floats:
        fmr, fnmr = self._rates
        return _interpolate_zero_crossing(fnmr - fmr, fnmr)

    def resample_fnmr(self, target_fmr: float) -> Floats:
        fmr, fnmr = self._rates
        return _interpolate_zero_crossing(target_fmr - fmr, fnmr)

    def resample_rates(self, threshold: float) -> tuple[Floats, Floats]:
        """Return the FMR and the FNMR at one of the constructor's thresholds."""
        step = self._step_by_bin[quantize_thresholds(np.array([threshold]))[0]]
        fmr, fnmr = self._rates
        return fmr[:, step], fnmr[:, step]

    @property
    def impostor_cluster_count(self) -> int:
        return count_effective_subjects(self._pair_counts.sum(axis=0) + self._pair_counts.sum(axis=1))

    @cached_property
    def _rates(self) -> tuple[Floats, Floats]:
        """FMR and FNMR by replicate and threshold, from accepting all pairs to rejecting all."""
        weights = self._bootstrap.weights
        false_matches = np.zeros((REPLICATE_COUNT, self._step_count + 1))
        accepted = np.zeros_like(self._pair_counts)
        for step in reversed(range(self._step_count)):
            accepted = accepted + self._impostor[:, :, step] if step else self._pair_counts
            # Pairs within a cluster are weighted by its count, not by the square.
            within_cluster_excess = (weights**2 - weights) @ accepted.diagonal()
            false_matches[:, step] = ((weights @ accepted) * weights).sum(axis=1) - within_cluster_excess
        false_non_matches = np.pad(weights @ self._genuine.cumsum(axis=1), ((0, 0), (1, 0)))
        with np.errstate(invalid="ignore"):
            return false_matches / false_matches[:, :1], false_non_matches / false_non_matches[:, -1:]


def _interpolate_zero_crossing(increasing: Floats, values: Floats) -> Floats:
    """For each row, interpolate `values` at the column where `increasing` crosses zero."""
    rows, columns = np.arange(len(increasing)), np.maximum((increasing >= 0).argmax(axis=1), 1)
    fraction = increasing[rows, columns - 1] / (increasing[rows, columns - 1] - increasing[rows, columns])
    return np.asarray(values[rows, columns - 1] * (1 - fraction) + values[rows, columns] * fraction)
