"""Validation of scores and subjects that a caller passes as arrays."""

import numpy as np
from numpy.typing import ArrayLike

from periprep.codes import renumber_by_appearance
from periprep.errors import InputError
from periprep.types import Codes, Floats


def convert_scores(values: object, name: str) -> Floats:
    """NaN marks a failed pair."""
    try:
        scores = np.ascontiguousarray(values, np.float64)
    except TypeError, ValueError:
        scores = np.zeros(0)
    if scores.ndim != 1 or np.isinf(scores).any() or np.isnan(scores).all():
        raise InputError(f"{name} must be a one-dimensional array of finite numbers, with NaN for a failed pair.")
    return scores


def encode_subjects(genuine: ArrayLike | None, impostor: ArrayLike | None, counts: tuple[int, int]) -> Codes:
    """Return two codes for each pair, or -1 if the subjects are not given."""
    if genuine is None and impostor is None:
        return np.full((sum(counts), 2), -1)
    mated, non_mated = np.asarray(genuine, str), np.asarray(impostor, str)
    if (mated.shape, non_mated.shape) != ((counts[0],), (counts[1], 2)) or (non_mated[:, 0] == non_mated[:, 1]).any():
        raise InputError(
            f"genuine_subjects must have one subject for each of {counts[0]:,} scores, and impostor_subjects two "
            f"different subjects for each of {counts[1]:,}; got the shapes {mated.shape} and {non_mated.shape}."
        )
    codes = np.unique(np.concatenate([mated.repeat(2), non_mated.ravel()]), return_inverse=True)[1]
    return renumber_by_appearance(codes).reshape(-1, 2)
