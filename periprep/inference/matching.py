"""The comparison of a probe of one or several images with references, for `verify` and `identify`."""

from typing import NamedTuple

import numpy as np

from periprep.calibration.decision_policy import Captures, DecisionPolicy
from periprep.comparison.fusion import MISSING_EYE
from periprep.comparison.similarity import round_scores
from periprep.errors import InputError, NoDecisionError
from periprep.formats.run_directory import Run
from periprep.inference.feature_extractor import Sample
from periprep.types import Counts, Floats, Indices, Mask


class Matches(NamedTuple):
    """For each reference, its comparison with the probe image that has the largest margin over its threshold."""

    scores: Floats
    thresholds: Floats
    eye_counts: Counts
    is_raised: Mask
    probe_indices: Indices

    @property
    def margins(self) -> Floats:
        return self.scores - self.thresholds


def check_common_eye(probe: Sample, reference_sides: Mask, failed_samples: list[Sample]) -> None:
    """`reference_sides` holds whether any reference has an L eye, and an R eye."""
    if not (probe.indices != MISSING_EYE)[:, reference_sides].any():
        failures = [text for sample in failed_samples for text in sample.failures]
        status = next((sample.failure_status for sample in failed_samples if not len(sample.indices)), None)
        causes = failures or [f"{probe.name}: the gallery has no eye of this side."]
        raise NoDecisionError(" ".join(["No decision.", *causes]), status and status.value)


def check_embedding_dim(probe: Sample, reference_dim: int, run: Run) -> None:
    if probe.eyes.embeddings.shape[1] != reference_dim:
        raise InputError(f"The gallery holds embeddings of another run. Embed again with {run.directory}.")


def match_captures(policy: DecisionPolicy, probe: Captures, references: Captures, min_threshold: float = -1) -> Matches:
    """Every pair is a chance of a false match, so `policy` must be built for their number."""
    scores = round_scores(probe.templates.compute_scores(references.templates))
    rows = [policy.compute_thresholds(distances[None], references.distances) for distances in probe.distances]
    thresholds, eye_counts, is_raised = map(np.stack, zip(*rows, strict=True))
    thresholds = np.maximum(thresholds, min_threshold)
    best = (scores - thresholds).argmax(axis=0), np.arange(scores.shape[1])
    return Matches(scores[best], thresholds[best], eye_counts[best], is_raised[best], best[0])
