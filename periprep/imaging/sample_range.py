"""Conversion of samples of any type to 8 bits. An undeclared range is estimated, never from single pixels."""

import cv2
import numpy as np

from periprep.errors import InputError
from periprep.types import Pixels

_MAX_VALUES = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]  # cameras store these in 16 bits without declaring it
_FILTER_SIZE = 5
_MAX_UNIT_VALUE, _MAX_HIGHLIGHT_FRACTION = 1.05, 0.05
_MIN_FLOAT_8_BIT_PEAK, _FLOAT_OVERSHOOT = 32, 1.5
# Fractions of the peak. Resampling leaves small negative values, and out-of-gamut colors in a file leave larger ones.
_MAX_UNDERSHOOT, _MAX_FLOAT_FILE_UNDERSHOOT = 0.1, 0.5


def convert_to_rgb8(samples: Pixels) -> Pixels:
    """Convert a caller's array. Negative values mean that it was normalized, in a way that it does not record."""
    if samples.dtype.kind in "if":
        filtered = _remove_outliers(_convert_to_float(samples))
        if _has_negative_range(filtered, _MAX_UNDERSHOOT):
            raise InputError(
                f"The image's values range from {filtered.min():.3g} to {filtered.max():.3g}. "
                "Pass values from 0 to 255, or from 0 to 1."
            )
    return scale_samples(samples)


def scale_samples(samples: Pixels, max_value: float | None = None, *, is_inverted: bool = False) -> Pixels:
    """Convert grayscale or color samples, with or without alpha. `max_value` is the declared range, if any."""
    if samples.dtype == np.uint8 and not is_inverted:
        samples = select_color_channels(samples)
    else:
        values = _convert_to_float(samples)
        is_float = samples.dtype.kind in "fb"
        max_undershoot = _MAX_FLOAT_FILE_UNDERSHOOT if is_float else _MAX_UNDERSHOOT
        if samples.dtype.kind in "if" and _has_negative_range(filtered := _remove_outliers(values), max_undershoot):
            extent = float(np.abs(filtered).max())
            values += next((2**bits for bits in (0, 7, 9, 11, 13, 15, 31) if extent <= 2**bits * 1.05), extent)
            values /= 2 if extent <= _MAX_UNIT_VALUE else 1
        if is_inverted:
            values = (max_value or _estimate_max_value(values, is_float)) - values
        values *= 255 / (max_value or _estimate_max_value(values, is_float))
        samples = values.round(out=values).clip(0, 255, out=values).astype(np.uint8)
    return np.ascontiguousarray(samples if samples.shape[2] == 3 else samples.repeat(3, axis=2))


def select_color_channels(samples: Pixels) -> Pixels:
    samples = np.atleast_3d(samples)
    return samples[..., :3] if samples.shape[2] >= 3 else samples[..., :1]


def _convert_to_float(samples: Pixels) -> Pixels:
    return np.nan_to_num(select_color_channels(samples).astype(np.float32, order="C"), copy=False, posinf=0, neginf=0)


def _remove_outliers(values: Pixels) -> Pixels:
    """A median filter removes stuck pixels, small clusters and defective lines, but not a small bright face."""
    if min(values.shape[:2]) < 2 * _FILTER_SIZE:
        return values
    margin = _FILTER_SIZE // 2
    return cv2.medianBlur(values, _FILTER_SIZE)[margin:-margin, margin:-margin]


def _has_negative_range(filtered: Pixels, max_undershoot: float) -> bool:
    return bool(filtered.min() < -max_undershoot * max(float(filtered.max()), 0))


def _estimate_max_value(values: Pixels, is_float: bool) -> float:
    filtered = _remove_outliers(values)
    peak = float(filtered.max())
    if is_float:
        if np.count_nonzero(filtered > _MAX_UNIT_VALUE) <= _MAX_HIGHLIGHT_FRACTION * np.count_nonzero(filtered > 0):
            return 1
        if peak < _MIN_FLOAT_8_BIT_PEAK:
            return peak
    return next((limit for limit in _MAX_VALUES if peak <= limit * (_FLOAT_OVERSHOOT if is_float else 1)), peak)
