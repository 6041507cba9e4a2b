"""The rates of all pairs of a comparison set, with their bootstrap counts."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from periprep.comparison.comparison_set import ComparisonSet
from periprep.comparison.pairs import PairSet
from periprep.comparison.similarity import EXCLUDED_BIN, quantize_thresholds
from periprep.metrics.bootstrap import BootstrapAccumulator, SubjectBootstrap
from periprep.metrics.error_rates import REPORTED_FMRS, DETCurve
from periprep.metrics.eye_errors import EyeErrorAccumulator
from periprep.metrics.histograms import COARSE_WIDTH, ScoreHistogram, build_det_curve
from periprep.metrics.identification import CMCAccumulator
from periprep.types import Counts

_SAMPLED_PAIR_COUNT = 16_000_000  # enough to locate the threshold of an eighth of the lowest reported FMR


class ErrorRates:
    """The rates of one subset of pairs. Only the first histogram may contain genuine pairs.

    `thresholds` are those at which `accumulator` must resample the FMR and the FNMR.
    """

    def __init__(
        self, bootstrap: SubjectBootstrap, *histograms: ScoreHistogram, thresholds: Sequence[float] = ()
    ) -> None:
        self.histograms, estimate = histograms, build_det_curve(*histograms)
        self.mated_subject_count = len(np.unique(bootstrap.subjects[histograms[0].best_genuine_bins != EXCLUDED_BIN]))
        fmrs = list(filter(estimate.meets_rule_of_30, REPORTED_FMRS))
        self.accumulator = BootstrapAccumulator(estimate, bootstrap, fmrs, thresholds)
        self.estimated_eer_bin = _get_eer_bin(estimate) if estimate.has_both_classes else None

    @property
    def pair_sets(self) -> list[PairSet]:
        return [pair_set for histogram in self.histograms for pair_set in histogram.pair_sets]

    @cached_property
    def curve(self) -> DETCurve:
        """Valid after `accumulate_pairs`."""
        return build_det_curve(*self.histograms)

    @property
    def eer_bin(self) -> int:
        return _get_eer_bin(self.curve)

    def export_curve(self) -> dict[str, list[float]]:
        """Return the downsampled curve, and the bootstrap replicates of its EER."""
        replicates = np.nan_to_num(self.accumulator.resample_eer(), nan=self.curve.eer)
        return self.curve.downsample() | {"replicates": replicates.round(7).tolist()}


class PerformanceStatistics:
    def __init__(self, comparisons: ComparisonSet) -> None:
        row_count, labels = len(comparisons.image), comparisons.labels
        same_side = comparisons.build_same_side_pairs()
        fraction = get_sample_fraction(same_side)
        self.bootstrap = SubjectBootstrap(labels.subject)
        self.same_side_histogram = ScoreHistogram(same_side, row_count, fraction)
        self.cross_side_histogram = ScoreHistogram(comparisons.build_cross_side_pairs(), row_count, fraction)
        self.all_pairs = ErrorRates(self.bootstrap, self.same_side_histogram, self.cross_side_histogram)
        self.same_side = ErrorRates(self.bootstrap, self.same_side_histogram)
        self.cmc = CMCAccumulator(self.same_side_histogram.best_genuine_bins, comparisons.is_probe, labels.class_id)
        eer_bin = self.same_side.estimated_eer_bin
        self.eye_errors = None if eer_bin is None else EyeErrorAccumulator(comparisons, eer_bin)
        accumulate_pairs(self.same_side_histogram, [self.all_pairs, self.same_side], self.cmc, self.eye_errors)
        accumulate_pairs(self.cross_side_histogram, [self.all_pairs], self.cmc)
        if comparisons.is_whole_image:
            self.fused, self.same_side = self.same_side, measure_pairs([], self.bootstrap)
        else:
            self.fused = measure_pairs(comparisons.build_fused_pairs(), self.bootstrap)

    def get_pair_subsets(self) -> dict[str, ErrorRates]:
        """Keyed by the suffix of their keys in `metrics.json`."""
        return {"": self.all_pairs, "_same_side": self.same_side, "_fused": self.fused}

    def get_histograms_by_pair_type(self) -> dict[str, Counts]:
        same_side, cross_side = self.same_side_histogram, self.cross_side_histogram
        return {
            "genuine": same_side.genuine,
            "own_other_eye": cross_side.same_subject_impostor,
            "impostor_same_side": same_side.impostor,
            "impostor_other_side": cross_side.impostor - cross_side.same_subject_impostor,
        }


def get_sample_fraction(pair_sets: list[PairSet]) -> float:
    """Sampling saves time only if it skips most pairs."""
    pair_count = sum(pair_set.pair_count for pair_set in pair_sets)
    return 1 if pair_count < 2 * _SAMPLED_PAIR_COUNT else float(np.sqrt(_SAMPLED_PAIR_COUNT / pair_count))


def measure_pairs(
    pair_sets: list[PairSet], bootstrap: SubjectBootstrap, thresholds: Sequence[float] = ()
) -> ErrorRates:
    histogram = ScoreHistogram(pair_sets, len(bootstrap.subjects), get_sample_fraction(pair_sets))
    accumulate_pairs(histogram, [rates := ErrorRates(bootstrap, histogram, thresholds=thresholds)])
    return rates


def accumulate_pairs(
    histogram: ScoreHistogram,
    subsets: list[ErrorRates],
    cmc: CMCAccumulator | None = None,
    eye_errors: EyeErrorAccumulator | None = None,
) -> None:
    if not histogram.is_exact:
        histogram.discard_estimate()
    min_bin = max(min(rates.accumulator.min_bin for rates in subsets) // COARSE_WIDTH * COARSE_WIDTH, EXCLUDED_BIN + 1)
    for block in (block for pair_set in histogram.pair_sets for block in pair_set.iter_blocks()):
        high_impostors = block.select_impostors(block.impostor >= min_bin)
        if not histogram.is_exact:
            histogram.add_coarse_impostors(block, high_impostors)
        for rates in subsets:
            rates.accumulator.add_block(block, high_impostors)
        if eye_errors:
            eye_errors.add_block(block, high_impostors)
        if cmc:
            cmc.add_block(block)


def _get_eer_bin(curve: DETCurve) -> int:
    return int(quantize_thresholds(curve.thresholds[[curve.eer_index]])[0])
