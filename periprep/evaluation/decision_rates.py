"""The error rates of `verify` itself: usable eyes only, at each pair's threshold."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from periprep.calibration.decision_policy import DecisionPolicy
from periprep.comparison.comparison_set import ComparisonSet
from periprep.comparison.fusion import MISSING_EYE
from periprep.comparison.pairs import PairSet, ScoredPairs
from periprep.comparison.similarity import EXCLUDED_BIN, dequantize_scores, quantize_thresholds
from periprep.formats.crop_table import CropTable
from periprep.formats.threshold_file import IMAGE_HASH_DIGITS, Calibration
from periprep.types import Floats


def measure_decision_rates(comparisons: ComparisonSet, policy: DecisionPolicy, eye_count: int) -> dict[str, Any]:
    """`eye_count` 2 compares whole captures, and 1 each eye alone. A pair with no decision is a non-match."""
    eye_distances = policy.compute_eye_distances(comparisons.eyes)
    if eye_count == 1:
        pair_sets, distances = comparisons.build_same_side_pairs(), eye_distances[:-1, None]
    else:
        indices = comparisons.group_captures()
        pair_sets = comparisons.build_capture_pairs(
            indices, np.where(np.isnan(eye_distances[indices]), MISSING_EYE, indices)
        )
        distances = np.full((len(comparisons.image), 2), np.nan)
        distances[indices.max(axis=1)] = eye_distances[indices]
    return summarize_decisions(_count_decisions(pair_sets, distances, policy), policy, eye_count, distances)


def count_calibration_images(table: CropTable, calibration: Calibration) -> dict[str, int]:
    image_hashes = {sha256[:IMAGE_HASH_DIGITS] for sha256 in table.list_unique("sha256")}
    return {"calibration_pictures": len(image_hashes.intersection(calibration.image_hashes))}


def summarize_decisions(
    counts: Mapping[str, int], policy: DecisionPolicy, eye_count: int, distances: Floats
) -> dict[str, Any]:
    point = policy.operating_points[eye_count]
    is_raised = policy.compute_thresholds(distances, distances).is_raised[~np.isnan(distances).all(axis=1)]

    def compute_rate(key: str, total: int) -> float | None:
        return counts[key] / total if total else None

    return {
        "target_fmr": point.fmr,
        "threshold": point.threshold,
        "fmr": compute_rate("false_matches", counts["impostor_pairs"]),
        "missed_target": counts["false_matches"] > point.fmr * counts["impostor_pairs"],
        "fnmr": compute_rate("false_non_matches", counts["genuine_pairs"]),
        "no_decision_rate": compute_rate("no_decisions", counts["impostor_pairs"] + counts["genuine_pairs"]),
        "raised_threshold_rate": float(is_raised.mean()) if len(is_raised) else 0.0,
        **{key: counts[key] for key in ("false_matches", "impostor_pairs", "false_non_matches", "genuine_pairs")},
    }


def _count_decisions(pair_sets: list[PairSet], distances: Floats, policy: DecisionPolicy) -> Counter[str]:
    def count_matches(pairs: ScoredPairs) -> int:
        thresholds = policy.compute_thresholds(distances[pairs.probe_indices], distances[pairs.reference_indices])
        return int((dequantize_scores(pairs.bins) >= thresholds.values).sum())

    min_bin = quantize_thresholds(np.array([point.threshold for point in policy.operating_points.values()])).min()
    usable_sides = np.packbits(~np.isnan(distances), axis=1)[:, 0]  # one bit per side
    counts = Counter[str]()
    for block in (block for pair_set in pair_sets for block in pair_set.iter_blocks()):
        genuine, is_impostor = block.genuine, block.impostor != EXCLUDED_BIN
        is_undecided = usable_sides[block.probe_indices, None] & usable_sides[block.reference_indices] == 0
        undecided_genuine = usable_sides[genuine.probe_indices] & usable_sides[genuine.reference_indices] == 0
        counts.update(
            impostor_pairs=int(np.count_nonzero(is_impostor)),
            genuine_pairs=len(genuine.bins),
            false_matches=count_matches(block.select_impostors(block.impostor >= min_bin)),
            false_non_matches=len(genuine.bins) - count_matches(genuine),
            no_decisions=int(np.count_nonzero(is_undecided & is_impostor) + undecided_genuine.sum()),
        )
    return counts
