"""Affine transforms as 3×3 matrices. The origin is the center of the top left pixel."""

import math
from functools import lru_cache

import numpy as np

from periprep.types import Matrix, Points


@lru_cache(maxsize=64)
def build_scale_matrix(factor: float) -> Matrix:
    """Map an image's pixels to those of the same image resized by `factor`."""
    return np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])


def build_roi_transform(center_xy: Points, extent_wh: tuple[float, float], angle: float, size: int) -> Matrix:
    """Map the pixels of a `size`×`size` ROI to a rectangle in the image, rotated clockwise by `angle` radians."""
    cos, sin = math.cos(angle) / size, math.sin(angle) / size
    a, b, c, d = cos * extent_wh[0], -sin * extent_wh[1], sin * extent_wh[0], cos * extent_wh[1]
    offset = (size - 1) / 2
    return np.array([[a, b, center_xy[0] - (a + b) * offset], [c, d, center_xy[1] - (c + d) * offset], [0, 0, 1]])


def transform_points(matrix: Matrix, points_xy: Points) -> Points:
    return np.asarray(points_xy @ matrix[:2, :2].T + matrix[:2, 2])
