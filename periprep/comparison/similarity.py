"""Similarity scores and their quantization, shared by `evaluate`, `calibrate`, `verify` and `identify`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from periprep.types import Floats, Indices, Vectors

type ScoreBins = NDArray[np.intp]

# A float32 cosine has six significant decimals, so a histogram with this resolution is exact.
_BINS_PER_UNIT = 10**6
_ZERO_BIN = _BINS_PER_UNIT + 1
EXCLUDED_BIN = 0
BIN_COUNT = 2 * _BINS_PER_UNIT + 2


@dataclass(frozen=True)
class Templates:
    """Single eyes, or both eyes of each capture."""

    vectors: Vectors  # embeddings of length at most 1, or the concatenation of each capture's weighted embeddings
    weights: Vectors | None = None  # of each capture's L, R and any joint embedding

    def __getitem__(self, indices: slice | Indices) -> Templates:
        return Templates(self.vectors[indices], None if self.weights is None else self.weights[indices])

    def compute_scores(self, references: Templates) -> Vectors:
        """Dot products; for captures, the mean of L–L and R–R, weighted by the product of the eyes' weights."""
        scores = _multiply_common_columns(self.vectors, references.vectors)
        if self.weights is not None and references.weights is not None:
            scores /= _multiply_common_columns(self.weights, references.weights).clip(min=1e-30)  # 0: no common side
        return scores

    def compute_paired_scores(self, references: Templates) -> Floats:
        """The diagonal of `compute_scores`, rounded; NaN for captures with no common side."""
        scores = np.vecdot(self.vectors, references.vectors)
        if self.weights is None or references.weights is None:
            return round_scores(scores)
        weights = np.vecdot(self.weights, references.weights)
        return np.where(weights > 0, round_scores(scores / weights.clip(min=1e-30)), np.nan)


def _multiply_common_columns(first: Vectors, second: Vectors) -> Vectors:
    """A gallery in which no image has both eyes lacks the last columns, which are of the joint embedding."""
    column_count = min(first.shape[1], second.shape[1])
    return np.asarray(first[:, :column_count] @ second[:, :column_count].T)


def quantize_scores(scores: Vectors) -> ScoreBins:
    """Overwrites `scores`."""
    scores *= _BINS_PER_UNIT
    scores += _ZERO_BIN + 0.5
    scores.clip(EXCLUDED_BIN + 1, BIN_COUNT - 1, out=scores)
    return np.asarray(scores, np.intp)


def dequantize_scores(bins: ScoreBins) -> Floats:
    return (bins - _ZERO_BIN) / _BINS_PER_UNIT


def quantize_thresholds(thresholds: Floats) -> ScoreBins:
    return np.asarray(np.round(thresholds.clip(-1, 1.000001) * _BINS_PER_UNIT) + _ZERO_BIN, np.intp)


def round_scores(scores: Vectors) -> Floats:
    return dequantize_scores(quantize_scores(scores.copy()))


def to_fisher_z(scores: Floats | Vectors | float) -> Floats:
    """Impostor cosines are nearly normally distributed after this transform."""
    return np.asarray(np.arctanh(np.clip(scores, -0.999999, 0.999999)), np.float64)
