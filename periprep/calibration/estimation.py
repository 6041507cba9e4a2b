"""Threshold estimation from the same-side impostor pairs of subjects that the model was not trained on."""

import math

import numpy as np

from periprep.calibration.capture_conditions import fit_capture_conditions
from periprep.calibration.impostor_tail import ImpostorDistribution
from periprep.calibration.operating_points import MIN_FALSE_MATCHING_SUBJECT_PAIRS
from periprep.codes import combine_codes, group_by_shared_keys
from periprep.comparison.comparison_set import ComparisonSet
from periprep.comparison.fusion import EyeEmbeddings
from periprep.comparison.pairs import PairSet
from periprep.comparison.similarity import EXCLUDED_BIN, dequantize_scores
from periprep.enums import PairRule
from periprep.formats.crop_table import CropTable
from periprep.formats.threshold_file import IMAGE_HASH_DIGITS, Calibration, ThresholdTable
from periprep.metrics.error_rates import MIN_FALSE_MATCHES
from periprep.types import Codes, Floats, Vectors

TARGET_FMRS = [float(f"{mantissa}e-{exponent}") for exponent in range(2, 9) for mantissa in (10, 7, 5, 3, 2, 1.5)]
_MIN_SUBJECTS = 3
_MIN_SUBJECTS_FOR_HIGHEST_FMR = 8  # about 30 subject pairs, which bound an FMR of 10% with one sample each
# Two crops of one eye are one sample if their squared distance is below this fraction of that of a random pair.
_MAX_REDUNDANT_DISTANCE = 0.1


def estimate_calibration(table: CropTable, eyes: EyeEmbeddings, model_id: str | None) -> Calibration | None:
    """Return None if the table's usable eyes support no FMR."""
    table, eyes = table.take(eyes.is_usable), eyes.take(eyes.is_usable)
    if len(subjects := sorted(table.list_unique("user_id"))) < _MIN_SUBJECTS:
        return None
    comparisons = ComparisonSet.from_table(table, eyes, np.ones(len(table), bool), PairRule.ALL)
    weights = _compute_sample_weights(comparisons)
    one_eye, two_eyes = (
        _estimate_thresholds(pair_sets, comparisons.labels.subject, weights)
        for pair_sets in (comparisons.build_same_side_pairs(), comparisons.build_fused_pairs())
    )
    image_hashes = sorted(sha256[:IMAGE_HASH_DIGITS] for sha256 in table.list_unique("sha256"))
    conditions = fit_capture_conditions(eyes.image_statistics)
    return Calibration(model_id, one_eye, two_eyes, subjects, image_hashes, conditions) if one_eye else None


def _compute_sample_weights(comparisons: ComparisonSet) -> Floats:
    """Crops of one eye share a total weight of 1 if they are from one capture, duplicates, or nearly equal frames."""
    eye_codes = combine_codes(comparisons.labels.subject, comparisons.is_right.astype(np.int64))
    captures = combine_codes(eye_codes, comparisons.labels.exclusion_groups[0])
    groups = group_by_shared_keys(captures, _cluster_redundant_crops(comparisons.eyes.embeddings, eye_codes))
    return 1 / np.bincount(groups)[groups]


def _cluster_redundant_crops(embeddings: Vectors, eye_codes: Codes) -> Codes:
    """Leader clustering within each eye."""
    max_distance = _MAX_REDUNDANT_DISTANCE * 2 * embeddings.var(axis=0).sum()
    clusters = np.empty(len(embeddings), np.int64)
    for indices in np.split(np.argsort(eye_codes, kind="stable"), np.bincount(eye_codes).cumsum()[:-1]):
        while len(indices):
            is_near = ((embeddings[indices] - embeddings[indices[0]]) ** 2).sum(axis=1) <= max_distance
            clusters[indices[is_near]], indices = indices[0], indices[~is_near]
    return clusters


def _estimate_thresholds(pair_sets: list[PairSet], subjects: Codes, weights: Floats) -> ThresholdTable | None:
    impostors = ImpostorDistribution(int(subjects.max()) + 1)
    for block in (block for pair_set in pair_sets for block in pair_set.iter_blocks()):
        is_non_mated = subjects[block.probe_indices, None] != subjects[block.reference_indices]
        pairs = block.select_impostors((block.impostor != EXCLUDED_BIN) & is_non_mated)
        probes, references = pairs.probe_indices, pairs.reference_indices
        pair_weights = weights[probes] * weights[references]
        impostors.add_scores(dequantize_scores(pairs.bins), (subjects[probes], subjects[references]), pair_weights)
    if (subject_count := impostors.subject_count) < _MIN_SUBJECTS:
        return None
    pair_count = max(round(impostors.pair_count), 1)
    min_fmr = max(MIN_FALSE_MATCHES / pair_count, MIN_FALSE_MATCHING_SUBJECT_PAIRS / math.comb(subject_count, 2))
    if subject_count >= _MIN_SUBJECTS_FOR_HIGHEST_FMR:
        min_fmr = min(min_fmr, TARGET_FMRS[0])
    if not (fmrs := [fmr for fmr in TARGET_FMRS if fmr >= min_fmr]):
        return None
    thresholds = impostors.estimate_upper_bounds(fmrs).round(6).tolist()
    return ThresholdTable(subject_count, pair_count, fmrs, thresholds, impostors.mean_score)
