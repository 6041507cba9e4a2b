"""The faces that a set of Face Mesh fits supports."""

import math
from typing import NamedTuple

import numpy as np

from periprep.landmarks.face_landmarks import FaceLandmarks
from periprep.landmarks.face_mesh import MeshFit
from periprep.types import Points

MIN_CONFIDENCE = 2.0  # log odds; among the many fits of a long search, one on hair or on a profile can exceed 1
MIN_MARGIN = 2.0  # over a fit that puts the same face's eyes elsewhere
# In inter-eye distances: between the midpoints of one face's fits, and between the eyes of fits that agree.
_MAX_SAME_FACE_OFFSET, MAX_AGREEING_EYE_ERROR = 1.2, 0.3


class ScoredFit(NamedTuple):
    confidence: float
    fit: MeshFit


class FaceCandidate(NamedTuple):
    center_xy: Points
    box_size: float
    landmarks: tuple[FaceLandmarks, MeshFit] | None = None  # the mean of the agreeing fits, and the best one
    confidence: float = -math.inf

    def contains_point(self, point_xy: Points) -> bool:
        return math.dist(point_xy, self.center_xy) < self.box_size / 2


def merge_fits(fits: list[ScoredFit]) -> list[FaceCandidate]:
    """Return one candidate for each face, by descending confidence, unless it is weak or a fit contradicts it."""
    remaining = [item for item in fits if item.confidence > MIN_CONFIDENCE - MIN_MARGIN]
    remaining.sort(key=lambda item: -item.confidence)
    candidates = []
    while remaining and remaining[0].confidence >= MIN_CONFIDENCE:
        best, *others = remaining
        same_face = [item for item in others if _is_same_face(best.fit.face, item.fit.face)]
        remaining = [item for item in others if not _is_same_face(best.fit.face, item.fit.face)]
        if face := _average_fits([best, *same_face]) if same_face else best.fit.face:
            candidates.append(FaceCandidate(*face.bounding_square, (face, best.fit), best.confidence))
    return candidates


def _is_same_face(first: FaceLandmarks, second: FaceLandmarks) -> bool:
    offset = math.dist(first.eyes_xy.mean(axis=0), second.eyes_xy.mean(axis=0))
    return offset < _MAX_SAME_FACE_OFFSET * first.inter_eye_distance_3d


def _average_fits(fits: list[ScoredFit]) -> FaceLandmarks | None:
    """Return None if a fit contradicts the first one with a similar confidence."""
    faces, margins = [item.fit.face for item in fits], np.array([fits[0].confidence - item.confidence for item in fits])
    is_agreeing = np.array([faces[0].compute_normalized_eye_error(f.eyes_xy) <= MAX_AGREEING_EYE_ERROR for f in faces])
    if (margins[~is_agreeing] < MIN_MARGIN).any():
        return None
    weights = np.exp(-margins) * is_agreeing
    return FaceLandmarks(np.average([face.points_xyz for face in faces], axis=0, weights=weights))
