"""Small grayscale windows around the eyes, which are the same for every region and crop size."""

import cv2
import numpy as np

from periprep.enums import Side
from periprep.imaging.lazy_image import LazyImage
from periprep.landmarks.face_landmarks import FaceLandmarks
from periprep.types import Pixels, Vectors

WINDOW_SIZE, SUMMARY_COUNT = 48, 11
_GRID_SIZE = 8
_CENTER_CELLS = np.array([26, 27, 28, 29, 34, 35, 36, 37])


def extract_eye_windows(image: LazyImage, face: FaceLandmarks) -> Pixels:
    """Each window is one inter-eye distance wide. That of R is mirrored, so that the temple is on the left in both."""
    pyramid = image.decode(max_reduction=face.inter_eye_distance / WINDOW_SIZE)
    left, right = (
        cv2.cvtColor(pyramid.warp_affine(face.build_wide_roi(side, WINDOW_SIZE), WINDOW_SIZE), cv2.COLOR_RGB2GRAY)
        for side in Side
    )
    return np.array([left, right[:, ::-1]])


def compute_window_features(windows: Pixels) -> Vectors:
    """One row for each window: a grid of log intensities and gradients, then SUMMARY_COUNT statistics of all of it.

    Intensities are relative to the mean, so that they depend on neither exposure nor skin tone.
    """
    count, channels = len(windows), windows.transpose(1, 2, 0).astype(np.float32, order="C")
    means = np.array(cv2.mean(channels)[:count], np.float32) + 1
    log_image = np.log(windows / means[:, None, None] + np.float32(0.1)).transpose(1, 2, 0).squeeze().copy()
    fine = cv2.GaussianBlur(log_image, (5, 5), 0)
    coarse = cv2.GaussianBlur(fine, (9, 9), 2)
    dx, dy = cv2.Sobel(fine, -1, 1, 0), cv2.Sobel(fine, -1, 0, 1)
    maps = (log_image, np.abs(dx), np.abs(dy), np.abs(log_image - fine), np.abs(fine - coarse))
    grids = np.array([cv2.resize(values, (_GRID_SIZE,) * 2, interpolation=cv2.INTER_AREA) for values in maps])
    grids = grids.reshape(len(maps), -1, count).transpose(2, 0, 1)
    grids[:, 1:] = np.log(grids[:, 1:] + 0.005)
    exposure = np.log(means / 128)[:, None]
    summaries = [grids.mean(axis=2), grids[:, :, _CENTER_CELLS].mean(axis=2), exposure]
    return np.concatenate([grids[:, :3].reshape(count, -1), *summaries], axis=1)
