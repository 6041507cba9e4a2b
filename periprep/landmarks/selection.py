"""The choice among an image's faces, as --faces requests it."""

import math

import numpy as np

from periprep.acquisition import AcquisitionError, Status
from periprep.enums import FaceSelection
from periprep.imaging.image_pyramid import ImagePyramid
from periprep.landmarks.candidates import FaceCandidate
from periprep.landmarks.face_landmarks import FaceLandmarks
from periprep.landmarks.face_mesh import MeshFit
from periprep.landmarks.search import MIN_SIMILAR_SIZE_RATIO

MAX_YAW = math.radians(52)
_MIN_WHOLE_FACE_FRACTION = 0.9


def select_face(
    candidates: list[FaceCandidate], image: ImagePyramid, selection: FaceSelection
) -> tuple[FaceLandmarks, MeshFit]:
    """Raises AcquisitionError for no face, several faces or a profile. Another face never replaces a failed one."""
    if not candidates:
        raise AcquisitionError(Status.NO_FACE, "no face was found")
    return get_valid_landmarks(
        candidates[0] if len(candidates) == 1 else _select_candidate(candidates, image, selection)
    )


def get_valid_landmarks(selected: FaceCandidate) -> tuple[FaceLandmarks, MeshFit]:
    if selected.landmarks is None:
        raise AcquisitionError(Status.PROFILE, "a face was detected, but it is in profile or occluded")
    if abs(yaw := selected.landmarks[0].yaw) > MAX_YAW:
        detail = f"yaw is {abs(math.degrees(yaw)):.0f}°; the limit is {math.degrees(MAX_YAW):.0f}°"
        raise AcquisitionError(Status.PROFILE, detail)
    return selected.landmarks


def _select_candidate(candidates: list[FaceCandidate], image: ImagePyramid, selection: FaceSelection) -> FaceCandidate:
    if selection is FaceSelection.CENTER:
        return min(candidates, key=lambda face: math.dist(face.center_xy, image.center_xy))
    min_size = MIN_SIMILAR_SIZE_RATIO * max(face.box_size for face in candidates)
    similar = [face for face in candidates if face.box_size >= min_size]
    if len(similar) > 1 and selection is FaceSelection.ONE:
        detail = f"{len(similar)} faces of similar size; --faces largest or --faces center selects one"
        raise AcquisitionError(Status.SEVERAL_FACES, detail)
    return max(similar, key=lambda face: (_is_whole(face, image), face.box_size))


def _is_whole(face: FaceCandidate, image: ImagePyramid) -> bool:
    low, high = (np.clip(face.center_xy + sign * face.box_size / 2, 0, image.size_wh) for sign in (-1, 1))
    return bool((high - low).prod() >= _MIN_WHOLE_FACE_FRACTION * face.box_size**2)
