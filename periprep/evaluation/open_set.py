"""Open-set identification. Each probe is searched with its subject enrolled, and again without."""

from typing import Any

import numpy as np

from periprep.calibration.operating_points import get_threshold_at_fpir
from periprep.codes import find_first_indices
from periprep.comparison.pairs import PairSet, TemplateSet
from periprep.comparison.similarity import EXCLUDED_BIN, dequantize_scores
from periprep.evaluation.operating_point import get_finite_threshold
from periprep.formats.threshold_file import ThresholdTable
from periprep.metrics.pair_scores import PairScores

REPORTED_FPIRS = (0.1, 0.01, 0.001)
_MIN_FALSE_POSITIVES = 3
_MAX_ENROLLED_SUBJECTS = 10_000


def measure_open_set(pair_sets: list[PairSet], thresholds: ThresholdTable | None) -> dict[str, Any] | None:
    """Return None without both kinds of search. Single eyes are searched among the references of their side."""
    results = [_run_searches(pair_set, _select_gallery(pair_set)) for pair_set in pair_sets]
    searches = PairScores(*map(np.concatenate, zip(*(arrays for *arrays, _ in results), strict=True)))
    if not (curve := searches.curve).has_both_classes:
        return None
    gallery_size = max(size for *_, size in results)
    document: dict[str, Any] = {"gallery_size": gallery_size, "mated_searches": curve.genuine_count}
    document |= {"non_mated_searches": curve.impostor_count, "at_fpir": dict.fromkeys(map(str, REPORTED_FPIRS))}
    for target in (fpir for fpir in REPORTED_FPIRS if fpir * curve.impostor_count >= _MIN_FALSE_POSITIVES):
        index = curve.find_fmr_index(target)
        rates = searches.summarize_estimate("fnir", searches.estimate_fnmr_at_fmr(target))
        threshold = get_finite_threshold(curve, index)
        rates |= {"fpir": float(curve.fmr[index]), "threshold": threshold}
        document["at_fpir"][str(target)] = rates | {
            "identify": _apply_threshold(searches, thresholds, gallery_size, target)
        }
    return document | {"at_threshold": _apply_threshold(searches, thresholds, gallery_size, None)}


def _apply_threshold(
    searches: PairScores, thresholds: ThresholdTable | None, gallery_size: int, fpir: float | None
) -> dict[str, Any] | None:
    """The rates at `identify`'s threshold for `fpir`, before the images or the gallery raise it."""
    if thresholds is None or (fpir and fpir < thresholds.fmrs[-1]):
        return None
    threshold, target, is_extrapolated = get_threshold_at_fpir(thresholds, gallery_size, fpir)
    rates = {"target_fpir": target, "threshold": threshold, "extrapolated": is_extrapolated}
    rates |= searches.summarize_estimate("fpir", searches.estimate_fmr(threshold))
    return rates | searches.summarize_estimate("fnir", searches.estimate_fnmr(threshold))


def _select_gallery(pair_set: PairSet) -> TemplateSet:
    """The protocol's references, or else the first capture of each subject."""
    if pair_set.references:
        return pair_set.references
    is_enrolled = np.zeros(len(pair_set.probes.indices), bool)
    is_enrolled[find_first_indices(pair_set.labels.subject[pair_set.probes.indices])[:_MAX_ENROLLED_SUBJECTS]] = True
    return pair_set.probes.take(is_enrolled)


def _run_searches(pair_set: PairSet, gallery: TemplateSet) -> tuple[Any, Any, Any, int]:
    """Return the fields of PairScores and the gallery's size. A mated search fails unless its subject ranks first."""
    subjects = pair_set.labels.subject
    best_mated, best_other = np.full((2, len(subjects)), EXCLUDED_BIN)
    for block in PairSet(pair_set.labels, pair_set.probes, gallery).iter_blocks():
        rows = block.probe_indices
        best_other[rows] = np.maximum(best_other[rows], block.impostor.max(axis=1))
        np.maximum.at(best_mated, block.genuine.probe_indices, block.genuine.bins)
    mated, non_mated = np.flatnonzero(best_mated != EXCLUDED_BIN), np.flatnonzero(best_other != EXCLUDED_BIN)
    mated_scores = np.where(best_mated > best_other, dequantize_scores(best_mated), np.nan)[mated]
    scores = np.concatenate([mated_scores, dequantize_scores(best_other[non_mated])])
    probes = np.concatenate([mated, non_mated])
    return scores, np.arange(len(scores)) < len(mated), np.column_stack([subjects[probes]] * 2), len(gallery.indices)
