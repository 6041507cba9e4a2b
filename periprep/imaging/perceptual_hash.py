"""A DCT hash that is stable under recompression and resizing, and a near-neighbor search on it."""

import base64
from collections.abc import Sequence

import numpy as np

from periprep.types import Indices, Pixels, Vectors

THUMBNAIL_SIZE = 64
DCT_SIZE = 6
_STEPS_PER_GRAY_LEVEL = 64
_COSINES = np.cos(np.pi * np.outer(np.arange(DCT_SIZE), np.arange(THUMBNAIL_SIZE) + 0.5) / THUMBNAIL_SIZE)
_DCT_BASIS = _COSINES / np.linalg.norm(_COSINES, axis=1, keepdims=True) / THUMBNAIL_SIZE**0.5

_GRID_COUNT, _CELL_WIDTH, _GRID_DIMENSIONS, _NEIGHBOR_COUNT = 12, 6.0, 14, 6
_NEAREST_COUNT = 16


def compute_perceptual_hash(gray_thumbnail: Pixels) -> str:
    coefficients = _DCT_BASIS @ gray_thumbnail @ _DCT_BASIS.T
    return base64.b64encode((coefficients * _STEPS_PER_GRAY_LEVEL).round().astype("<i2").tobytes()).decode()


def find_near_duplicate_pairs(hashes: Sequence[str], max_distance: float) -> tuple[Indices, Indices]:
    """Return the pairs within `max_distance` gray levels (RMS), nearest first.

    Only neighbors within a cell of a few randomly shifted grids are compared, so the cost is nearly linear.
    """
    points = _decode_hashes(hashes)
    rng = np.random.default_rng(0)
    matches = []
    for _ in range(_GRID_COUNT):
        cells = np.floor(points[:, :_GRID_DIMENSIONS] / _CELL_WIDTH + rng.random(_GRID_DIMENSIONS, np.float32))
        keys = cells.astype(np.int64) @ rng.integers(2**48, size=_GRID_DIMENSIONS)
        order = np.lexsort((points @ rng.standard_normal(DCT_SIZE**2 - 1, np.float32), keys))
        for offset in range(1, _NEIGHBOR_COUNT + 1):
            pairs = np.stack([order[:-offset], order[offset:]])
            pairs = pairs[:, np.equal(*keys[pairs])]
            distance = np.linalg.norm(points[pairs[0]] - points[pairs[1]], axis=1)
            matches.append(np.sort(pairs[:, distance <= max_distance], axis=0))
    pairs = np.hstack(matches)
    # A fixed camera fills one cell, in which the search above compares too few pairs.
    paired_indices = np.unique(pairs)
    if len(paired_indices) > _NEIGHBOR_COUNT:
        nearest = paired_indices[np.stack(_query_nearest(points[paired_indices], points[paired_indices], max_distance))]
        pairs = np.hstack([pairs, np.sort(nearest[:, nearest[0] != nearest[1]], axis=0)])
    pairs = np.unique(pairs, axis=1)
    first, second = pairs[:, np.argsort(np.linalg.norm(points[pairs[0]] - points[pairs[1]], axis=1), kind="stable")]
    return first, second


def find_nearest_hashes(
    queries: Sequence[str], references: Sequence[str], max_distance: float
) -> tuple[Indices, Indices]:
    """Return pairs of a query index and the index of one of its nearest references within `max_distance`."""
    return _query_nearest(_decode_hashes(queries), _decode_hashes(references), max_distance)


def _query_nearest(queries: Vectors, references: Vectors, max_distance: float) -> tuple[Indices, Indices]:
    from pykdtree.kdtree import KDTree

    if not (len(queries) and len(references)):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    distances, indices = KDTree(references).query(queries, _NEAREST_COUNT, distance_upper_bound=max_distance)
    return np.nonzero(is_found := np.isfinite(distances))[0], indices[is_found].astype(np.int64)


def _decode_hashes(hashes: Sequence[str]) -> Vectors:
    coefficients = np.frombuffer(base64.b64decode("".join(hashes)), "<i2").reshape(-1, DCT_SIZE**2)
    return coefficients[:, 1:].astype(np.float32) / _STEPS_PER_GRAY_LEVEL  # converters shift the DC term
