"""A decoded image that can be resampled at any scale without aliasing.

Coordinates are pixels of the full-resolution image after EXIF orientation. Orientation, mirroring and reduced decoding
are stored as a matrix, so the pixel buffer is never rotated or copied.
"""

import copy
import math
from functools import lru_cache

import cv2
import numpy as np

from periprep.imaging.transforms import build_roi_transform, build_scale_matrix, transform_points
from periprep.types import Mask, Matrix, Pixels, Points

# The stored axes in terms of the upright axes.
AXES_BY_EXIF_ORIENTATION = {
    1: ((1, 0), (0, 1)),
    2: ((-1, 0), (0, 1)),
    3: ((-1, 0), (0, -1)),
    4: ((1, 0), (0, -1)),
    5: ((0, 1), (1, 0)),
    6: ((0, 1), (-1, 0)),
    7: ((0, -1), (-1, 0)),
    8: ((0, -1), (1, 0)),
}
_MAX_ALIAS_FREE_STEP = 1.3
_INVERSE_BILINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


@lru_cache(maxsize=64)
def _compute_geometry(
    orientation: int, reduction: int, stored_wh: tuple[int, ...]
) -> tuple[tuple[int, int], Points, Matrix]:
    """Return the upright size, the upright center, and the transform to decoded pixels."""
    stored = np.array(stored_wh)
    axes = np.array(AXES_BY_EXIF_ORIENTATION.get(orientation, AXES_BY_EXIF_ORIENTATION[1]))
    upright = np.abs(axes.T) @ stored
    to_stored = np.eye(3)
    to_stored[:2, :2] = axes
    to_stored[:2, 2] = (stored - 1) / 2 - axes @ (upright - 1) / 2
    return (int(upright[0]), int(upright[1])), (upright - 1) / 2, build_scale_matrix(1 / reduction) @ to_stored


class ImagePyramid:
    def __init__(
        self, rgb: Pixels, orientation: int = 1, reduction: int = 1, stored_wh: tuple[int, int] | None = None
    ) -> None:
        """`rgb` is an image of `stored_wh` pixels, decoded at 1/`reduction` of that size."""
        self.size_wh, self.center_xy, to_level = _compute_geometry(
            orientation, reduction, stored_wh or rgb.shape[1::-1]
        )
        self.reduction = reduction
        self._levels = [(rgb, to_level)]

    @property
    def mirror_matrix(self) -> Matrix:
        return np.array([[-1.0, 0, self.size_wh[0] - 1], [0, 1, 0], [0, 0, 1]])

    def flip_horizontally(self) -> ImagePyramid:
        mirrored = copy.copy(self)
        mirrored._levels = [(pixels, to_level @ self.mirror_matrix) for pixels, to_level in self._levels]
        return mirrored

    def warp_affine(
        self, roi_to_image: Matrix, size: int, *, replicate: bool = True, antialias: bool = False
    ) -> Pixels:
        """Extract a `size`×`size` ROI. `antialias` also removes the aliasing between pyramid levels."""
        min_step, max_step = sorted(map(math.hypot, *roi_to_image[:2, :2].tolist(), strict=True))
        pixels, to_level, level_step = self._get_level(min_step)
        oversampling = math.ceil(max_step / level_step / _MAX_ALIAS_FREE_STEP) if antialias else 1
        if oversampling > 1:
            roi_to_image = roi_to_image @ build_scale_matrix(1 / oversampling)
        border_mode = cv2.BORDER_REPLICATE if replicate else cv2.BORDER_CONSTANT
        matrix, size_wh = (to_level @ roi_to_image)[:2], (size * oversampling,) * 2
        roi = cv2.warpAffine(pixels, matrix, size_wh, flags=_INVERSE_BILINEAR, borderMode=border_mode)
        return roi if oversampling == 1 else cv2.resize(roi, (size, size), interpolation=cv2.INTER_AREA)

    def remap(self, grid_xy: Points, size: int, step: float) -> Pixels:
        """Extract a non-affine ROI. `grid_xy` holds the cell centers of a coarse grid with a one-cell border."""
        pixels, to_level, level_step = self._get_level(step)
        map_size = size * math.ceil(step / level_step / _MAX_ALIAS_FREE_STEP)
        to_grid = build_scale_matrix((len(grid_xy) - 2) / map_size) + np.outer([1, 1, 0], [0, 0, 1])
        coarse_map = transform_points(to_level, grid_xy).astype(np.float32)
        map_x, map_y = (
            cv2.warpAffine(coarse_map[..., axis].copy(), to_grid[:2], (map_size, map_size), flags=_INVERSE_BILINEAR)
            for axis in (0, 1)
        )
        roi = cv2.remap(pixels, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return roi if map_size == size else cv2.resize(roi, (size, size), interpolation=cv2.INTER_AREA)

    def resize(self, size: int) -> Pixels:
        """Resize the whole image to a square, ignoring its aspect ratio."""
        return self.warp_affine(build_roi_transform(self.center_xy, self.size_wh, 0, size), size, antialias=True)

    def contains_points(self, points_xy: Points) -> Mask:
        return np.asarray((np.abs(points_xy - self.center_xy) <= self.center_xy + 0.5).all(axis=-1))

    def _get_level(self, step: float) -> tuple[Pixels, Matrix, int]:
        """Return the coarsest level with a pixel size of at most `step`, its transform, and its pixel size."""
        index = 0
        while self.reduction * 2 ** (index + 1) <= step and min(self._levels[index][0].shape[:2]) >= 2:
            index += 1
            if index == len(self._levels):
                pixels, to_level = self._levels[-1]
                height, width = pixels.shape[0] // 2, pixels.shape[1] // 2
                halved = cv2.resize(pixels[: height * 2, : width * 2], (width, height))  # the mean of 2×2 pixels
                self._levels.append((halved, build_scale_matrix(0.5) @ to_level))
        return *self._levels[index], self.reduction * 2**index
