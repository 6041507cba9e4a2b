"""The one threshold at which a result and all its groups report their error rates."""

from typing import Any, NamedTuple

import numpy as np

from periprep import defaults
from periprep.formatting import format_percent
from periprep.metrics.bootstrap import SubjectBootstrap
from periprep.metrics.error_rates import REPORTED_FMRS, DETCurve
from periprep.metrics.pair_scores import PairScores
from periprep.metrics.performance import ErrorRates


class SharedThreshold(NamedTuple):
    value: float
    description: str

    def to_document(self) -> dict[str, Any]:
        return {"threshold": self.value, "threshold_source": self.description}


def select_threshold(curve: DETCurve, requested: float | None) -> SharedThreshold | None:
    if requested is not None:
        return SharedThreshold(requested, "given by --threshold")
    if not curve.has_both_classes:
        return None
    fmr = min((fmr for fmr in REPORTED_FMRS if fmr >= defaults.FMR and curve.meets_rule_of_30(fmr)), default=None)
    index = curve.find_fmr_index(fmr) if fmr else curve.eer_index
    purpose = f"an FMR of {format_percent(fmr)}" if fmr else "equal error rates"
    return SharedThreshold(get_finite_threshold(curve, index), f"set on these pairs for {purpose}")


def get_finite_threshold(curve: DETCurve, index: int) -> float:
    """JSON has no infinity."""
    return float(
        curve.scores[index] if index < len(curve.scores) else curve.scores[-1] + max(1e-6, abs(curve.scores[-1]) * 1e-6)
    )


def summarize_all_pairs(rates: ErrorRates, bootstrap: SubjectBootstrap, threshold: float) -> dict[str, Any]:
    """`rates` must have been measured with this threshold."""
    curve, accumulator, subject_count = rates.curve, rates.accumulator, rates.mated_subject_count
    index, counts = curve.find_threshold_index(threshold), (curve.impostor_count, curve.genuine_count)
    document: dict[str, Any] = {"genuine_pairs": curve.genuine_count, "impostor_pairs": curve.impostor_count}
    document |= {"genuine_subjects": subject_count, "threshold": threshold, **curve.get_rates(index)}
    document |= dict.fromkeys(["eer", "eer_ci95", "fmr_ci95", "fnmr_ci95"])
    if curve.has_both_classes:
        interval = bootstrap.compute_interval(curve.eer, accumulator.resample_eer(), 2 * counts[1], subject_count)
        document |= {"eer": curve.eer, "eer_ci95": interval}
    for position, (key, subjects) in enumerate((("fmr", accumulator.impostor_cluster_count), ("fnmr", subject_count))):
        if counts[position]:
            replicates = accumulator.resample_rates(threshold)[position]
            document[f"{key}_ci95"] = bootstrap.compute_interval(document[key], replicates, counts[position], subjects)
    return document


def summarize_listed_pairs(pairs: PairScores, threshold: float) -> dict[str, Any]:
    """FMR and FNMR are of the pairs with a score. The EER, FAR and FRR count the others as non-matches."""
    scored, genuine_count = pairs[pairs.is_scored], int(pairs.is_genuine.sum())
    document: dict[str, Any] = {"genuine_pairs": genuine_count, "impostor_pairs": len(pairs.scores) - genuine_count}
    document |= {"failed_pair_count": int(np.count_nonzero(~pairs.is_scored)), "threshold": threshold}
    for key, subset, estimate in (
        ("eer", pairs, pairs.estimate_eer()),
        ("fmr", scored, scored.estimate_fmr(threshold)),
        ("fnmr", scored, scored.estimate_fnmr(threshold)),
        ("far", pairs, pairs.estimate_fmr(threshold)),
        ("frr", pairs, pairs.estimate_fnmr(threshold)),
    ):
        document |= subset.summarize_estimate(key, estimate)
    return document
