"""The views of an image that the detectors search, from the likeliest and cheapest to the others."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from periprep.imaging.image_pyramid import ImagePyramid
from periprep.imaging.transforms import build_roi_transform
from periprep.landmarks.blazeface import FULL_RANGE, SHORT_RANGE, BlazeFace, Detection, select_short_range_detector
from periprep.landmarks.litert_model import shift_to_model_grid
from periprep.types import Points

MIN_BOX_FRACTION = 0.15
_MIN_SCORE, _MIN_FALLBACK_SCORE = 0.4, 0.25
_ROTATIONS = (math.pi, math.pi / 2, -math.pi / 2)
_PADDED_SCALE, _CENTER_SCALE = 1.6, 0.6
_MAX_DARK_LEVEL, _BRIGHTENED_LEVEL, _MAX_GAIN = 110, 220, 16


class DetectionPass(NamedTuple):
    model: BlazeFace
    centers_xy: list[Points]
    extent: float
    angle: float = 0

    @property
    def min_box_size(self) -> float:
        """Among faces below this size, the pass can find one and miss another."""
        return self.extent * (MIN_BOX_FRACTION if self.model is SHORT_RANGE else 0.05)

    def detect_faces(self, image: ImagePyramid) -> list[Detection]:
        """Return detections by descending score. Dark views are brightened."""
        detections, size = [], self.model.input_size
        min_score = _MIN_SCORE if len(self.centers_xy) > 1 else _MIN_FALLBACK_SCORE
        for center_xy in self.centers_xy:
            roi_to_image = build_roi_transform(center_xy, (self.extent, self.extent), self.angle, size)
            roi = image.warp_affine(shift_to_model_grid(roi_to_image), size)
            if (level := max(int(roi[::2, ::2].max()), 1)) < _MAX_DARK_LEVEL:
                roi = cv2.convertScaleAbs(roi, alpha=min(_BRIGHTENED_LEVEL / level, _MAX_GAIN))
            detections += self.model.detect_faces(roi, roi_to_image, min_score)
        return sorted(detections, key=lambda detection: -detection.score)


def detect_upright_faces(image: ImagePyramid) -> list[Detection]:
    """MediaPipe's own pass."""
    extent, model = max(image.size_wh), select_short_range_detector(*image.size_wh)
    roi_to_image = build_roi_transform(image.center_xy, (extent, extent), 0, model.input_size)
    roi = image.warp_affine(shift_to_model_grid(roi_to_image), model.input_size, replicate=False)
    return model.detect_faces(roi, roi_to_image, _MIN_SCORE)


def build_center_pass(image: ImagePyramid) -> DetectionPass:
    return DetectionPass(SHORT_RANGE, [image.center_xy], min(image.size_wh) * _CENTER_SCALE)


def iter_whole_image_passes(image: ImagePyramid) -> Iterator[DetectionPass]:
    centers_xy, extent = [image.center_xy], max(image.size_wh)
    yield DetectionPass(SHORT_RANGE, centers_xy, extent * _PADDED_SCALE)
    yield DetectionPass(FULL_RANGE, centers_xy, extent)
    yield from (DetectionPass(SHORT_RANGE, centers_xy, extent, angle) for angle in _ROTATIONS)
    yield DetectionPass(FULL_RANGE, centers_xy, extent * _PADDED_SCALE**2)
    yield from (DetectionPass(SHORT_RANGE, centers_xy, extent * _PADDED_SCALE, angle) for angle in _ROTATIONS)
    yield from (DetectionPass(FULL_RANGE, centers_xy, extent, angle) for angle in _ROTATIONS)


def iter_tiled_passes(image: ImagePyramid) -> Iterator[DetectionPass]:
    for divisor, angle in ((2, 0), (4, 0), *((2, angle) for angle in _ROTATIONS)):
        if (tile_size := max(image.size_wh) / divisor) >= FULL_RANGE.input_size * 2:
            yield DetectionPass(FULL_RANGE, _list_tile_centers(image.size_wh, tile_size), tile_size, angle)


def _list_tile_centers(size_wh: tuple[int, int], tile_size: float) -> list[Points]:
    """The tiles cover the image, and overlap by at least a quarter."""
    xs, ys = (
        np.linspace(tile_size / 2, length - tile_size / 2, math.ceil((length - tile_size) / (0.75 * tile_size)) + 1)
        if length > tile_size
        else [length / 2]
        for length in size_wh
    )
    return [np.array([x, y]) for y in ys for x in xs]
