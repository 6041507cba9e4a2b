"""Landmarks from a user's eye centers or face box."""

import numpy as np

from periprep.acquisition import AcquisitionError, Status
from periprep.imaging.lazy_image import LazyImage
from periprep.landmarks.blazeface import SHORT_RANGE, Detection
from periprep.landmarks.candidates import MIN_CONFIDENCE, MIN_MARGIN, FaceCandidate
from periprep.landmarks.confidence import compute_confidence
from periprep.landmarks.detection_passes import DetectionPass
from periprep.landmarks.face_landmarks import FaceLandmarks
from periprep.landmarks.face_mesh import MeshFit, fit_eye_region
from periprep.landmarks.search import HIGH_CONFIDENCE, FaceSearch
from periprep.landmarks.selection import get_valid_landmarks
from periprep.types import Points

_EYE_OFFSETS_XY = np.array([[-0.21, -0.17], [0.21, -0.17]])  # from a box's center, in box sizes
_CONTEXT_SCALE = 2.5


def fit_face_to_eyes(image: LazyImage, eyes_xy: Points) -> tuple[FaceLandmarks, MeshFit]:
    """The eye centers are exactly the given ones; Face Mesh supplies the shape around them.

    Tables disagree on whose left they mean, so the order is ignored: the face is upright unless it is clearly not.
    """
    if not image.coarse.contains_points(eyes_xy).any():
        raise AcquisitionError(Status.NO_FACE, "the eye centers in --landmarks are outside the image")
    dx, dy = eyes_xy[1] - eyes_xy[0]
    eyes_xy, distance = eyes_xy if dx >= 0 else eyes_xy[::-1], float(np.hypot(dx, dy))
    fit = fit_eye_region(image, eyes_xy, distance)
    if (confidence := compute_confidence(fit)) < HIGH_CONFIDENCE:
        rotated = fit_eye_region(image, eyes_xy[::-1], distance)
        if compute_confidence(rotated) > (
            confidence if abs(dy) > abs(dx) else max(confidence + MIN_MARGIN, MIN_CONFIDENCE)
        ):
            fit = rotated
    # As complex numbers, a similarity transform is a multiplication and an addition.
    points, fitted, given = (xy[:, :2] @ [1, 1j] for xy in (fit.face.points_xyz, fit.face.eyes_xy, fit.initial_eyes_xy))
    factor = (given[1] - given[0]) / (fitted[1] - fitted[0])
    points = (points - fitted[0]) * factor + given[0]
    return FaceLandmarks(np.column_stack([points.real, points.imag, fit.face.points_xyz[:, 2] * abs(factor)])), fit


def fit_face_in_box(image: LazyImage, corners_xy: Points) -> tuple[FaceLandmarks, MeshFit]:
    """Detectors draw boxes differently, so the box only selects the face, whose landmarks must still be valid."""
    box = FaceCandidate(corners_xy.mean(axis=0), float(np.ptp(corners_xy, axis=0).prod()) ** 0.5)
    search, context = FaceSearch(image), DetectionPass(SHORT_RANGE, [box.center_xy], box.box_size * _CONTEXT_SCALE)
    detections = [found for found in context.detect_faces(image.coarse) if box.contains_point(found.center_xy)]
    guess = Detection(1, box.center_xy, box.box_size, box.center_xy + _EYE_OFFSETS_XY * box.box_size)
    for detection in (*detections[:1], guess):
        search.add_detection(detection)
        faces = [face for face in search.faces if box.contains_point(face.center_xy)]
        if faces and faces[0].confidence >= HIGH_CONFIDENCE:
            break
    if not faces:
        raise AcquisitionError(Status.NO_FACE, "no eyes were found in the box from --landmarks; give their centers")
    return get_valid_landmarks(faces[0])
