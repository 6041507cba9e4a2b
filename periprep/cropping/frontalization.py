"""The sampling grid that shows a periocular region as seen from the front."""

import cv2
import numpy as np

from periprep.enums import Side
from periprep.landmarks.face_landmarks import FaceLandmarks
from periprep.types import Floats, Matrix, Points

_CELL_COUNT = 16
_NEIGHBOR_COUNT, _RBF_RADIUS, _RBF_SMOOTHING = 96, 0.4, 0.02

# Cell centers in inter-eye distances from the region's center, with a one-cell border for interpolation.
_COORDINATES = (np.arange(-1, _CELL_COUNT + 1) + 0.5) / _CELL_COUNT - 0.5
_GRID_XY = np.stack(np.meshgrid(_COORDINATES, _COORDINATES), axis=-1).reshape(-1, 2)
# The kernel's denominator, 1 + (distance / radius)², is this bilinear form of two points' quadratic terms.
_KERNEL_FORM = np.array([[-2, 0, 0, 0], [0, -2, 0, 0], [0, 0, 0, 1], [0, 0, 1, _RBF_RADIUS**2]]) / _RBF_RADIUS**2
_GRID_TERMS = np.column_stack([_GRID_XY, (_GRID_XY**2).sum(axis=1), np.ones(len(_GRID_XY))]).astype(np.float32)
_ONES = np.ones(_NEIGHBOR_COUNT)


def compute_frontal_grid(face: FaceLandmarks, side: Side, offset_xy: tuple[float, float]) -> Points:
    """Return the image coordinates of each cell of the frontal view, centered at `offset_xy` from the eye."""
    axes, distance = face.head_axes, face.inter_eye_distance_3d
    origin_xyz = face.eyes_xyz[0 if side is Side.L else 1] + np.dot(offset_xy, axes[:2]) * distance
    x, y, z = (axes / distance) @ (face.points_xyz - origin_xyz).T
    squared_radii = x * x + y * y
    ids = squared_radii.argpartition(_NEIGHBOR_COUNT)[:_NEIGHBOR_COUNT]
    depths = _interpolate_depth(np.array([x[ids], y[ids], squared_radii[ids], _ONES]), z[ids])
    image_xy = np.column_stack([_GRID_XY, depths]) @ (axes[:, :2] * distance) + origin_xyz[:2]
    return np.asarray(image_xy.reshape(len(_COORDINATES), len(_COORDINATES), 2))


def _interpolate_depth(terms: Matrix, depths: Floats) -> Floats:
    """`terms` has one column for each landmark: x, y, x² + y² and 1."""
    # SciPy's RBFInterpolator gives the same values, but adds 1.3 ms per image (18%) and its import time.
    coefficients = _KERNEL_FORM @ terms
    kernel = np.reciprocal(terms.T @ coefficients)
    kernel.flat[:: _NEIGHBOR_COUNT + 1] += _RBF_SMOOTHING
    weights = cv2.solve(kernel, depths[:, None], flags=cv2.DECOMP_CHOLESKY)[1]
    grid_kernel = np.reciprocal(_GRID_TERMS @ coefficients.astype(np.float32))
    return np.asarray(grid_kernel @ weights[:, 0].astype(np.float32))
