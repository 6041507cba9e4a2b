"""Closed-set identification. A probe's rank is 1 plus the number of other classes that score at least as high."""

import numpy as np

from periprep.comparison.pairs import ScoreBlock
from periprep.comparison.similarity import BIN_COUNT, EXCLUDED_BIN, ScoreBins
from periprep.types import Codes, Floats, Indices, Mask

MAX_RANK = 50


class CMCAccumulator:
    def __init__(self, best_genuine_bins: ScoreBins, is_probe: Mask, class_ids: Codes) -> None:
        is_mated_probe = is_probe & (best_genuine_bins != EXCLUDED_BIN)
        self.probe_indices: Indices = np.flatnonzero(is_mated_probe)
        self._best_genuine_bins = np.where(is_mated_probe, best_genuine_bins, BIN_COUNT)
        self._class_ids, self._class_count = class_ids, int(class_ids.max()) + 1
        self._outranking_counts = np.zeros(len(class_ids), np.int64)
        # Each probe meets the classes in sorted order, so only the last class can recur in the next block.
        self._last_classes = np.full(len(class_ids), -1)

    def add_block(self, block: ScoreBlock) -> None:
        pairs = block.select_impostors(block.impostor >= self._best_genuine_bins[block.reference_indices])
        self._count_outranking_classes(pairs.reference_indices, pairs.probe_indices)
        pairs = block.select_impostors(block.impostor >= self._best_genuine_bins[block.probe_indices, None])
        self._count_outranking_classes(pairs.probe_indices, pairs.reference_indices)

    def get_hits(self, rank: int) -> Floats:
        """For each probe, 1 if its rank is at most `rank`."""
        return (self._outranking_counts[self.probe_indices] < rank).astype(np.float64)

    def _count_outranking_classes(self, probes: Indices, impostors: Indices) -> None:
        classes = self._class_ids[impostors]
        is_new = classes != self._last_classes[probes]
        probe_class_pairs = np.unique(probes[is_new] * self._class_count + classes[is_new])
        np.add.at(self._outranking_counts, probe_class_pairs // self._class_count, 1)
        self._last_classes[probes] = classes
        self._best_genuine_bins[probes[self._outranking_counts[probes] >= MAX_RANK]] = BIN_COUNT
