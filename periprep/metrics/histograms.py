"""Exact score histograms, and the most extreme pairs."""

import numpy as np

from periprep.comparison.pairs import NO_PAIRS, PairSet, ScoreBlock, ScoredPairs
from periprep.comparison.similarity import BIN_COUNT, EXCLUDED_BIN, dequantize_scores
from periprep.metrics.error_rates import DETCurve

_MAX_EXTREME_PAIRS = 400
_COARSE_BITS = 7
COARSE_WIDTH = 2**_COARSE_BITS  # about 0.0001 of a score


class ScoreHistogram:
    """Construction adds all genuine pairs, and estimates the impostor counts from a fraction of the templates.

    The estimate locates the thresholds that the bootstrap needs, so that most pairs are scored only once.
    """

    def __init__(self, pair_sets: list[PairSet], row_count: int, sample_fraction: float) -> None:
        self.pair_sets, self.is_exact = pair_sets, sample_fraction >= 1
        self.genuine, self.impostor, self.same_subject_impostor = np.zeros((3, BIN_COUNT), np.int64)
        self.best_genuine_bins = np.full(row_count, EXCLUDED_BIN, np.intp)
        self.highest_impostors = self.lowest_genuine = NO_PAIRS
        for pair_set in pair_sets:
            for block in pair_set.iter_blocks(mated_only=not self.is_exact):
                self._add_mated_pairs(block)
                if self.is_exact:
                    self.add_impostors(block)
            for block in () if self.is_exact else pair_set.sample_templates(sample_fraction).iter_blocks():
                self.add_impostors(block)

    def discard_estimate(self) -> None:
        self.impostor[:], self.highest_impostors = 0, NO_PAIRS

    def add_impostors(self, block: ScoreBlock) -> None:
        np.add.at(self.impostor, block.impostor.ravel(), 1)
        self.impostor[EXCLUDED_BIN] = 0
        is_full = len(self.highest_impostors.bins) == _MAX_EXTREME_PAIRS
        self._keep_highest(
            block.select_impostors(block.impostor > (self.highest_impostors.bins[-1] if is_full else EXCLUDED_BIN))
        )

    def add_coarse_impostors(self, block: ScoreBlock, high_impostors: ScoredPairs) -> None:
        """Only `high_impostors` keep their exact bins. A coarse histogram of the others fits the cache."""
        coarse_count = BIN_COUNT // COARSE_WIDTH + 1
        counts = np.bincount(block.impostor.ravel() >> _COARSE_BITS, minlength=coarse_count)
        counts -= np.bincount(high_impostors.bins >> _COARSE_BITS, minlength=coarse_count)
        counts[0] = np.count_nonzero(block.impostor[block.impostor < COARSE_WIDTH]) if counts[0] else 0
        self.impostor[COARSE_WIDTH // 2 :: COARSE_WIDTH] += counts[: coarse_count - 1]
        np.add.at(self.impostor, high_impostors.bins, 1)
        self._keep_highest(high_impostors)

    def _keep_highest(self, pairs: ScoredPairs) -> None:
        if len(self.highest_impostors.bins) == _MAX_EXTREME_PAIRS:
            pairs = pairs[np.flatnonzero(pairs.bins > self.highest_impostors.bins[-1])]
        if len(pairs.bins):
            highest = self.highest_impostors + pairs
            self.highest_impostors = highest[np.argsort(-highest.bins, kind="stable")[:_MAX_EXTREME_PAIRS]]

    def _add_mated_pairs(self, block: ScoreBlock) -> None:
        np.add.at(self.same_subject_impostor, block.same_subject_impostor, 1)
        np.add.at(self.genuine, block.genuine.bins, 1)
        for indices in (block.genuine.probe_indices, block.genuine.reference_indices):
            np.maximum.at(self.best_genuine_bins, indices, block.genuine.bins)
        lowest = self.lowest_genuine + block.genuine
        self.lowest_genuine = lowest[np.argsort(lowest.bins, kind="stable")[:_MAX_EXTREME_PAIRS]]


def build_det_curve(*histograms: ScoreHistogram) -> DETCurve:
    genuine = np.sum([histogram.genuine for histogram in histograms], axis=0)
    impostor = np.sum([histogram.impostor for histogram in histograms], axis=0)
    bins = np.flatnonzero(genuine + impostor)
    return DETCurve(dequantize_scores(bins), genuine[bins], impostor[bins])
