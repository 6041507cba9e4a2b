"""Grouping of a crop directory's duplicate images."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from msgspec.structs import asdict

from periprep.formats.crop_config import CropConfig
from periprep.formats.crop_directory import Journal
from periprep.formats.frames import split_frame_source
from periprep.formatting import format_count, format_truncated_list
from periprep.imaging.perceptual_hash import find_near_duplicate_pairs
from periprep.leakage.eye_comparison import MAX_HASH_DISTANCE, ImageEyes, has_same_eyes


def find_duplicate_groups(
    sources: Sequence[str],
    sha256s: Sequence[str | None],
    perceptual_hashes: Sequence[str | None],
    journal: Journal,
    directory: Path,
    config: CropConfig,
) -> list[str | None]:
    """For each image that has a duplicate, return the source of the first image in its group."""
    first_by_sha256: dict[str | None, int] = {}
    groups = np.arange(len(sources))
    for index in (index for index, value in enumerate(perceptual_hashes) if value):
        groups[index] = first_by_sha256.setdefault(sha256s[index], index)
    distinct = list(first_by_sha256.values())
    pairs = find_near_duplicate_pairs([perceptual_hashes[index] or "" for index in distinct], MAX_HASH_DISTANCE)

    @lru_cache(maxsize=2**14)
    def load_eyes(index: int) -> ImageEyes:
        return ImageEyes(map(asdict, journal.get_image(sources[index]).eyes), directory, config)

    leaders = np.arange(len(sources))
    members: dict[int, list[int]] = {}
    for first, second in np.array(distinct)[np.column_stack(pairs)].tolist():
        leader, other = sorted(leaders[[first, second]].tolist())
        # Every member must match the group's first image, so that slowly drifting frames do not form a chain.
        joining = members.get(other, [other])
        if leader != other and all(has_same_eyes(load_eyes(leader), load_eyes(index)) for index in joining):
            leaders[joining] = leader
            members.setdefault(leader, [leader]).extend(members.pop(other, joining))
    first_indices = leaders[groups].tolist()
    # Similar frames of one clip are one capture already.
    files = [split_frame_source(source)[0] for source in sources]
    shared = {group for file, group in zip(files, first_indices, strict=True) if file != files[group]}
    return [sources[group] if group in shared else None for group in first_indices]


def describe_duplicates(groups: Iterable[str | None], subjects: Iterable[str | None]) -> list[str]:
    """Report the number of duplicate groups, and those that are labeled as several subjects."""
    subjects_by_group = defaultdict(set)
    for group, subject in zip(groups, subjects, strict=True):
        if group:
            subjects_by_group[group].update([subject] if subject else [])
    notes = (
        [f"Duplicates: {format_count(len(subjects_by_group), 'image')} stored more than once."]
        if subjects_by_group
        else []
    )
    conflicts = [
        f"{group} ({format_truncated_list(sorted(ids))})" for group, ids in subjects_by_group.items() if len(ids) > 1
    ]
    if conflicts:
        notes.append(
            f"Check the labels: {len(conflicts):,} labeled as several subjects: {format_truncated_list(conflicts)}."
        )
    return notes
