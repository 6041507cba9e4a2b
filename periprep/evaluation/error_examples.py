"""The false matches with the highest scores and the false non-matches with the lowest."""

from typing import Any

import numpy as np

from periprep.comparison.fusion import MISSING_EYE
from periprep.comparison.pairs import ScoredPairs
from periprep.comparison.similarity import dequantize_scores, quantize_thresholds
from periprep.evaluation.evaluator import EvaluationResult
from periprep.evaluation.pair_list_evaluator import PairListResult, index_eyes
from periprep.evaluation.plan import EvaluationPlan
from periprep.formats.crop_table import CropTable

type ErrorExample = dict[str, Any]
_MAX_EXAMPLES = 12


def find_error_examples(result: EvaluationResult) -> tuple[list[ErrorExample], list[ErrorExample]]:
    """Return false matches and false non-matches at the EER threshold."""
    statistics, table = result.statistics, result.plan.protocol.table.select("class_id", "user_id", "source", "side")
    if not statistics.all_pairs.curve.has_both_classes:
        return [], []
    impostors = statistics.same_side_histogram.highest_impostors + statistics.cross_side_histogram.highest_impostors
    impostors, genuine = impostors[np.argsort(-impostors.bins)], statistics.same_side_histogram.lowest_genuine
    eer_bin = statistics.all_pairs.eer_bin
    false_matches, false_non_matches = impostors[impostors.bins >= eer_bin], genuine[genuine.bins < eer_bin]
    return _select_distinct_pairs(false_matches, table), _select_distinct_pairs(false_non_matches, table)


def find_listed_error_examples(
    result: PairListResult, plan: EvaluationPlan
) -> tuple[list[ErrorExample], list[ErrorExample]]:
    """Return false matches and false non-matches at the folds' thresholds. Each shows a side that both have."""
    assert plan.listed
    table, scores = plan.protocol.table.select("class_id", "user_id", "source", "side"), result.scores
    eye_indices, examples = index_eyes(plan), []
    for is_genuine, sign in ((False, -1), (True, 1)):
        errors = np.flatnonzero(
            (scores.is_genuine == is_genuine) & (scores.is_match != is_genuine) & ~np.isnan(scores.scores)
        )
        errors = errors[np.argsort(sign * scores.scores[errors], kind="stable")[: 10 * _MAX_EXAMPLES]]
        rows = eye_indices[plan.listed.images[errors]]
        rows = rows[np.arange(len(rows)), :, (rows != MISSING_EYE).all(axis=1).argmax(axis=1)]
        pairs = ScoredPairs(rows[:, 0], rows[:, 1], quantize_thresholds(scores.scores[errors]))
        examples.append(_select_distinct_pairs(pairs, table))
    return examples[0], examples[1]


def _select_distinct_pairs(pairs: ScoredPairs, table: CropTable) -> list[ErrorExample]:
    """Keep the first pair for each pair of classes."""
    examples: dict[frozenset[int], ErrorExample] = {}
    scores = dequantize_scores(pairs.bins).tolist()
    for probe, reference, score in zip(pairs.probe_indices, pairs.reference_indices, scores, strict=True):
        eyes = table.take([probe, reference]).rows.to_pylist()
        examples.setdefault(frozenset(eye.pop("class_id") for eye in eyes), {"score": score, "eyes": eyes})
        if len(examples) == _MAX_EXAMPLES:
            break
    return list(examples.values())
