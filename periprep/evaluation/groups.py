"""Results by the value of a column: within each group, across groups, and for all pairs that involve a group."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from periprep.errors import InputError
from periprep.evaluation.acquisition_rates import summarize_acquisition
from periprep.formats.crop_table import CropTable
from periprep.formats.schema import RESERVED_COLUMNS
from periprep.formatting import format_truncated_list
from periprep.sources.labels import normalize_attribute
from periprep.types import Codes, Mask

MAX_GROUPS = 32
_MAX_GROUPS_FOR_ALL_COMBINATIONS = 4  # tables show more groups against all images, which bounds their length
_MISSING_GROUP = "(missing)"


class GroupPair(NamedTuple):
    first: int
    second: int | None  # None for any group

    def select_pairs(self, codes: Codes) -> Mask:
        """`codes` is pairs × 2."""
        is_first = codes == self.first
        return np.asarray((is_first if self.second is None else is_first & (codes[:, ::-1] == self.second)).any(axis=1))


@dataclass(frozen=True)
class Grouping:
    column: str
    names: list[str]
    _codes_by_value: dict[object, int]

    def encode_rows(self, table: CropTable) -> Codes:
        codes = [self._codes_by_value.get(value, -1) for value in [*table.list_unique(self.column), None]]
        return np.array(codes)[table.factorize(self.column)]


def hash_groups(names: list[str], codes: Codes) -> str:
    """Results whose pairs and hashes are equal have the same groups."""
    return hashlib.sha256(str([name.casefold() for name in names]).encode() + codes.astype("<i8").tobytes()).hexdigest()


def build_grouping(table: CropTable, requested: str) -> Grouping:
    """Column names and values are matched in any letter case."""
    names = table.rows.column_names
    spellings = (requested.casefold(), f"label_{requested.casefold()}")
    matches = [requested] if requested in names else [name for name in names if name.casefold() in spellings]
    if not matches or table.rows[matches[0]].type.num_fields:
        available = [name for name in names if name not in RESERVED_COLUMNS or name == "session"]
        raise InputError(
            f"--by {requested} is not a column of {table.path} with one value for each image; it has "
            f"{format_truncated_list(available, 10)}.\nAdd the column to the label table, and crop again with --labels."
        )
    column = matches[0]
    values = [*table.list_unique(column), *([None] if table.rows[column].null_count else [])]
    texts = [(None if v is None or v != v else normalize_attribute(str(v))) or _MISSING_GROUP for v in values]
    names_by_key = {text.casefold(): text for text in sorted(texts, reverse=True)}
    if len(keys := sorted(names_by_key)) > MAX_GROUPS:
        raise InputError(f"--by {column} has {len(keys):,} values; the limit is {MAX_GROUPS}. Add a column of ranges.")
    codes = {value: keys.index(text.casefold()) for value, text in zip(values, texts, strict=True)}
    grouping = Grouping(column, [names_by_key[key] for key in keys], codes)
    images, rows = table.factorize("source"), grouping.encode_rows(table)
    if len(np.unique(images * MAX_GROUPS + rows)) > images.max() + 1:
        raise InputError(f"--by {column} differs between the eyes of one image. Use a column that describes images.")
    return grouping


def iter_tabulated_pairs(names: list[str]) -> Iterator[tuple[str, GroupPair]]:
    """Yield the label and the groups of each row of a printed table."""
    for first, name in enumerate(names):
        if len(names) > _MAX_GROUPS_FOR_ALL_COMBINATIONS:
            yield f"{name} vs any", GroupPair(first, None)
        else:
            yield from ((f"{name} vs {names[second]}", GroupPair(first, second)) for second in range(first, len(names)))


def get_group_rates(groups: dict[str, Any], pair: GroupPair) -> dict[str, Any]:
    names = list(groups)
    group: dict[str, Any] = groups[names[pair.first]]
    if pair.second == pair.first:
        return group
    return dict(group["any"] if pair.second is None else group["across"][names[pair.second]])


def summarize_groups(
    grouping: Grouping, images: CropTable | None, summarize_pairs: Callable[[GroupPair], dict[str, Any]]
) -> dict[str, Any]:
    """`images` holds the test images with their failures, if those are known."""
    names, groups = grouping.names, dict[str, Any]()
    for first, name in enumerate(names):
        acquisition = (
            None if images is None else summarize_acquisition(images.take(grouping.encode_rows(images) == first))
        )
        groups[name] = {"acquisition": acquisition, **summarize_pairs(GroupPair(first, first)), "across": {}}
        groups[name]["any"] = summarize_pairs(GroupPair(first, None))
        for second, other in enumerate(names[:first]):
            groups[name]["across"][other] = groups[other]["across"][name] = summarize_pairs(GroupPair(second, first))
    return groups
