"""Face Mesh on a whole face, or on the eye region alone."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from periprep.imaging.lazy_image import LazyImage
from periprep.imaging.transforms import build_roi_transform, transform_points
from periprep.landmarks.face_landmarks import FaceLandmarks
from periprep.landmarks.litert_model import LiteRTModel, shift_to_model_grid
from periprep.types import Matrix, Pixels, Points, Vectors

MESH_SIZE = 192
# The feature maps at strides 8 and 16, and the first layer of the presence head.
_MODEL = LiteRTModel("face_landmark", input_min=0, hidden_tensors=(83, 113, 187))
# Above, on, below, outside and inside each eye, in inter-eye distances.
_SAMPLE_OFFSETS_XY = np.array([(0, -0.28), (0, 0), (0, 0.28), (-0.2, 0), (0.2, 0)]) * [[(1, 1)], [(-1, 1)]]
_BOX_TO_ROI_SCALE = 1.5
_MAX_UPSAMPLING = 4 / 3

# The extent of the eye region's ROI, and the offset of its center below the eyes, in inter-eye distances.
_EYE_ROI_EXTENT, _EYE_ROI_OFFSET = 3.0, 0.3
_XS = ((np.arange(MESH_SIZE, dtype=np.float32) + 0.5) / MESH_SIZE - 0.5) * _EYE_ROI_EXTENT
_ROW_ALPHA = (np.minimum(0.32 - (_XS + _EYE_ROI_OFFSET), 0.7 + (_XS + _EYE_ROI_OFFSET)) / 0.15).clip(0, 1)
_EYE_REGION_ALPHA = np.outer(_ROW_ALPHA, ((1.1 - np.abs(_XS)) / 0.15).clip(0, 1)).astype(np.float32)
_BACKGROUND_ALPHA = 1 - _EYE_REGION_ALPHA
_SKIN_SLICES = np.s_[56:88:2, 60:132:2]
_MIN_SKIN_LEVEL, _MAX_GAIN = 128, 16


@dataclass(frozen=True)
class MeshFit:
    """One evaluation of Face Mesh, which returns landmarks for any input."""

    face: FaceLandmarks
    presence_logit: float
    is_eye_region: bool
    initial_eyes_xy: Points
    roi_to_image: Matrix
    activations: list[Vectors]

    @property
    def pixel_size(self) -> float:
        return math.hypot(self.roi_to_image[0, 0], self.roi_to_image[1, 0])

    @property
    def presence_activations(self) -> Vectors:
        return self.activations[2].ravel()

    @cached_property
    def eye_activations(self) -> Vectors:
        """One row for each eye: the feature maps, interpolated at points around it."""
        eyes_xy = transform_points(
            np.asarray(cv2.invertAffineTransform(self.roi_to_image[:2]), float), self.face.eyes_xy
        )
        distance = self.face.inter_eye_distance_3d / self.pixel_size
        points_xy = ((eyes_xy[:, None] + _SAMPLE_OFFSETS_XY * distance) / MESH_SIZE).astype(np.float32)
        fine, coarse = self.activations[:2]
        return np.hstack(
            [_interpolate_features(fine[0], points_xy), _interpolate_features(coarse[0], points_xy[:, :3])]
        )


def _interpolate_features(feature_map: Vectors, points_xy: Vectors) -> Vectors:
    """`points_xy` is in fractions of the input. Padding on one side puts a cell's center at 3/4 of its extent."""
    size = len(feature_map)
    cells_xy = (points_xy.reshape(-1, 2, 1) * size - 0.75).clip(0, size - 1)
    weights = np.maximum(1 - np.abs(cells_xy - np.arange(size, dtype=np.float32)), 0)
    cell_weights = (weights[:, 1, :, None] * weights[:, 0, None, :]).reshape(len(weights), -1)
    return np.asarray(cell_weights @ feature_map.reshape(size * size, -1)).reshape(len(points_xy), -1)


def fit_whole_face(image: LazyImage, center_xy: Points, box_size: float, eyes_xy: Points) -> MeshFit:
    """MediaPipe's own step. `eyes_xy` determines the rotation."""
    roi, roi_to_image = _extract_roi(image, center_xy, box_size * _BOX_TO_ROI_SCALE, eyes_xy)
    return _run_face_mesh(roi, roi_to_image, eyes_xy, is_eye_region=False)


def fit_eye_region(image: LazyImage, eyes_xy: Points, inter_eye_distance: float) -> MeshFit:
    """Replace all but the eyes and brows by skin color, which removes masks and image borders, and brighten them."""
    dx, dy = (eyes_xy[1] - eyes_xy[0]) / max(math.dist(*eyes_xy), 1e-6)
    center_xy = eyes_xy.mean(axis=0) + np.array([-dy, dx]) * _EYE_ROI_OFFSET * inter_eye_distance
    roi, roi_to_image = _extract_roi(image, center_xy, inter_eye_distance * _EYE_ROI_EXTENT, eyes_xy)
    samples = np.sort(roi[_SKIN_SLICES].reshape(-1, 3), axis=0, kind="stable")
    skin_color = samples[len(samples) * 2 // 3]
    background = np.tile(skin_color, (MESH_SIZE, 1))[None].repeat(MESH_SIZE, axis=0)
    roi = cv2.blendLinear(roi, background, _EYE_REGION_ALPHA, _BACKGROUND_ALPHA)
    if (level := max(int(skin_color.max()), 1)) < _MIN_SKIN_LEVEL:
        roi = cv2.convertScaleAbs(roi, alpha=min(_MIN_SKIN_LEVEL / level, _MAX_GAIN))
    return _run_face_mesh(roi, roi_to_image, eyes_xy, is_eye_region=True)


def refit_eye_region(image: LazyImage, face: FaceLandmarks) -> MeshFit:
    return fit_eye_region(image, face.eyes_xy, face.inter_eye_distance_3d)


def _extract_roi(image: LazyImage, center_xy: Points, extent: float, eyes_xy: Points) -> tuple[Pixels, Matrix]:
    dx, dy = (eyes_xy[1] - eyes_xy[0]).tolist()
    roi_to_image = build_roi_transform(center_xy, (extent, extent), math.atan2(dy, dx), MESH_SIZE)
    pyramid = image.decode(max_reduction=extent / MESH_SIZE * _MAX_UPSAMPLING)
    return pyramid.warp_affine(shift_to_model_grid(roi_to_image), MESH_SIZE), roi_to_image


def _run_face_mesh(roi: Pixels, roi_to_image: Matrix, initial_eyes_xy: Points, *, is_eye_region: bool) -> MeshFit:
    coordinates, presence_logit, *activations = _MODEL(roi)
    (a, b, x), (c, d, y), _ = roi_to_image.tolist()
    # The model's origin is a pixel corner; the transform's is a pixel center.
    to_image = np.array([[a, b, 0, x - (a + b) / 2], [c, d, 0, y - (c + d) / 2], [0, 0, math.hypot(a, c), 0]])
    face = FaceLandmarks(cv2.transform(coordinates.reshape(1, -1, 3), to_image)[0])
    return MeshFit(face, float(presence_logit.item()), is_eye_region, initial_eyes_xy, roi_to_image, activations)
