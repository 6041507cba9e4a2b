"""The rates, intervals and counts of `metrics.json`, with the reason for each missing value."""

from typing import Any

import numpy as np

from periprep.comparison.similarity import dequantize_scores
from periprep.metrics.bootstrap import SubjectBootstrap
from periprep.metrics.error_rates import MIN_FALSE_MATCHES, REPORTED_FMRS, DETCurve
from periprep.metrics.identification import MAX_RANK
from periprep.metrics.intervals import MIN_SUBJECTS
from periprep.metrics.performance import ErrorRates, PerformanceStatistics


def summarize_performance(statistics: PerformanceStatistics) -> dict[str, Any]:
    metrics: dict[str, Any] = {}
    missing: dict[str, str] = {}
    for key_suffix, rates in statistics.get_pair_subsets().items():
        metrics |= summarize_rates(rates, statistics.bootstrap, key_suffix)
        missing |= _explain_missing_rates(rates.curve, key_suffix)
    metrics |= _summarize_ranks(statistics)
    if metrics["rank1"] is None:
        missing |= dict.fromkeys(["rank1", "rank5"], missing["eer"])
    if statistics.all_pairs.mated_subject_count < MIN_SUBJECTS:
        missing["intervals"] = f"the bootstrap requires at least {MIN_SUBJECTS} subjects with genuine pairs"
    return metrics | _summarize_pair_types(statistics) | {"missing": missing}


def summarize_rates(rates: ErrorRates, bootstrap: SubjectBootstrap, suffix: str) -> dict[str, Any]:
    curve, accumulator, subject_count = rates.curve, rates.accumulator, rates.mated_subject_count
    counts: dict[str, Any] = {"genuine_pairs": curve.genuine_count, "impostor_pairs": curve.impostor_count}
    counts["genuine_subjects"] = subject_count
    at_fmr: dict[str, Any] = dict.fromkeys(map(str, REPORTED_FMRS))
    values: list[Any] = [None] * 4
    if curve.has_both_classes:
        counts["at_eer"] = _count_errors(curve, curve.eer_index)
        interval = bootstrap.compute_interval(
            curve.eer, accumulator.resample_eer(), 2 * curve.genuine_count, subject_count
        )
        values = [curve.eer, interval, curve.auc, curve.d_prime]
        for target_fmr in filter(curve.meets_rule_of_30, REPORTED_FMRS):
            index = curve.find_fmr_index(target_fmr)
            fmr, fnmr = float(curve.fmr[index]), float(curve.fnmr[index])
            interval = bootstrap.compute_interval(
                fnmr, accumulator.resample_fnmr(target_fmr), curve.genuine_count, subject_count
            )
            at_fmr[str(target_fmr)] = {"fnmr": fnmr, "fnmr_ci95": interval, "fmr": fmr, **_count_errors(curve, index)}
    keys = [key.format(suffix) for key in ("eer{}", "eer{}_ci95", "auc{}", "d_prime{}", "at_fmr{}", "counts{}")]
    return dict(zip(keys, [*values, at_fmr, counts], strict=True))


def _count_errors(curve: DETCurve, index: int) -> dict[str, Any]:
    return {
        "threshold": min(float(curve.thresholds[index]), 1.000001),
        "false_matches": int(curve.false_matches[index]),
        "false_non_matches": int(curve.false_non_matches[index]),
    }


def _explain_missing_rates(curve: DETCurve, suffix: str) -> dict[str, str]:
    if curve.has_both_classes:
        return {
            f"at_fmr{suffix}.{fmr}": f"requires {MIN_FALSE_MATCHES / fmr:,.0f} impostor pairs, "
            f"got {curve.impostor_count:,}"
            for fmr in REPORTED_FMRS
            if not curve.meets_rule_of_30(fmr)
        }
    if curve.impostor_count:
        reason = "no genuine pair: requires two captures of one eye, from two sessions if pairs are cross-session"
    elif suffix == "_fused" and not curve.genuine_count:
        reason = "too few captures have both eyes"
    else:
        reason = "no impostor pair: requires two subjects"
    return {f"eer{suffix}": reason}


def _summarize_ranks(statistics: PerformanceStatistics) -> dict[str, Any]:
    cmc, bootstrap, subject_count = statistics.cmc, statistics.bootstrap, statistics.all_pairs.mated_subject_count
    metrics: dict[str, Any] = dict.fromkeys(["rank1", "rank1_ci95", "rank5", "rank5_ci95", "cmc"])
    metrics["rank_probes"] = probe_count = len(cmc.probe_indices)
    if statistics.all_pairs.curve.has_both_classes:
        metrics["cmc"] = [float(cmc.get_hits(rank).mean()) for rank in range(1, MAX_RANK + 1)]
        for rank in (1, 5):
            metrics[f"rank{rank}"] = rate = metrics["cmc"][rank - 1]
            replicates = bootstrap.resample_mean(cmc.probe_indices, cmc.get_hits(rank))
            metrics[f"rank{rank}_ci95"] = bootstrap.compute_interval(rate, replicates, probe_count, subject_count)
    return metrics


def _summarize_pair_types(statistics: PerformanceStatistics) -> dict[str, Any]:
    """These test the paper's premise that a subject's two eyes are similar."""
    histograms, scores = statistics.get_histograms_by_pair_type(), {}
    for pair_type, counts in histograms.items():
        bins = np.flatnonzero(counts)
        mean = float(np.average(dequantize_scores(bins), weights=counts[bins])) if len(bins) else None
        scores[pair_type] = {"mean": mean, "pairs": int(counts.sum())}
    rates, fraction = statistics.all_pairs, None
    if rates.curve.has_both_classes and (false_match_count := rates.curve.false_matches[rates.curve.eer_index]):
        fraction = float(histograms["own_other_eye"][rates.eer_bin :].sum() / false_match_count)
    return {"scores": scores, "own_eye_share_of_false_accepts": fraction}
