"""Extraction of one eye's region of interest, with its geometry and quality measures."""

import math
from typing import NamedTuple

import cv2

from periprep.acquisition import Status
from periprep.cropping import crop_measures
from periprep.cropping.frontalization import compute_frontal_grid
from periprep.enums import Roi, Side
from periprep.formats.crop_config import CropConfig, get_roi_offset_xy
from periprep.formats.crop_directory import EyeRecord
from periprep.formats.face_records import FaceRecord
from periprep.imaging.flips import apply_flip, build_flip_matrix, get_side_flip
from periprep.imaging.image_pyramid import ImagePyramid
from periprep.imaging.transforms import build_roi_transform, transform_points
from periprep.landmarks.face_landmarks import FaceLandmarks
from periprep.quality.utility import estimate_single_eye_quality
from periprep.types import Matrix, Pixels


class PeriocularCrop(NamedTuple):
    metadata: EyeRecord
    rgb: Pixels | None = None  # with the configured flip; None unless the status is OK


def build_failed_crops(
    status: Status, detail: str | None, config: CropConfig, side: Side | None
) -> list[PeriocularCrop]:
    sides = [side] if config.is_precropped else list(Side)
    return [PeriocularCrop(EyeRecord(side, status, detail)) for side in sides]


def extract_precropped_eye(image: ImagePyramid, config: CropConfig, side: Side | None) -> PeriocularCrop:
    if side is None:
        return PeriocularCrop(EyeRecord(side, Status.NO_SIDE, "the label does not specify a side"))
    roi_to_image = build_roi_transform(image.center_xy, (max(image.size_wh),) * 2, 0, config.size)
    rgb = image.warp_affine(roi_to_image, config.size, replicate=False, antialias=True)
    return _build_crop(
        image, config, side, EyeRecord(side, Status.OK, quality=estimate_single_eye_quality(rgb)), rgb, roi_to_image
    )


def extract_eyes(
    image: ImagePyramid, face: FaceLandmarks, record: FaceRecord, config: CropConfig
) -> list[PeriocularCrop]:
    eyes = zip(Side, record.occlusions, record.qualities, strict=True)
    return [_extract_eye(image, face, config, *eye) for eye in eyes]


def _extract_eye(
    image: ImagePyramid, face: FaceLandmarks, config: CropConfig, side: Side, occlusion: str | None, quality: float
) -> PeriocularCrop:
    landmarks_xy = face.get_eye_landmarks(side)
    file_xy = transform_points(image.mirror_matrix, landmarks_xy) if config.mirrored else landmarks_xy
    center_x, center_y = (file_xy.sum(axis=0) / len(file_xy)).tolist()
    metadata = EyeRecord(
        side,
        Status.HIDDEN if occlusion else Status.OK,
        occlusion,
        center_x,
        center_y,
        landmarks=file_xy.ravel().round(3).tolist(),
        eye_distance=face.inter_eye_distance,
        yaw=math.degrees(face.yaw),
        roll=math.degrees(face.roll),
        openness=crop_measures.measure_openness(face, side),
        in_frame=crop_measures.measure_in_frame_fraction(image, face, side),
        quality=None if occlusion else quality,
    )
    if occlusion:
        return PeriocularCrop(metadata)
    if config.roi in (Roi.UPPER, Roi.FRONTAL):
        grid_xy = compute_frontal_grid(face, side, get_roi_offset_xy(config.roi, side))
        rgb = image.remap(grid_xy, config.size, face.inter_eye_distance_3d / config.size)
        return _build_crop(image, config, side, metadata, rgb, None)
    if config.roi == Roi.WIDE:
        roi_to_image = face.build_wide_roi(side, config.size)
    else:
        roi_to_image = build_roi_transform(*face.compute_oriented_box(landmarks_xy), face.roll, config.size)
    rgb = image.warp_affine(roi_to_image, config.size, antialias=True)
    return _build_crop(image, config, side, metadata, rgb, roi_to_image)


def _build_crop(
    image: ImagePyramid, config: CropConfig, side: Side, metadata: EyeRecord, rgb: Pixels, roi_to_image: Matrix | None
) -> PeriocularCrop:
    metadata.flip = get_side_flip(side, config.flip)
    metadata.sharpness, metadata.brightness = crop_measures.measure_sharpness_and_brightness(rgb)
    if roi_to_image is not None:
        roi_to_file = image.mirror_matrix @ roi_to_image if config.mirrored else roi_to_image
        crop_to_file = roi_to_file @ build_flip_matrix(metadata.flip, config.size)
        metadata.transform = cv2.invertAffineTransform(crop_to_file[:2]).ravel().tolist()
    return PeriocularCrop(metadata, apply_flip(rgb, metadata.flip))
