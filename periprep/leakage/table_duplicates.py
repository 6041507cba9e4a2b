"""Duplicates across two tables, whose `duplicate_group` columns do not know of each other."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from periprep.codes import count_unique_per_group, find_connected_components, find_first_indices, group_by_shared_keys
from periprep.formats.crop_table import CropTable
from periprep.imaging.perceptual_hash import find_nearest_hashes
from periprep.leakage.eye_comparison import MAX_HASH_DISTANCE, ImageEyes, has_same_eyes


def find_duplicate_pairs(table: CropTable, references: CropTable) -> list[tuple[str, str]]:
    """Return the `sha256` of each image of `table` that has a duplicate in `references`, with that duplicate's."""
    queries, images = (crops.take(find_first_indices(crops.factorize("sha256"))) for crops in (table, references))
    pairs = find_nearest_hashes(queries.to_list("fingerprint"), images.to_list("fingerprint"), MAX_HASH_DISTANCE)
    first, second = (
        crops.rows["sha256"].take(rows).to_pylist() for crops, rows in zip((queries, images), pairs, strict=True)
    )
    eyes, reference_eyes = _load_eyes(table, first), _load_eyes(references, second)
    return [(a, b) for a, b in zip(first, second, strict=True) if a == b or has_same_eyes(eyes[a], reference_eyes[b])]


def merge_duplicate_groups(joined: CropTable, tables: Sequence[CropTable]) -> tuple[CropTable, int]:
    """Extend `duplicate_group` across `tables`. Also return the number of images that occur in several tables."""
    pairs = [pair for two_tables in combinations(tables, 2) for pair in find_duplicate_pairs(*two_tables)]
    if not pairs:
        return joined, 0
    hashes = joined.rows["sha256"].unique().drop_null()
    first, second = (np.asarray(pc.index_in(pa.array(values), hashes), np.int64) for values in zip(*pairs, strict=True))
    components = np.append(find_connected_components(len(hashes), first, second), -1)[joined.factorize("sha256")]
    groups = group_by_shared_keys(components, joined.factorize("duplicate_group"))
    is_duplicate = count_unique_per_group(groups, joined.factorize("source"))[groups] > 1
    leaders = joined.rows["source"].take(pa.array(find_first_indices(groups)[groups], mask=~is_duplicate))
    is_across = np.isin(joined.factorize("sha256"), first)
    return joined.assign_columns(duplicate_group=leaders), len(np.unique(groups[is_across]))


def _load_eyes(table: CropTable, sha256s: list[str]) -> dict[str, ImageEyes]:
    rows_by_image = defaultdict(list)
    for row in table.filter_by("sha256", *set(sha256s)).rows.to_pylist():
        rows_by_image[row["sha256"]].append(row)
    return {sha256: ImageEyes(rows, table.path.parent, table.config) for sha256, rows in rows_by_image.items()}
