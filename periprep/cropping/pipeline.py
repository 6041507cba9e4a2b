"""The per-image pipeline (decode, detect, crop), shared by `crop`, `verify`, `identify` and `embed`."""

import hashlib
import math
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2

from periprep import defaults
from periprep.acquisition import AcquisitionError, Status
from periprep.cropping.interleaving import Stages, run_to_completion
from periprep.cropping.roi import PeriocularCrop, build_failed_crops, extract_eyes, extract_precropped_eye
from periprep.enums import Roi, Side
from periprep.formats.crop_config import CropConfig
from periprep.formats.face_records import FaceHint, FaceRecord, StoredFace
from periprep.imaging.decoding import decode_image, translate_memory_errors
from periprep.imaging.image_pyramid import ImagePyramid
from periprep.imaging.lazy_image import LazyImage
from periprep.imaging.perceptual_hash import THUMBNAIL_SIZE, compute_perceptual_hash
from periprep.landmarks.face_landmarks import FaceLandmarks
from periprep.sources.input_files import ImageFile

# It suffices for detection and for a portrait's default crops, so most images are decoded once.
_DETECTION_SHORT_SIDE = 600
_MIN_INTER_EYE_PIXELS = 48
_MAX_UPSAMPLING = 4 / 3


class CroppedImage(NamedTuple):
    crops: list[PeriocularCrop]
    sha256: str | None
    perceptual_hash: str | None
    face: FaceRecord | None = None

    @property
    def frame_index(self) -> int | None:
        return self.crops[0].metadata.frame_index


def crop_image(image: ImagePyramid, config: CropConfig, side: Side | None = None) -> list[PeriocularCrop]:
    """Return both eyes of the face, or the eye `side` of a single-eye image."""
    return run_to_completion(_iter_image_stages(LazyImage(image, mirrored=config.mirrored), config, side))[0]


def crop_file(file: Path | ImageFile | bytes, config: CropConfig, side: Side | None = None) -> CroppedImage:
    file = ImageFile.from_path(file) if isinstance(file, Path) else file
    return run_to_completion(iter_file_stages(file, config, side))


def hash_pixels(image: ImagePyramid) -> str:
    return compute_perceptual_hash(cv2.cvtColor(image.resize(THUMBNAIL_SIZE), cv2.COLOR_RGB2GRAY))


def iter_file_stages(
    file: ImageFile | bytes,
    config: CropConfig,
    side: Side | None,
    hint: FaceHint | None = None,
    stored: StoredFace | None = None,
) -> Stages[CroppedImage]:
    """`stored` replaces the networks if the file still has its hash."""
    sha256 = None
    try:
        with translate_memory_errors():
            content = file if isinstance(file, bytes) else file.read_content()
        sha256 = hashlib.sha256(content).hexdigest()
        coarse = decode_image(content, 2 * config.size if config.is_precropped else _DETECTION_SHORT_SIDE)
    except AcquisitionError as error:
        return CroppedImage(build_failed_crops(error.status, error.detail, config, side), sha256, None)
    yield math.prod(coarse.size_wh) + len(content)
    image = LazyImage(coarse, partial(decode_image, content), mirrored=config.mirrored)
    if stored and stored.sha256 == sha256:
        return CroppedImage(_extract_crops(image, stored.face, config), sha256, stored.perceptual_hash, stored.face)
    crops, face = yield from _iter_image_stages(image, config, side, hint)
    return CroppedImage(crops, sha256, hash_pixels(coarse), face)


def _iter_image_stages(
    image: LazyImage, config: CropConfig, side: Side | None, hint: FaceHint | None = None
) -> Stages[tuple[list[PeriocularCrop], FaceRecord | None]]:
    if config.is_precropped:
        return [extract_precropped_eye(image.coarse, config, side)], None
    from periprep.cropping.face_analysis import iter_analysis_stages  # stored landmarks do not need LiteRT

    record = yield from iter_analysis_stages(image, config, hint)
    yield None
    return _extract_crops(image, record, config), record


def _extract_crops(image: LazyImage, record: FaceRecord, config: CropConfig) -> list[PeriocularCrop]:
    if record.status is not Status.OK:
        return build_failed_crops(record.status, record.detail, config, None)
    face, zoom = FaceLandmarks.from_bytes(record.landmarks), 2 if config.roi == Roi.TIGHT else 1
    magnification = config.size * zoom / defaults.CROP_SIZE
    max_reduction = min(
        face.inter_eye_distance / _MIN_INTER_EYE_PIXELS,
        face.inter_eye_distance_3d / zoom * _MAX_UPSAMPLING / config.size,
        min(image.coarse.size_wh) / _DETECTION_SHORT_SIDE / magnification,
    )
    try:
        return extract_eyes(image.decode(max_reduction), face, record, config)
    except AcquisitionError as error:
        return build_failed_crops(error.status, error.detail, config, None)
