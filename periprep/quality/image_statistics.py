"""Statistics that describe a crop's camera and lighting."""

import cv2
import numpy as np

from periprep.formats.crop_config import ROI_OFFSETS
from periprep.types import Pixels, Vectors

STATISTIC_COUNT = 10
_SIZE, _OCTAVE_SIGMAS = 112, (0.7, 1.4, 2.8, 5.6)
_LOWER_EYELID_OFFSET = 0.08


def compute_image_statistics(upright_rgb: Pixels, roi: str) -> Vectors:
    """Return logarithms of statistics of the crop down to the lower eyelid, so that a mask does not affect them.

    The first six are relative to the contrast: four luminance octaves, the chroma detail, and the geometric mean of
    the finest octave, which JPEG blocking lowers. The others are two color ratios, the brightness and the contrast.
    """
    resized = cv2.resize(np.ascontiguousarray(upright_rgb), (_SIZE, _SIZE), interpolation=cv2.INTER_AREA)
    if roi in ROI_OFFSETS:
        resized = resized[: round((0.5 + ROI_OFFSETS[roi][1] + _LOWER_EYELID_OFFSET) * _SIZE)]
    red, green, blue = np.ascontiguousarray(resized.transpose(2, 0, 1), np.float32)
    gray, chroma = (red + green + blue) / 3, red - green
    contrast = float(gray.std()) + 1
    levels = np.stack([gray, *(cv2.GaussianBlur(gray, (0, 0), sigma) for sigma in _OCTAVE_SIGMAS)])
    bands = np.abs(np.diff(levels, axis=0)) / contrast
    chroma_detail = np.abs(chroma - cv2.GaussianBlur(chroma, (0, 0), 2)).mean() / contrast
    amplitudes = np.log(np.append(bands.mean(axis=(1, 2)), chroma_detail) + 1e-3)
    means = np.array([red.mean(), green.mean(), blue.mean()]) + 1
    exposure = np.log([means[0] / means[1], means[1] / means[2], means.mean(), contrast / means.mean()])
    return np.concatenate([amplitudes, [np.log(bands[0] + 1e-4).mean()], exposure], dtype=np.float32)
