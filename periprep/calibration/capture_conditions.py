"""The distance of a crop's image statistics from those of the calibration crops."""

import numpy as np

from periprep.formats.threshold_file import CaptureConditions
from periprep.types import Floats, Vectors

_MIN_VARIANCE = 1e-3  # keeps the covariance invertible for grayscale images
MARGIN_DISTANCES = (1.25, 1.9)  # the 89th and 99.99th percentiles for normally distributed statistics
MAX_MARGIN = 1.4  # from scripts/fit_threshold_margin.py


def fit_capture_conditions(statistics: Vectors) -> CaptureConditions:
    covariance = np.cov(statistics.T) + _MIN_VARIANCE * np.eye(statistics.shape[1])
    return CaptureConditions(statistics.mean(axis=0).tolist(), covariance.tolist(), MARGIN_DISTANCES, MAX_MARGIN)


def compute_condition_distances(conditions: CaptureConditions | None, statistics: Vectors) -> Floats:
    """The Mahalanobis distance per dimension, which is about 1 for a calibration crop."""
    if conditions is None:
        return np.zeros(len(statistics))
    deviations = statistics - np.array(conditions.mean)
    distances = np.sqrt((deviations @ np.linalg.inv(conditions.covariance) * deviations).mean(axis=1))
    return np.asarray(np.nan_to_num(distances, nan=1e3))  # unknown statistics leave the margin to the other image
