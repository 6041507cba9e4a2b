"""Cropping of an image in any form that the Python API accepts."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from periprep.acquisition import AcquisitionError, Status
from periprep.cropping.pipeline import CroppedImage, crop_file, crop_image
from periprep.cropping.roi import build_failed_crops
from periprep.enums import Side
from periprep.errors import InputError
from periprep.formats.crop_config import CropConfig
from periprep.imaging.decoding import check_image_size, convert_pillow_image
from periprep.imaging.file_types import is_video
from periprep.imaging.image_pyramid import ImagePyramid
from periprep.imaging.sample_range import convert_to_rgb8
from periprep.sources.input_files import ImageFile
from periprep.types import StrPath

type ImageInput = StrPath | bytes | bytearray | memoryview | Image.Image | NDArray[Any]


def crop_input(
    image: ImageInput | ImageFile, config: CropConfig, side: Side | None, frame_count: int
) -> list[CroppedImage]:
    """Return one element, or up to `frame_count` for a video file."""
    image = ImageFile.from_path(Path(image)) if isinstance(image, str | os.PathLike) else image
    if isinstance(image, ImageFile) and is_video(image.source):
        from periprep.cropping.clips import crop_clip

        return crop_clip(image, config, side, frame_count)[0]
    if isinstance(image, ImageFile | bytes | bytearray | memoryview):
        return [crop_file(image if isinstance(image, ImageFile) else bytes(image), config, side)]
    try:
        crops = crop_image(_convert_image(image), config, side)
    except AcquisitionError as error:
        crops = build_failed_crops(error.status, error.detail, config, side)
    return [CroppedImage(crops, None, None)]


def get_display_name(image: object, default: str) -> str:
    return str(image) if isinstance(image, str | os.PathLike) else default


def _convert_image(image: object) -> ImagePyramid:
    if isinstance(image, Image.Image):
        check_image_size(*image.size)
        try:
            return convert_pillow_image(image)
        except OSError as error:  # Pillow decodes lazily
            raise AcquisitionError(Status.UNREADABLE, str(error)) from None
    is_numeric = isinstance(image, np.ndarray) and image.size and image.dtype.kind in "buif"
    samples = np.atleast_3d(np.asarray(image) if is_numeric else [])
    if not (is_numeric and np.ndim(samples) == 3 and min(samples.shape[:2]) > 1 and samples.shape[2] <= 4):
        raise InputError(
            "An image must be a path, bytes, a PIL image, or a height × width array, grayscale or with RGB last."
        )
    check_image_size(*samples.shape[1::-1])
    return ImagePyramid(convert_to_rgb8(samples))
