"""Ranking of likely wrong labels: images that are unlike their subject's others, and subjects who are one person."""

from dataclasses import dataclass

import numpy as np

from periprep.codes import factorize_codes
from periprep.comparison.fusion import EyeEmbeddings, group_eyes
from periprep.formats.crop_table import CropTable
from periprep.leakage.grouping import group_by_capture
from periprep.types import Codes, Floats, Vectors

MAX_IMAGES, MAX_SUBJECT_PAIRS = 200, 50
_BLOCK_SCORES = 2**23
_NOISE_RATIO = 2  # of the variance within a subject to that between subjects


@dataclass(frozen=True)
class SuspectImage:
    source: str
    user_id: str
    score: float  # the similarity to `nearest_user_id` minus that to the other captures of `user_id`
    nearest_user_id: str


@dataclass(frozen=True)
class SuspectSubjectPair:
    user_ids: tuple[str, str]
    score: float  # the similarity of their mean templates


def rank_label_errors(table: CropTable, eyes: EyeEmbeddings) -> tuple[list[SuspectImage], list[SuspectSubjectPair]]:
    """`table` has labeled crops only. Unusable eyes take no part, because they all resemble each other."""
    table, eyes = table.take(eyes.is_usable), eyes.take(eyes.is_usable)
    if len(names := table.list_unique("user_id")) < 2:
        return [], []
    images = table.factorize("source")
    indices = group_eyes(images, images, table.is_right)
    rows, templates = indices.max(axis=1), eyes.fuse_eyes(indices)
    vectors, subjects = templates.vectors, table.factorize("user_id")[rows]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
    captures = factorize_codes(group_by_capture(table)[rows] * len(names) + subjects)
    vectors_by_capture = vectors / np.bincount(captures)[captures, None].astype(np.float32)
    sums, capture_sums = (_sum_by_group(vectors_by_capture, codes) for codes in (subjects, captures))
    counts = np.bincount(subjects, 1 / np.bincount(captures)[captures]).round()
    # As in a Gaussian model, the mean of few captures is shrunk toward zero.
    means = sums / (counts[:, None] + _NOISE_RATIO).astype(np.float32)
    nearest, nearest_scores = _find_nearest(vectors, subjects, means)
    own_sums = np.vecdot(vectors, sums[subjects] - capture_sums[captures])
    own_counts = counts[subjects] - 1
    scores = np.where(own_counts > 0, nearest_scores - own_sums / (own_counts + _NOISE_RATIO), -np.inf)
    order = [index for index in np.argsort(-scores, kind="stable")[:MAX_IMAGES] if own_counts[index]]
    sources = table.rows["source"].take(rows[order]).to_pylist()
    suspects = [
        SuspectImage(source, names[subjects[index]], round(float(scores[index]), 4), names[nearest[index]])
        for source, index in zip(sources, order, strict=True)
    ]
    return suspects, _rank_subject_pairs(sums, names)


def _rank_subject_pairs(sums: Vectors, names: list[str]) -> list[SuspectSubjectPair]:
    directions = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-9)
    nearest, scores = _find_nearest(directions, np.arange(len(names)), directions)
    pairs = {frozenset((names[i], names[nearest[i]])): scores[i] for i in np.argsort(-scores)[: 2 * MAX_SUBJECT_PAIRS]}
    ranked = [SuspectSubjectPair((min(pair), max(pair)), round(float(score), 4)) for pair, score in pairs.items()]
    return ranked[:MAX_SUBJECT_PAIRS]


def _sum_by_group(vectors: Vectors, groups: Codes) -> Vectors:
    order = np.argsort(groups, kind="stable")
    return np.add.reduceat(vectors[order], np.searchsorted(groups[order], np.arange(groups.max() + 1)))


def _find_nearest(vectors: Vectors, subjects: Codes, means: Vectors) -> tuple[Codes, Floats]:
    """Return each vector's most similar other subject, and that similarity."""
    nearest, best_scores = np.zeros(len(vectors), np.int64), np.zeros(len(vectors))
    for start in range(0, len(vectors), step := max(_BLOCK_SCORES // len(means), 1)):
        scores = vectors[block := slice(start, start + step)] @ means.T
        scores[np.arange(len(scores)), subjects[block]] = -np.inf
        nearest[block], best_scores[block] = scores.argmax(axis=1), scores.max(axis=1)
    return nearest, best_scores
