"""Conversion of RGB images to the input of a network from elsewhere."""

import cv2
import numpy as np

from periprep.enums import ChannelOrder
from periprep.formats.model_input import ModelInput
from periprep.types import Pixels, Vectors


def scale_images(
    images: Pixels, model_input: ModelInput, size_wh: tuple[int, int] | None = None, grayscale: bool = False
) -> Vectors:
    """Channels stay last. An unknown mean is 0, and an unknown std 255."""
    width, height = size_wh or [model_input.input_size or images.shape[1]] * 2
    if images.shape[1:3] != (height, width):
        interpolation = cv2.INTER_AREA if width < images.shape[2] else cv2.INTER_LINEAR
        images = np.stack([cv2.resize(image, (width, height), interpolation=interpolation) for image in images])
    if grayscale:
        images = np.stack([cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in images])[..., None]
    elif model_input.channel_order is ChannelOrder.BGR:
        images = images[..., ::-1]
    mean, std = (np.array(value, np.float32, ndmin=1) for value in (model_input.mean or 0, model_input.std or 255))
    return np.asarray((images - mean[: images.shape[3]]) / std[: images.shape[3]], np.float32)
