"""The search for faces. It tries the likeliest remedy first, and stops as soon as the confidence is high."""

import math
from collections.abc import Iterator

import numpy as np

from periprep.imaging.lazy_image import LazyImage
from periprep.landmarks.blazeface import Detection
from periprep.landmarks.candidates import MAX_AGREEING_EYE_ERROR, FaceCandidate, ScoredFit, merge_fits
from periprep.landmarks.confidence import compute_confidence
from periprep.landmarks.detection_passes import (
    MIN_BOX_FRACTION,
    build_center_pass,
    iter_tiled_passes,
    iter_whole_image_passes,
)
from periprep.landmarks.face_landmarks import FaceLandmarks
from periprep.landmarks.face_mesh import MeshFit, fit_eye_region, fit_whole_face, refit_eye_region
from periprep.types import Points

MIN_INTER_EYE_DISTANCE = 12
MIN_SIMILAR_SIZE_RATIO = 0.55
HIGH_CONFIDENCE = 3.0  # log odds at which no further remedy is tried
_MIN_UNREFINED_CONFIDENCE = 4.5  # a mask can displace the eyes of a less certain whole-face fit
_MIN_CONFIDENCE_BY_REFINEMENT = (-9.0, -5.0, -5.0)
_MIN_TURNED_YAW = math.radians(30)
_ROTATION_PENALTY = 2.0  # most faces are upright
# A fit that moved the eyes by less than this has converged: if it is certain, and otherwise.
_CERTAIN_TOLERANCE, _TOLERANCE = 0.1, 0.03
# A detection without landmarks still counts as a face from these scores: anywhere, and in the middle of the image.
_HIGH_SCORE, _MEDIUM_SCORE = 0.8, 0.5
_MAX_DETECTIONS_PER_PASS = 4
_MIN_BYSTANDER_OFFSET = 0.75  # from the middle, in box sizes: there is room for an undetected face
_BOX_TO_EYE_DISTANCE, _BOX_SIZE_TOLERANCE = 0.42, 0.8


class FaceSearch:
    """The fits that were tried on one image, and the faces that they support."""

    def __init__(self, image: LazyImage) -> None:
        self._image = image
        self._fits: list[ScoredFit] = []
        self._detections: list[Detection] = []
        self.faces: list[FaceCandidate] = []

    def add_detections(self, detections: list[Detection]) -> None:
        """A bystander, which is smaller and less central than a known face, gets one fit at most."""
        center_xy = self._image.coarse.center_xy
        for detection in detections:
            certain = [face for face in self.faces if face.confidence >= HIGH_CONFIDENCE]
            if any(face.contains_point(detection.center_xy) for face in certain) or self._was_tried(detection):
                continue
            offset = math.dist(detection.center_xy, center_xy)
            size = max((face.box_size for face in certain if math.dist(face.center_xy, center_xy) < offset), default=0)
            if detection.box_size >= _BOX_SIZE_TOLERANCE * MIN_SIMILAR_SIZE_RATIO * size:
                self.add_detection(detection, is_bystander=detection.box_size < size)

    def add_detection(self, detection: Detection, *, is_bystander: bool = False) -> None:
        self._detections.append(detection)
        fit = fit_whole_face(self._image, detection.center_xy, detection.box_size, detection.eyes_xy)
        confidence = self._add_fit(fit)
        if confidence < _MIN_UNREFINED_CONFIDENCE and not (is_bystander or self._refit_turned_face(fit, confidence)):
            for start in _iter_eye_region_starts(detection, fit.face):
                if self._refine_eyes(*start) >= HIGH_CONFIDENCE:
                    break
        self.faces = merge_fits(self._fits)

    def has_face(self, min_box_size: float) -> bool:
        return any(face.box_size >= min_box_size for face in self.faces)

    def _refit_turned_face(self, fit: MeshFit, confidence: float) -> bool:
        """Return whether the whole face suffices. On the eye region alone, Face Mesh can miss half of the yaw."""
        if abs((face := fit.face).yaw) < _MIN_TURNED_YAW or confidence < 0:
            return False
        return self._add_fit(fit_whole_face(self._image, *face.bounding_square, face.eyes_xy)) >= HIGH_CONFIDENCE

    def _refine_eyes(self, eyes_xy: Points, inter_eye_distance: float) -> float:
        """Fit the eye region until it converges or is hopeless, and return the last confidence."""
        confidence = self._add_fit(fit := fit_eye_region(self._image, eyes_xy, inter_eye_distance))
        for min_confidence in _MIN_CONFIDENCE_BY_REFINEMENT:
            tolerance = _CERTAIN_TOLERANCE if confidence >= HIGH_CONFIDENCE else _TOLERANCE
            if confidence < min_confidence or fit.face.compute_normalized_eye_error(fit.initial_eyes_xy) < tolerance:
                break
            confidence = self._add_fit(fit := refit_eye_region(self._image, fit.face))
        return confidence

    def _was_tried(self, detection: Detection) -> bool:
        tolerance = MAX_AGREEING_EYE_ERROR * _BOX_TO_EYE_DISTANCE * detection.box_size
        return any(np.abs(other.eyes_xy - detection.eyes_xy).max() < tolerance for other in self._detections)

    def _add_fit(self, fit: MeshFit) -> float:
        face, image = fit.face, self._image.coarse
        if face.inter_eye_distance < MIN_INTER_EYE_DISTANCE or not image.contains_points(face.eyes_xy).any():
            return -math.inf
        confidence = compute_confidence(fit) - _ROTATION_PENALTY * (abs(face.roll) > math.pi / 4)
        self._fits.append(ScoredFit(confidence, fit))
        return confidence


def _iter_eye_region_starts(detection: Detection, face: FaceLandmarks) -> Iterator[tuple[Points, float]]:
    """Yield eye centers and their distance, the likeliest first."""
    distance = detection.box_size * _BOX_TO_EYE_DISTANCE
    yield face.eyes_xy, face.inter_eye_distance_3d
    if detection.score >= _MEDIUM_SCORE:
        yield detection.eyes_xy, distance
        yield face.eyes_xy[::-1], face.inter_eye_distance_3d  # upside down
        dx, dy = detection.eyes_xy[1] - detection.eyes_xy[0]
        yield detection.eyes_xy + np.array([dy, -dx]) * 0.4, 0.8 * distance  # a patterned mask attracts the detector


def find_faces(image: LazyImage, detections: list[Detection]) -> list[FaceCandidate]:
    """`detections` comes from `detect_upright_faces`. The result does not depend on --faces."""
    pyramid, search = image.coarse, FaceSearch(image)
    if min(pyramid.size_wh) < MIN_INTER_EYE_DISTANCE:
        return []
    search.add_detections(detections)
    min_box_size = MIN_BOX_FRACTION * max(pyramid.size_wh)
    if not search.has_face(min_box_size):
        _run_fallback_passes(search, image, detections, min_box_size)
    offsets = [math.dist(face.center_xy, pyramid.center_xy) / face.box_size for face in search.faces]
    if min(offsets, default=0) > _MIN_BYSTANDER_OFFSET:
        central = build_center_pass(pyramid).detect_faces(pyramid)[:_MAX_DETECTIONS_PER_PASS]
        search.add_detections(central)
        detections = [*detections, *central]
    return _append_unfitted_faces(search.faces, detections, pyramid.center_xy)


def _run_fallback_passes(search: FaceSearch, image: LazyImage, detections: list[Detection], min_size: float) -> None:
    pyramid, large_size = image.coarse, min_size
    for iter_passes in (iter_whole_image_passes, iter_tiled_passes):
        for detection_pass in iter_passes(pyramid):
            search.add_detections(detection_pass.detect_faces(pyramid)[:_MAX_DETECTIONS_PER_PASS])
            if search.has_face(min_size := min(min_size, detection_pass.min_box_size)):
                return
        faces = _append_unfitted_faces(search.faces, detections, pyramid.center_xy)
        if any(face.box_size >= large_size for face in faces):
            return  # tiles could add only much smaller faces


def _append_unfitted_faces(
    faces: list[FaceCandidate], detections: list[Detection], center_xy: Points
) -> list[FaceCandidate]:
    """With these, a bystander is not taken in place of a profile or a covered face."""
    candidates = list(faces)
    for detection in detections:
        points_xy = (detection.center_xy, detection.eyes_xy.mean(axis=0))
        if not any(other.contains_point(point_xy) for other in candidates for point_xy in points_xy):
            candidate = FaceCandidate(detection.center_xy, detection.box_size)
            if detection.score >= (_MEDIUM_SCORE if faces and candidate.contains_point(center_xy) else _HIGH_SCORE):
                candidates.append(candidate)
    return candidates
