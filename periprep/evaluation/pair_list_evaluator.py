"""Evaluation on a fixed list of pairs, as in LFW's protocol."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from periprep.calibration.decision_policy import DecisionPolicy
from periprep.codes import find_first_indices
from periprep.comparison.fusion import MISSING_EYE, EyeEmbeddings
from periprep.comparison.similarity import Templates
from periprep.evaluation.decision_rates import count_calibration_images, summarize_decisions
from periprep.evaluation.groups import GroupPair, hash_groups, summarize_groups
from periprep.evaluation.operating_point import get_finite_threshold, select_threshold, summarize_listed_pairs
from periprep.evaluation.plan import EvaluationPlan
from periprep.formats.pair_score_file import PairScoreTable
from periprep.metrics.error_rates import REPORTED_FMRS
from periprep.metrics.pair_scores import Estimate, PairScores
from periprep.types import Codes, Floats, Indices, Mask

_VALUES_PER_CHUNK = 2**16  # keeps the gathered vectors in the cache


@dataclass(frozen=True)
class PairListResult:
    metrics: dict[str, Any]
    curves: dict[str, Any]
    scores: PairScoreTable


def evaluate_pair_list(plan: EvaluationPlan, source: EyeEmbeddings | Floats) -> PairListResult:
    """`source` holds the embeddings of the protocol's rows, or one score for each pair."""
    assert plan.listed
    listed, eyes = plan.listed, source if isinstance(source, EyeEmbeddings) else None
    metrics, eye_indices = plan.build_header(eyes), index_eyes(plan)
    scores = source if isinstance(source, np.ndarray) else _score_pairs(source, eye_indices, listed.images)
    pairs, group_codes = PairScores(scores, listed.is_genuine, listed.subjects), None
    if plan.grouping:
        image_rows = find_first_indices(listed.table.factorize("source"))
        group_codes = plan.grouping.encode_rows(listed.table)[image_rows][listed.images]
        metrics["protocol"]["groups_sha256"] = {"pair_list": hash_groups(plan.grouping.names, group_codes)}
    result = evaluate_pair_scores(metrics, pairs, listed.folds, plan.threshold, group_codes)
    if plan.grouping and group_codes is not None and (point := metrics["operating_point"]):

        def summarize_pairs(pair: GroupPair) -> dict[str, Any]:
            subset = pairs[is_selected := pair.select_pairs(group_codes)]
            accuracy = subset.summarize_estimate(
                "accuracy", estimate_accuracy(subset, result.scores.is_match[is_selected])
            )
            return accuracy | summarize_listed_pairs(subset, point["threshold"])

        metrics["groups"] = summarize_groups(plan.grouping, plan.images, summarize_pairs)
    if eyes and not plan.model.is_whole_image:
        sides = [_score_pairs(eyes, eye_indices[:, [side]], listed.images) for side in (0, 1)]
        single = PairScores(np.concatenate(sides), np.tile(pairs.is_genuine, 2), np.tile(pairs.subjects, (2, 1)))
        single = single[single.is_scored]
        metrics["pair_list"] |= single.summarize_estimate("eer_same_side", single.estimate_eer())
    if eyes and (calibration := plan.model.calibration):
        decisions = _measure_decisions(DecisionPolicy(calibration), eyes, eye_indices, listed.images, pairs)
        metrics["at_threshold"] = decisions | count_calibration_images(plan.protocol.table, calibration)
    return result


def evaluate_pair_scores(
    metrics: dict[str, Any], pairs: PairScores, folds: Codes, threshold: float | None, groups: Codes | None = None
) -> PairListResult:
    """Add the rates to `metrics`."""
    thresholds, scored = pairs.cross_validate_thresholds(folds), pairs[pairs.is_scored]
    is_match = pairs.scores >= thresholds[folds]
    accuracies = np.bincount(folds, is_match == pairs.is_genuine) / np.bincount(folds)
    document = {
        "pair_count": len(folds),
        "genuine_pair_count": int(pairs.is_genuine.sum()),
        "failed_pair_count": len(folds) - len(scored.scores),
        **pairs.summarize_estimate("accuracy", estimate_accuracy(pairs, is_match, folds)),
        "accuracy_std": float(accuracies.std(ddof=1)),
        "fold_accuracies": accuracies.tolist(),
        "fold_thresholds": [value if np.isfinite(value) else None for value in thresholds.tolist()],
        **pairs.summarize_estimate("eer", pairs.estimate_eer()),
        **scored.summarize_estimate("eer_without_failures", scored.estimate_eer()),
        **pairs.summarize_estimate("eer_same_side", None),
        "auc": pairs.curve.auc,
        "at_fmr": {str(fmr): _summarize_fmr(pairs, scored, fmr) for fmr in REPORTED_FMRS},
    }
    metrics |= {"pair_list": document, "operating_point": None, "groups": None, "at_threshold": None, "missing": {}}
    if document["accuracy_ci95"] is None:
        metrics["missing"]["intervals"] = "they require the subjects of the pairs, and at least 5"
    if point := select_threshold(scored.curve, threshold):
        metrics["operating_point"] = point.to_document() | summarize_listed_pairs(pairs, point.value)
    table = PairScoreTable(pairs.scores, pairs.is_genuine, is_match, folds, pairs.subjects, groups)
    return PairListResult(metrics, {"pair_list": pairs.curve.downsample()}, table)


def estimate_accuracy(pairs: PairScores, is_match: Mask, folds: Codes | None = None) -> Estimate | None:
    """With `folds`, the mean of their accuracies."""
    weights = np.ones(len(is_match)) if folds is None else 1 / np.bincount(folds)[folds]
    estimate = pairs.estimate_mean(is_correct := is_match == pairs.is_genuine, weights)
    if estimate is None or folds is None:
        return estimate
    # The errors that a maximizing threshold gains or loses vary as the cube root of their number.
    return estimate._replace(threshold_variance=float(np.cbrt((~is_correct).sum()) / len(folds)) ** 2)


def _summarize_fmr(pairs: PairScores, scored: PairScores, fmr: float) -> dict[str, Any] | None:
    if not (scored.curve.has_both_classes and scored.curve.meets_rule_of_30(fmr)):
        return None
    threshold = get_finite_threshold(scored.curve, index := scored.curve.find_fmr_index(fmr))
    far, frr = pairs.curve.get_rates(pairs.curve.find_threshold_index(threshold)).values()
    fnmr = scored.summarize_estimate("fnmr", scored.estimate_fnmr_at_fmr(fmr))
    return fnmr | {"fmr": float(scored.curve.fmr[index]), "far": far, "frr": frr, "threshold": threshold}


def index_eyes(plan: EvaluationPlan) -> Indices:
    """For each listed image, the protocol's rows of L and of R, or MISSING_EYE."""
    assert plan.listed
    images = plan.listed.table.factorize("source")
    indices = np.full((images.max() + 1, 2), MISSING_EYE)
    is_right = plan.protocol.table.is_right
    indices[images[plan.listed.table.is_labeled_crop], is_right.astype(int)] = np.arange(len(is_right))
    return indices


def _score_pairs(eyes: EyeEmbeddings, eye_indices: Indices, images: Indices) -> Floats:
    """`eye_indices` has a column for each side to compare."""
    if (eye_indices[:, 1:] == MISSING_EYE).all():
        templates = Templates(
            eyes.embeddings[eye_indices[:, 0]], (eye_indices[:, :1] != MISSING_EYE).astype(np.float32)
        )
    else:
        templates = eyes.fuse_eyes(eye_indices)
    size = max(_VALUES_PER_CHUNK // templates.vectors.shape[1], 1)
    chunks = (images[start : start + size].T for start in range(0, len(images), size))
    return np.concatenate([templates[first].compute_paired_scores(templates[second]) for first, second in chunks])


def _measure_decisions(
    policy: DecisionPolicy, eyes: EyeEmbeddings, eye_indices: Indices, images: Indices, pairs: PairScores
) -> dict[str, Any]:
    """The FMR and FNMR are of the pairs whose images have crops, as for all pairs."""
    distances = policy.compute_eye_distances(eyes)[eye_indices]
    scores = _score_pairs(eyes, np.where(np.isnan(distances), MISSING_EYE, eye_indices), images)
    thresholds = policy.compute_thresholds(*distances[images.T])
    is_match, is_genuine = scores >= thresholds.values, pairs.is_genuine
    is_acquired = (eye_indices != MISSING_EYE).any(axis=1)[images].all(axis=1)
    masks = {"impostor_pairs": ~is_genuine, "genuine_pairs": is_genuine, "no_decisions": thresholds.eye_counts == 0}
    masks |= {"false_matches": is_match & ~is_genuine, "false_non_matches": ~is_match & is_genuine}
    counts = {key: int(np.count_nonzero(mask & is_acquired)) for key, mask in masks.items()}
    transactions = {"far": float(is_match[~is_genuine].mean()), "frr": float(1 - is_match[is_genuine].mean())}
    return summarize_decisions(counts, policy, 2, distances) | transactions
