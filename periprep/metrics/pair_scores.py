"""Rates of an explicit list of scored pairs, with intervals over subjects.

A subject occurs in few listed pairs, so a bootstrap would count each impostor pair's variance up to three times. Each
rate is therefore linearized into one term per pair, and pairs that share a subject may be correlated.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from periprep.codes import combine_codes
from periprep.metrics.error_rates import DETCurve
from periprep.metrics.intervals import (
    MIN_SUBJECTS,
    MeanInterval,
    compute_t_critical,
    compute_wilson_interval,
    count_effective_subjects,
)
from periprep.types import Codes, Floats, Indices, Mask


class Estimate(NamedTuple):
    value: float
    influence: Floats  # each pair's term of the estimate's error
    trial_count: int
    subject_count: int  # the effective number of subjects behind it
    threshold_variance: float = 0  # of the choice of threshold, which no pair's term holds


@dataclass(frozen=True)
class PairScores:
    scores: Floats  # on any scale; NaN for a failed pair, which never matches
    is_genuine: Mask
    subjects: Codes  # pairs × 2; -1 if unknown, which leaves the intervals undefined

    def __getitem__(self, selection: Mask | Indices) -> PairScores:
        return PairScores(self.scores[selection], self.is_genuine[selection], self.subjects[selection])

    @property
    def is_scored(self) -> Mask:
        return ~np.isnan(self.scores)

    @cached_property
    def curve(self) -> DETCurve:
        """Failed pairs have the score -inf."""
        scores, bins = np.unique(np.where(self.is_scored, self.scores, -np.inf), return_inverse=True)
        counts = (np.bincount(bins[mask], minlength=len(scores)) for mask in (self.is_genuine, ~self.is_genuine))
        return DETCurve(scores, *counts)

    def estimate_mean(self, values: Mask, weights: Mask | Floats) -> Estimate | None:
        """Return None if all weights are 0."""
        if not (total := float(weights.sum())):
            return None
        mean, is_included = float(weights[values].sum()) / total, weights > 0
        subject_count = count_effective_subjects(np.bincount(self.subjects[is_included].ravel() + 1)[1:])
        return Estimate(mean, (values - mean) * weights / total, int(is_included.sum()), subject_count)

    def estimate_fmr(self, threshold: float) -> Estimate | None:
        return self.estimate_mean(self.scores >= threshold, ~self.is_genuine)

    def estimate_fnmr(self, threshold: float) -> Estimate | None:
        return self.estimate_mean(~(self.scores >= threshold), self.is_genuine)

    def estimate_eer(self) -> Estimate | None:
        if not self.curve.has_both_classes:
            return None
        fmr, fnmr, fnmr_weight = self._linearize_curve(self.curve.eer_index)
        influence = (1 - fnmr_weight) * fnmr.influence + fnmr_weight * fmr.influence
        return Estimate(self.curve.eer, influence, fmr.trial_count + fnmr.trial_count, fnmr.subject_count)

    def estimate_fnmr_at_fmr(self, target_fmr: float) -> Estimate:
        """The error includes that of the threshold."""
        fmr, fnmr, fnmr_weight = self._linearize_curve(self.curve.find_fmr_index(target_fmr))
        return fnmr._replace(influence=fnmr.influence + fnmr_weight / (1 - fnmr_weight) * fmr.influence)

    def compute_interval(self, estimate: Estimate | None) -> list[float] | None:
        if estimate is None or estimate.subject_count < MIN_SUBJECTS:
            return None
        variance = self._compute_variance(estimate.influence, estimate.subject_count) + estimate.threshold_variance
        critical_value = compute_t_critical(estimate.subject_count - 1)
        return compute_wilson_interval(estimate.value, variance, estimate.trial_count, critical_value)

    def summarize_estimate(self, key: str, estimate: Estimate | None) -> dict[str, Any]:
        return {key: estimate and estimate.value, f"{key}_ci95": self.compute_interval(estimate)}

    def compute_difference(self, estimate: Estimate | None, baseline: Estimate | None) -> MeanInterval:
        """Both estimates are of these pairs, from different scores."""
        if estimate is None or baseline is None:
            return MeanInterval()
        difference, count = estimate.value - baseline.value, min(estimate.subject_count, baseline.subject_count)
        if count < MIN_SUBJECTS:
            return MeanInterval(difference)
        variance = self._compute_variance(estimate.influence - baseline.influence, count)
        variance += (
            estimate.threshold_variance + baseline.threshold_variance
        ) / 2  # both thresholds fit the same noise
        # Two models that agree on a few pairs may still differ, so one more disagreement is assumed.
        half_width = compute_t_critical(count - 1) * math.sqrt(variance + estimate.trial_count**-2)
        return MeanInterval(difference, max(difference - half_width, -1), min(difference + half_width, 1))

    def cross_validate_thresholds(self, folds: Codes) -> Floats:
        """For each fold: the lowest score of the other folds that maximizes their accuracy as a threshold."""
        order = np.flatnonzero(self.is_scored)
        order = order[np.argsort(self.scores[order])]
        scores, gains, folds_by_score = self.scores[order], np.where(self.is_genuine[order], -1, 1), folds[order]
        thresholds = []
        for fold in range(folds.max() + 1):
            is_other = folds_by_score != fold
            candidates = np.append(scores[is_other], np.inf)
            first_indices = np.flatnonzero(np.append(True, candidates[1:] > candidates[:-1]))
            totals = np.cumulative_sum(gains[is_other], include_initial=True)[first_indices]
            thresholds.append(candidates[first_indices[totals.argmax()]])
        return np.array(thresholds)

    def _linearize_curve(self, index: int) -> tuple[Estimate, Estimate, float]:
        """Return both rates at a threshold, and the FNMR's part of their absolute change around it."""
        curve, threshold = self.curve, self.curve.thresholds[index]
        fmr, fnmr = self.estimate_fmr(threshold), self.estimate_fnmr(threshold)
        assert fmr and fnmr
        # Half of the rarer error is wide enough for a stable slope; a few pairs are added for perfect separation.
        half_width = min(fmr.value, fnmr.value) / 2 + 3 / min(fmr.trial_count, fnmr.trial_count)
        differences = curve.fnmr - curve.fmr
        low, high = np.searchsorted(differences, differences[index] + np.array([-2, 2]) * half_width)
        low, high = max(low - 1, 0), min(high, len(differences) - 1)
        fnmr_change, fmr_change = curve.fnmr[high] - curve.fnmr[low], curve.fmr[low] - curve.fmr[high]
        return fmr, fnmr, float(fnmr_change / (fnmr_change + max(fmr_change, 1 / fmr.trial_count)))

    @cached_property
    def _dyads(self) -> Codes:
        return combine_codes(self.subjects.min(axis=1), self.subjects.max(axis=1))

    def _compute_variance(self, influence: Floats, subject_count: int) -> float:
        """The dyadic cluster-robust estimator, and at least the variance for independent pairs of subjects."""
        is_between = self.subjects[:, 0] != self.subjects[:, 1]
        terms = np.column_stack([influence, influence * is_between])
        by_subject = np.bincount(self.subjects.ravel(), terms.ravel())
        by_dyad, counted_twice = (np.bincount(self._dyads, column) for column in terms.T)
        variance = max(by_subject @ by_subject - counted_twice @ counted_twice, by_dyad @ by_dyad)
        return float(variance) * subject_count / (subject_count - 1)
