"""Same-side errors attributed to individual eyes, for plots of error rate against quality."""

import numpy as np

from periprep.comparison.comparison_set import ComparisonSet
from periprep.comparison.pairs import ScoreBlock, ScoredPairs
from periprep.types import Floats

_QUANTILE_COUNT = 6


class EyeErrorAccumulator:
    def __init__(self, comparisons: ComparisonSet, threshold_bin: int) -> None:
        self._comparisons, self._threshold_bin = comparisons, threshold_bin
        self._genuine, self._false_non_matches, self._false_matches = np.zeros((3, len(comparisons.image)), np.int64)

    def add_block(self, block: ScoreBlock, high_impostors: ScoredPairs) -> None:
        for counts, pairs in (
            (self._genuine, block.genuine),
            (self._false_non_matches, block.genuine[block.genuine.bins < self._threshold_bin]),
            (self._false_matches, high_impostors[high_impostors.bins >= self._threshold_bin]),
        ):
            np.add.at(counts, pairs.probe_indices, 1)
            np.add.at(counts, pairs.reference_indices, 1)

    def compute_rates_by_quantile(self, values: Floats) -> tuple[list[float], dict[str, list[float]]]:
        """Group the probes by quantile of `values`, and return each group's median value and error rates."""
        comparisons, probes = self._comparisons, np.flatnonzero(self._comparisons.is_probe)
        groups = np.array_split(probes[np.argsort(values[probes])], min(_QUANTILE_COUNT, len(probes)))
        is_reference = ~comparisons.is_probe if comparisons.has_references else comparisons.is_probe
        sides, class_ids = comparisons.is_right.astype(int), comparisons.labels.class_id
        impostors = np.bincount(sides, is_reference)[sides] - np.bincount(class_ids, is_reference)[class_ids]
        ratios = {"FNMR": (self._false_non_matches, self._genuine), "FMR": (self._false_matches, impostors)}
        rates = {
            name: [float(errors[rows].sum() / total) if (total := pairs[rows].sum()) else np.nan for rows in groups]
            for name, (errors, pairs) in ratios.items()
        }
        return [float(np.median(values[rows])) for rows in groups], rates
