"""The decision rule of `verify`, `identify` and `evaluate`: which eyes are compared, and at which threshold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from periprep.calibration.capture_conditions import compute_condition_distances
from periprep.calibration.operating_points import get_threshold_at_fmr, get_threshold_at_fpir
from periprep.comparison.fusion import MISSING_EYE, EyeEmbeddings
from periprep.comparison.similarity import Templates, to_fisher_z
from periprep.formats.threshold_file import Calibration
from periprep.types import Counts, Floats, Indices, Mask

RAISED_THRESHOLD_NOTE = (
    "The threshold was raised, because the images are unlike the calibration images; "
    "run 'periprep calibrate' on such images to reject fewer genuine pairs."
)


@dataclass(frozen=True)
class Captures:
    templates: Templates  # of the usable eyes only
    distances: Floats  # captures × 2: each eye's distance from the calibration conditions, or NaN if not usable

    @property
    def is_usable(self) -> Mask:
        return ~np.isnan(self.distances)


class PairThresholds(NamedTuple):
    values: Floats  # infinite for no decision
    eye_counts: Counts
    is_raised: Mask


class DecisionPolicy:
    def __init__(self, calibration: Calibration, fmr: float | None = None, comparison_count: int = 1) -> None:
        """`fmr` is the probability of any false match among `comparison_count` pairs."""
        self._conditions, tables = calibration.conditions, {count: calibration.get_table(count) for count in (2, 1)}
        self._impostor_means = np.array([0, tables[1].impostor_mean, tables[2].impostor_mean])
        self.operating_points = {
            count: get_threshold_at_fpir(table, comparison_count, fmr)
            if comparison_count > 1
            else get_threshold_at_fmr(table, fmr)
            for count, table in tables.items()
        }

    def build_captures(self, eyes: EyeEmbeddings, indices: Indices) -> Captures:
        """`indices` has one row per capture: the index of L and of R in `eyes`, or MISSING_EYE."""
        distances = self.compute_eye_distances(eyes)[indices]
        if eyes.joint_weight:  # the two-eye threshold does not hold for two eyes without their joint embedding
            distances[~np.isnan(distances).any(axis=1) & ~eyes.has_joint_embedding(indices), 1] = np.nan
        return Captures(eyes.fuse_eyes(np.where(np.isnan(distances), MISSING_EYE, indices)), distances)

    def compute_eye_distances(self, eyes: EyeEmbeddings) -> Floats:
        """NaN for unusable eyes, and at the index MISSING_EYE."""
        distances = compute_condition_distances(self._conditions, eyes.image_statistics)
        return np.append(np.where(eyes.is_usable, distances, np.nan), np.nan)

    def compute_thresholds(self, probe_distances: Floats, reference_distances: Floats) -> PairThresholds:
        """The arguments are rows of `Captures.distances`, and are broadcast against each other."""
        is_compared = ~np.isnan(probe_distances + reference_distances)
        eye_counts = is_compared @ np.ones(is_compared.shape[1], np.int64)
        thresholds = np.array([np.inf, *(self.operating_points[count].threshold for count in (1, 2))])[eye_counts]
        if self._conditions is None:
            return PairThresholds(thresholds, eye_counts, np.zeros(len(thresholds), bool))
        # Impostor scores rise when both images share an unfamiliar condition, so the smaller distance decides.
        sums = (np.where(is_compared, values, 0).sum(axis=1) for values in (probe_distances, reference_distances))
        distances = np.minimum(*sums) / eye_counts.clip(min=1)
        margins = np.interp(distances, self._conditions.distances, (0, self._conditions.max_margin))
        is_raised = margins > 0
        threshold_z, mean_z = (
            to_fisher_z(thresholds[is_raised]),
            to_fisher_z(self._impostor_means)[eye_counts[is_raised]],
        )
        raised = np.tanh(threshold_z + (threshold_z - mean_z) * margins[is_raised]).round(6)
        thresholds[is_raised] = np.maximum(thresholds[is_raised], raised)
        return PairThresholds(thresholds, eye_counts, is_raised)
