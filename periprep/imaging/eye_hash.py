"""A DCT hash of an eye crop, and a distance that tolerates the landmark noise between copies of one image."""

import base64

import cv2
import numpy as np

from periprep.types import Floats, Pixels

_DCT_SIZE, _THUMBNAIL_SIZE, _STEPS_PER_GRAY_LEVEL = 8, 16, 64
_COORDINATES = (np.arange(_THUMBNAIL_SIZE) + 0.5) / _THUMBNAIL_SIZE
_COSINES = np.cos(np.pi * np.outer(np.arange(_DCT_SIZE), _COORDINATES))
_DCT_BASIS = _COSINES / np.linalg.norm(_COSINES, axis=1, keepdims=True)
# In crop widths. Larger misalignments are differences of pose or of subject.
_MAX_MISALIGNMENT = 0.05


def compute_eye_hash(rgb: Pixels) -> str:
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    thumbnail = cv2.resize(gray, (_THUMBNAIL_SIZE,) * 2, interpolation=cv2.INTER_AREA)
    coefficients = _DCT_BASIS @ thumbnail @ _DCT_BASIS.T / _THUMBNAIL_SIZE
    return base64.b64encode((coefficients * _STEPS_PER_GRAY_LEVEL).round().astype("<i2").tobytes()).decode()


def compute_eye_distance(first_hash: str, second_hash: str) -> float:
    """The RMS difference after a small affine alignment, relative to the contrast, so that dark eyes do not match."""
    first, second = _decode_hash(first_hash), _decode_hash(second_hash)
    mean, difference = (first + second) / 2, (first - second).ravel()
    y, x = np.meshgrid(_COORDINATES - 0.5, _COORDINATES - 0.5, indexing="ij")
    gradients = np.gradient(mean, 1 / _THUMBNAIL_SIZE)
    tangents = np.stack([(gradient * weight).ravel() for gradient in gradients for weight in (1, x, y)], axis=1)
    tangents, difference = tangents - tangents.mean(axis=0), difference - difference.mean()
    warp = np.linalg.lstsq(tangents, difference)[0].clip(-_MAX_MISALIGNMENT, _MAX_MISALIGNMENT)
    return float((difference - tangents @ warp).std() / (mean.std() + 1))


def _decode_hash(eye_hash: str) -> Floats:
    coefficients = np.frombuffer(base64.b64decode(eye_hash), "<i2").reshape(_DCT_SIZE, _DCT_SIZE)
    return np.asarray(_DCT_BASIS.T @ coefficients @ _DCT_BASIS * (_THUMBNAIL_SIZE / _STEPS_PER_GRAY_LEVEL))
