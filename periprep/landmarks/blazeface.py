"""The short-range and full-range BlazeFace detectors."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from periprep.imaging.transforms import transform_points
from periprep.landmarks.litert_model import LiteRTModel
from periprep.types import Matrix, Pixels, Points

_NMS_IOU_THRESHOLD = 0.3


@dataclass(frozen=True)
class Detection:
    score: float
    center_xy: Points
    box_size: float
    eyes_xy: Points


class BlazeFace:
    def __init__(self, name: str, size: int, grids: list[tuple[int, int]], trim_xy: tuple[int, int] = (0, 0)) -> None:
        """`grids` lists anchor layers as (cells per side, anchors per cell). `trim_xy` is removed from each border."""
        self.input_size = size
        self._input_slices = tuple(slice(trim, size - trim) for trim in reversed(trim_xy))
        self._model = LiteRTModel(name, input_min=-1)
        layers = []
        for cell_count, anchor_count in grids:
            centers = (np.arange(cell_count) + 0.5) * size / cell_count
            layers.append(np.stack(np.meshgrid(centers, centers), axis=-1).reshape(-1, 2).repeat(anchor_count, axis=0))
        anchors_xy = np.concatenate(layers)
        anchors_xy = anchors_xy[(np.abs(anchors_xy - size / 2) < size / 2 - np.array(trim_xy)).all(axis=1)]
        self._anchor_offsets = np.hstack([anchors_xy, 0 * anchors_xy, anchors_xy, anchors_xy])

    def detect_faces(self, rgb: Pixels, roi_to_image: Matrix, min_score: float) -> list[Detection]:
        """Return detections in image coordinates, by descending score, after weighted non-maximum suppression."""
        offsets, logits = self._model(rgb[self._input_slices])
        indices = np.flatnonzero(logits.ravel() >= math.log(min_score / (1 - min_score)))
        # Each row has the center, the size and both eyes. There are few, so lists are faster than arrays.
        boxes = (offsets[0, indices, :8] + self._anchor_offsets[indices]).tolist()
        scores = (1 / (1 + math.exp(-logit)) for logit in logits.ravel()[indices].tolist())
        remaining = sorted(zip(scores, boxes, strict=True), reverse=True)
        scale, detections = math.hypot(roi_to_image[0, 0], roi_to_image[1, 0]), []
        while remaining:
            (best_score, best_box), *others = remaining
            cluster, remaining = [(best_score, best_box)], []
            for item in others:
                (cluster if _compute_iou(item[1], best_box) > _NMS_IOU_THRESHOLD else remaining).append(item)
            weights, cluster_boxes = zip(*cluster, strict=True)
            box = (np.dot(weights, cluster_boxes) / sum(weights)).reshape(4, 2)
            if min(size_wh := box[1].tolist()) > 0:
                points = transform_points(roi_to_image, box - 0.5)
                detections.append(Detection(best_score, points[0], max(size_wh) * scale, points[2:]))
        return detections


def _compute_iou(first: list[float], second: list[float]) -> float:
    (x1, y1, width1, height1), (x2, y2, width2, height2) = first[:4], second[:4]
    width = max(0, min((width1 + width2) / 2 - abs(x1 - x2), width1, width2))
    height = max(0, min((height1 + height2) / 2 - abs(y1 - y2), height1, height2))
    return width * height / (width1 * height1 + width2 * height2 - width * height + 1e-9)


_create_short_range = partial(BlazeFace, "face_detection_short_range", 128, [(16, 2), (8, 6)])
SHORT_RANGE, _PORTRAIT, _LANDSCAPE = _create_short_range(), _create_short_range((16, 0)), _create_short_range((0, 16))
FULL_RANGE = BlazeFace("face_detection_full_range_sparse", 192, [(48, 1)])


def select_short_range_detector(width: int, height: int) -> BlazeFace:
    """At aspect ratios of 4:3 and beyond, a quarter of the square input is padding and can be trimmed."""
    return _PORTRAIT if 4 * width <= 3 * height else _LANDSCAPE if 4 * height <= 3 * width else SHORT_RANGE
