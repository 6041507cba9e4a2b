"""The 468 Face Mesh landmarks of one face, and its pose."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from periprep.enums import Side
from periprep.imaging.transforms import build_roi_transform
from periprep.types import Matrix, Points

# The paper's landmark IDs, in its order.
EYE_LANDMARK_IDS = {
    Side.L: np.array([244, 190, 56, 28, 27, 29, 30, 247, 226, 25, 110, 24, 23, 22, 232, 233]),
    Side.R: np.array([464, 414, 286, 258, 257, 259, 260, 467, 446, 255, 339, 254, 253, 252, 452, 453]),
}
# Outer corner, inner corner, upper eyelid, lower eyelid.
EYELID_LANDMARK_IDS = {Side.L: np.array([33, 133, 159, 145]), Side.R: np.array([263, 362, 386, 374])}
_FOREHEAD_ID, _CHIN_ID = 10, 152
_EYE_CENTER_WEIGHTS = np.stack([np.bincount(ids, minlength=468) / len(ids) for ids in EYE_LANDMARK_IDS.values()])


class FaceLandmarks:
    """Coordinates are image pixels. Depth has the same scale, and decreases toward the camera."""

    def __init__(self, points_xyz: NDArray[Any]) -> None:
        """The coordinates are rounded to float32, as they are when stored."""
        self.points_xyz: Points = points_xyz.astype(np.float32).astype(np.float64)
        self.eyes_xyz: Points = _EYE_CENTER_WEIGHTS @ self.points_xyz
        self.eyes_xy: Points = self.eyes_xyz[:, :2]
        dx, dy, dz = (self.eyes_xyz[1] - self.eyes_xyz[0]).tolist()
        self.inter_eye_distance = math.hypot(dx, dy)
        self.inter_eye_distance_3d = max(math.hypot(dx, dy, dz), 1e-6)
        self.roll = math.atan2(dy, dx)
        self.yaw = math.atan2(dz, self.inter_eye_distance)  # positive toward the viewer's right

    @classmethod
    def from_bytes(cls, content: bytes) -> FaceLandmarks:
        return cls(np.frombuffer(content, "<f4").reshape(-1, 3))

    def to_bytes(self) -> bytes:
        return self.points_xyz.astype("<f4").tobytes()

    def build_wide_roi(self, side: Side, size: int) -> Matrix:
        return build_roi_transform(self.get_eye_center(side), (self.inter_eye_distance_3d,) * 2, self.roll, size)

    def get_eye_center(self, side: Side) -> Points:
        return np.asarray(self.eyes_xy[0 if side is Side.L else 1])

    def get_eye_landmarks(self, side: Side) -> Points:
        return self.points_xyz[EYE_LANDMARK_IDS[side], :2]

    def compute_oriented_box(self, points_xy: Points) -> tuple[Points, tuple[float, float]]:
        """Return the center and extent of the points' bounding box, aligned with the line between the eyes."""
        cos, sin = math.cos(self.roll), math.sin(self.roll)
        axes = np.array([[cos, -sin], [sin, cos]])
        aligned = axes.T @ points_xy.T
        low, high = aligned.min(axis=1), aligned.max(axis=1)
        return axes @ (low + high) / 2, (float(high[0] - low[0]), float(high[1] - low[1]))

    def compute_normalized_eye_error(self, eyes_xy: Points) -> float:
        """The larger distance between `eyes_xy` and this face's eye centers, in inter-eye distances."""
        return float(np.hypot(*(eyes_xy - self.eyes_xy).T).max()) / self.inter_eye_distance_3d

    @cached_property
    def chin_direction(self) -> Points:
        return np.asarray(self.points_xyz[_CHIN_ID] - self.points_xyz[_FOREHEAD_ID])

    @cached_property
    def head_axes(self) -> Matrix:
        """Rows of unit vectors: toward the R eye, toward the chin, and into the head."""
        x_axis = (self.eyes_xyz[1] - self.eyes_xyz[0]) / self.inter_eye_distance_3d
        y_axis = self.chin_direction - (self.chin_direction @ x_axis) * x_axis
        (a, b, c), (d, e, f) = x_axis.tolist(), (y_axis / math.hypot(*y_axis)).tolist()
        return np.array([[a, b, c], [d, e, f], [b * f - c * e, c * d - a * f, a * e - b * d]])

    @cached_property
    def bounding_square(self) -> tuple[Points, float]:
        center_xy, extent_wh = self.compute_oriented_box(self.points_xyz[:, :2])
        return center_xy, max(extent_wh)
