"""Loading of a user's table, as `crop` or `split` would have written the same rows."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from periprep.enums import Side
from periprep.errors import InputError
from periprep.formats.crop_table import CropTable, read_crop_table
from periprep.formats.schema import TEST, TRAIN
from periprep.formatting import format_count, format_truncated_list
from periprep.sources.labels import normalize_sessions, normalize_subject_ids
from periprep.tables.identities import update_derived_columns
from periprep.types import Mask, StrPath

type Normalizer = Callable[[list[str]], Sequence[str | None]]  # maps a column's distinct values

_NORMALIZERS: dict[str, Normalizer] = {
    "user_id": normalize_subject_ids,
    "session": normalize_sessions,
    "side": lambda values: [value.strip().upper() for value in values],
    "status": lambda values: [value.strip().lower() for value in values],
    "split": lambda values: [value.strip().lower() for value in values],
}


def load_crop_table(location: StrPath, *, skip_columns: Sequence[str] = (), keep_order: bool = False) -> CropTable:
    """Rows are sorted by source and side unless `keep_order` is set, so that results do not depend on their order."""
    table = normalize_columns(read_crop_table(location, skip_columns=skip_columns))
    _check_required_values(table)
    order = _compute_row_order(table)
    return update_derived_columns(table if keep_order or order is None else table.take(order))


def load_manifest(location: StrPath, *, keep_order: bool = False) -> CropTable:
    """Rows without a crop or a subject are excluded, as in `split`."""
    table = load_crop_table(location, keep_order=keep_order)
    if not table.is_manifest:
        raise InputError(f"{table.path} has no split column. Run 'periprep split' and pass the resulting manifest.")
    check_split_values(table := table.take(table.is_labeled_crop))
    return table


def check_split_values(manifest: CropTable) -> None:
    _check_rows(manifest, ~manifest.is_in("split", TRAIN, TEST), "split", f"{TRAIN} or {TEST}")


def normalize_columns(table: CropTable) -> CropTable:
    for column in filter(table.rows.column_names.__contains__, _NORMALIZERS):
        table = _normalize_column(table, column, _NORMALIZERS[column])
    return table


def _normalize_column(table: CropTable, column: str, normalize: Normalizer) -> CropTable:
    values = table.list_unique(column)
    try:
        normalized = list(normalize(values))
    except InputError as error:
        raise InputError(f"Column {column} of {table.path}: {error}") from None
    if normalized == values:
        return table
    indices = pc.index_in(table.rows[column], pa.array(values))
    return table.assign_columns(**{column: pa.array(normalized, pa.string()).take(indices)})


def _check_required_values(table: CropTable) -> None:
    for column in ("source", "status", "capture_id"):
        _check_rows(table, ~table.is_valid(column), column, "set")
    has_crop = table.is_valid("crop")
    _check_rows(table, (has_crop | table.is_valid("side")) & ~table.is_in("side", *Side), "side", "L or R")
    _check_rows(table, table.is_labeled_crop & ~has_crop, "crop", "set if status is ok")


def _check_rows(table: CropTable, is_invalid: Mask, column: str, expected: str) -> None:
    if row_count := int(is_invalid.sum()):
        values = [value or "null" for value in table.rows[column].filter(is_invalid).unique().to_pylist()]
        raise InputError(
            f"Column {column} of {table.path} must be {expected}, got {format_truncated_list(values)} in "
            f"{format_count(row_count, 'row')}. Correct or remove those rows."
        )


def _compute_row_order(table: CropTable) -> np.ndarray | None:
    """Return None if the rows are already sorted. Raise if an eye has several rows."""
    sources, is_right, order = table.rows["source"], table.is_right, None
    if pc.any(pc.greater(sources[:-1], sources[1:])).as_py() or _find_unordered_sides(sources, is_right).any():
        keys = pa.table({"source": sources, "side": is_right})
        order = np.asarray(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]))
        sources = sources.take(order)
        if (is_repeated := _find_unordered_sides(sources, is_right[order])).any():
            raise InputError(
                f"{table.path} has {format_count(int(is_repeated.sum()), 'repeated row')} "
                f"({format_truncated_list(sources[1:].filter(is_repeated).unique().to_pylist())}).\n"
                "Keep one row for each source and side, for example with drop_duplicates(['source', 'side'])."
            )
    return order


def _find_unordered_sides(sources: pa.ChunkedArray, is_right: Mask) -> Mask:
    """For each row after the first: whether it repeats the previous source without being the R row after an L row."""
    is_same_source: Mask = np.asarray(pc.equal(sources[:-1], sources[1:]).to_numpy(), bool)
    return is_same_source & (is_right[:-1] | ~is_right[1:])


def check_roi(table: CropTable, trained_roi: str, allow_mismatch: bool) -> None:
    if table.config.roi != trained_roi and not allow_mismatch:
        raise InputError(
            f"{table.path} has the region '{table.config.roi}', but the run was trained on '{trained_roi}'.\n"
            "Crop again with the run's region, or add --allow-region-mismatch."
        )
