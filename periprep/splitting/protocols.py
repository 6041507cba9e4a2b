"""The split protocols. Each returns a test mask for each fold."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from periprep.codes import find_first_indices, rank_within_groups
from periprep.leakage.grouping import group_by_subject
from periprep.types import Codes, Counts, Indices, Mask


@dataclass(frozen=True)
class SplitGroups:
    subject: Codes
    identity: Codes  # the subject, or the subject in one session
    capture_group: Codes


def split_by_capture(groups: SplitGroups, fraction: float, fold_count: int | None, rng: Generator) -> list[Mask]:
    """Select a fraction of each identity's captures, and leave at least one for training."""
    identities = groups.identity[find_first_indices(groups.capture_group)]
    capture_counts = np.bincount(identities)
    rank_in_group = rank_within_groups(identities, rng)
    if fold_count:
        order = np.lexsort((rank_in_group, identities))
        testable = np.flatnonzero(capture_counts[identities[order]] > 1)
        folds = np.full(len(order), -1)
        folds[order[testable]] = np.arange(len(testable)) % fold_count
        return [_keep_identities_in_train(groups, folds[groups.capture_group] == fold) for fold in range(fold_count)]
    # Each identity's priorities are evenly spaced in [0, 1), so the lowest ones are a stratified sample.
    priorities = (rank_in_group + rng.random(len(capture_counts))[identities]) / capture_counts[identities]
    candidates = np.flatnonzero(rank_in_group < capture_counts[identities] - 1)
    candidates = candidates[np.argsort(priorities[candidates])]
    selected = _select_groups_for_fraction(candidates, np.bincount(groups.capture_group), fraction)
    return [_keep_identities_in_train(groups, np.isin(groups.capture_group, selected))]


def split_by_subject(
    groups: SplitGroups, fraction: float, fold_count: int | None, rng: Generator, is_required: Mask | None = None
) -> list[Mask]:
    """The subjects of the rows `is_required` are in a single split's test set, whatever their fraction."""
    subject_groups = group_by_subject(groups.subject, groups.capture_group)
    sizes = np.bincount(subject_groups)
    order = rng.permutation(len(sizes))
    if fold_count:
        return [np.isin(subject_groups, order[fold::fold_count]) for fold in range(fold_count)]
    is_first = np.isin(order, [] if is_required is None else subject_groups[is_required])
    order = np.concatenate([order[is_first], order[~is_first]])
    selected = _select_groups_for_fraction(
        order, sizes, max(fraction, (sizes[order[: is_first.sum()]].sum() + 0.1) / sizes.sum())
    )
    # A single test subject would have no impostor pairs.
    return [np.isin(subject_groups, selected if len(selected) >= 2 or len(order) < 4 else order[:2])]


def split_by_session(groups: SplitGroups, session_ranks: Codes) -> list[Mask]:
    """Select the last session of each subject who has several."""
    last_ranks = np.full(groups.subject.max() + 1, -1)
    np.maximum.at(last_ranks, groups.subject, session_ranks)
    is_earlier = session_ranks < last_ranks[groups.subject]
    is_train = is_earlier | ~np.isin(groups.subject, groups.subject[is_earlier])
    return [~np.isin(groups.capture_group, groups.capture_group[is_train])]


def _select_groups_for_fraction(order: Indices, sizes: Counts, fraction: float) -> Indices:
    """Take groups in `order` until their total size is closest to the target, skipping those that overshoot."""
    target_size = fraction * sizes.sum()
    prefix_length = int(np.searchsorted(np.cumsum(sizes[order]), target_size, side="right"))
    selected, remaining = order[:prefix_length], order[prefix_length:]
    while len(remaining := remaining[sizes[remaining] < 2 * (deficit := target_size - sizes[selected].sum())]):
        best = int(np.abs(sizes[remaining[:8]] - deficit).argmin())
        selected, remaining = np.append(selected, remaining[best]), np.delete(remaining, best)
    return selected if len(selected) else order[:1]


def _keep_identities_in_train(groups: SplitGroups, is_test: Mask) -> Mask:
    """An image labeled as two subjects can move an identity's only capture to test; return its group to train."""
    has_no_train_rows = ~np.isin(groups.identity, groups.identity[~is_test])
    return is_test & ~np.isin(groups.capture_group, groups.capture_group[has_no_train_rows])
