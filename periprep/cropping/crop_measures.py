"""The simple measures in a crop's row."""

import math

import cv2
import numpy as np

from periprep.enums import Side
from periprep.imaging.image_pyramid import ImagePyramid
from periprep.imaging.transforms import transform_points
from periprep.landmarks.face_landmarks import EYELID_LANDMARK_IDS, FaceLandmarks
from periprep.types import Pixels

_GRID_SIZE = 16
_GRID_XY = np.stack(np.meshgrid(np.arange(_GRID_SIZE), np.arange(_GRID_SIZE)), axis=-1).reshape(-1, 2).astype(float)


def measure_openness(face: FaceLandmarks, side: Side) -> float:
    outer, inner, upper, lower = face.points_xyz[EYELID_LANDMARK_IDS[side]].tolist()
    return math.dist(upper, lower) / max(math.dist(outer, inner), 1e-6)


def measure_in_frame_fraction(image: ImagePyramid, face: FaceLandmarks, side: Side) -> float:
    if _is_far_from_border(image, face, side):
        return 1.0
    return float(image.contains_points(transform_points(face.build_wide_roi(side, _GRID_SIZE), _GRID_XY)).mean())


def measure_sharpness_and_brightness(rgb: Pixels) -> tuple[float, float]:
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return float(cv2.meanStdDev(cv2.Laplacian(gray, cv2.CV_16S))[1][0, 0]) ** 2, cv2.mean(gray)[0] / 255


def _is_far_from_border(image: ImagePyramid, face: FaceLandmarks, side: Side) -> bool:
    (x, y), (width, height) = face.get_eye_center(side).tolist(), image.size_wh
    return bool(min(x, y, width - x, height - y) > face.inter_eye_distance_3d * 0.75)
