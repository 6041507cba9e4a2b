"""Whether each eye of a face is visible, and its quality."""

import numpy as np

from periprep.imaging.lazy_image import LazyImage
from periprep.landmarks.face_landmarks import EYELID_LANDMARK_IDS, FaceLandmarks
from periprep.landmarks.face_mesh import MeshFit
from periprep.quality.eye_windows import compute_window_features, extract_eye_windows
from periprep.quality.occlusion import compute_occlusion_features, detect_occlusions
from periprep.quality.utility import compute_quality_features, estimate_face_quality

_EYELID_IDS = np.stack(list(EYELID_LANDMARK_IDS.values()))


def assess_eyes(
    image: LazyImage, face: FaceLandmarks, fit: MeshFit
) -> tuple[tuple[str | None, ...], tuple[float, ...]]:
    """Return the reason why each eye is hidden, or None, and each eye's quality."""
    window_features = compute_window_features(extract_eye_windows(image, face))
    occlusions = detect_occlusions(compute_occlusion_features(fit.eye_activations, window_features))
    is_in_frame = image.coarse.contains_points(face.points_xyz[_EYELID_IDS, :2]).all(axis=1)
    causes = [
        cause if inside else "the eye is outside the frame"
        for cause, inside in zip(occlusions, is_in_frame, strict=True)
    ]
    return tuple(causes), tuple(
        estimate_face_quality(compute_quality_features(face, fit.eye_activations, window_features))
    )
