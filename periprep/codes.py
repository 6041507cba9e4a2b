"""Operations on categorical columns that are encoded as integers."""

import numpy as np

from periprep.types import Codes, Counts, Indices


def factorize_codes(codes: Codes) -> Codes:
    """Renumber from 0 without gaps, preserving order."""
    return np.unique(codes, return_inverse=True)[1]


def renumber_by_appearance(codes: Codes) -> Codes:
    """Renumber from 0, in the order of each code's first row."""
    _, first_indices, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[inverse]


def combine_codes(first: Codes, second: Codes) -> Codes:
    """One code for each distinct combination."""
    return factorize_codes((first + 1) * (second.max(initial=0) + 2) + second + 1)


def find_first_indices(codes: Codes) -> Indices:
    """The first row of each code, ordered by code."""
    return np.unique(codes, return_index=True)[1]


def rank_within_groups(groups: Codes, rng: np.random.Generator) -> Indices:
    """Number each group's rows from 0, in random order."""
    order = np.lexsort((rng.random(len(groups)), groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def count_unique_per_group(groups: Codes, codes: Codes) -> Counts:
    return np.bincount(groups[find_first_indices(combine_codes(groups, codes))], minlength=groups.max(initial=-1) + 1)


def find_connected_components(node_count: int, first: Indices, second: Indices) -> Codes:
    """Label the components of the graph with edges (first, second), in order of their lowest node."""
    roots = np.arange(node_count)
    while (is_open := roots[first] != roots[second]).any():
        first, second = roots[first[is_open]], roots[second[is_open]]
        np.minimum.at(roots, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(roots, compressed := roots[roots]):
            roots = compressed
    return np.asarray(np.cumsum(roots == np.arange(node_count))[roots] - 1)


def group_by_shared_keys(*columns: Codes) -> Codes:
    """Rows that share a non-null code in any column get one group, transitively."""
    rows = [np.flatnonzero(codes >= 0) for codes in columns]
    first_rows = [
        indices[find_first_indices(codes[indices])][factorize_codes(codes[indices])]
        for indices, codes in zip(rows, columns, strict=True)
    ]
    return find_connected_components(len(columns[0]), np.concatenate(rows), np.concatenate(first_rows))
