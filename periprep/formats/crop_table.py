"""Crop tables and manifests: Parquet files with one row per eye."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
from numpy.typing import NDArray

from periprep.acquisition import Status
from periprep.atomic_io import open_atomically
from periprep.enums import Side
from periprep.errors import InputError
from periprep.formats.crop_config import CropConfig
from periprep.formats.output_paths import escape_path, get_relative_path
from periprep.formats.schema import CROP_SCHEMA, DERIVED_COLUMNS, MANIFEST_SCHEMA, OPTIONAL_COLUMNS
from periprep.formats.table_settings import (
    SETTINGS_COLUMN,
    SplitConfig,
    TableSettings,
    attach_settings,
    find_metadata_settings,
    merge_settings,
    parse_settings,
)
from periprep.formatting import format_truncated_list
from periprep.types import Codes, Mask, StrPath

CROP_TABLE_FILENAME = "crops.parquet"
_DICTIONARY_COLUMNS = ["user_id", "session", "side", "anatomical_side", "status", "detail", "flip", "split"]
_PANDAS_INDEX_PREFIX = "__index_level_"
_FILTERABLE_TYPES = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_ABSOLUTE_PATH_PATTERN = "^([A-Za-z]:)?/"


@dataclass(frozen=True)
class CropTable:
    rows: pa.Table
    path: Path
    config: CropConfig
    split_config: SplitConfig | None = None

    def __len__(self) -> int:
        return int(self.rows.num_rows)

    @property
    def is_manifest(self) -> bool:
        return "split" in self.rows.column_names

    @property
    def is_right(self) -> Mask:
        return self.is_in("side", Side.R)

    @property
    def is_labeled_crop(self) -> Mask:
        return self.is_in("status", Status.OK) & self.is_valid("user_id")

    def to_list(self, column: str) -> list[Any]:
        return list(self.rows[column].to_pylist())

    def to_numpy(self, column: str) -> NDArray[Any]:
        return np.asarray(self.rows[column].to_numpy())

    def factorize(self, column: str) -> Codes:
        """Encode values as indices into `list_unique(column)`, and null as -1."""
        indices = self.rows[column].combine_chunks().dictionary_encode().indices
        return np.asarray(indices.fill_null(-1).to_numpy(), np.int64)

    def list_unique(self, column: str) -> list[Any]:
        return list(self.rows[column].unique().drop_null().to_pylist())

    def is_valid(self, column: str) -> Mask:
        return np.asarray(self.rows[column].is_valid().to_numpy())

    def is_in(self, column: str, *values: object) -> Mask:
        import pyarrow.compute as pc

        return np.asarray(pc.is_in(self.rows[column], pa.array(values, self.rows[column].type)).to_numpy())

    def take(self, mask_or_indices: NDArray[Any] | Sequence[int]) -> CropTable:
        selection = np.asarray(mask_or_indices)
        if selection.dtype == bool:
            return self if selection.all() else replace(self, rows=self.rows.filter(selection))
        return replace(self, rows=self.rows.take(selection.astype(np.int64)))

    def filter_by(self, column: str, *values: object) -> CropTable:
        return self.take(self.is_in(column, *values))

    def filter_by_side(self, side: Side | None) -> CropTable:
        return self if side is None else self.filter_by("side", side)

    def select(self, *columns: str) -> CropTable:
        return replace(self, rows=self.rows.select(columns))

    def assign_columns(self, **columns: Any) -> CropTable:
        return replace(self, rows=pa.table({name: self.rows[name] for name in self.rows.column_names} | columns))

    def rebase_crop_paths(self, path: Path) -> CropTable:
        """Return the table for the location `path`, with crop paths relative to it."""
        import pyarrow.compute as pc

        prefix, crops = get_relative_path(self.path.parent, path.parent), self.rows["crop"]
        if prefix != ".":
            is_absolute = pc.match_substring_regex(crops, _ABSOLUTE_PATH_PATTERN)
            joined = pc.binary_join_element_wise(escape_path(prefix), crops, "/")
            crops = pc.if_else(is_absolute, crops, joined) if pc.any(is_absolute).as_py() else joined
        return replace(self.assign_columns(crop=crops), path=path)

    def write(self) -> None:
        rows = attach_settings(self.rows, self.config, self.split_config)
        dictionary_columns = [*_DICTIONARY_COLUMNS, SETTINGS_COLUMN]
        with open_atomically(self.path) as file:
            pq.write_table(rows, file, use_dictionary=dictionary_columns, write_statistics=False, row_group_size=2**16)


def build_arrow_table(rows: Iterable[dict[str, Any]], schema: pa.Schema) -> pa.Table:
    # Every pyarrow constructor for Python values imports pandas, which adds 0.3 s, or 17%, to cropping 300 images.
    parse_options = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    read_options = pyarrow.json.ReadOptions(use_threads=False, block_size=2**24)
    chunks = map(msgspec.json.Encoder().encode_lines, batched(rows, 2048, strict=False))
    return pa.concat_tables(pyarrow.json.read_json(io.BytesIO(chunk), read_options, parse_options) for chunk in chunks)


def read_crop_table(location: StrPath, *, skip_columns: Sequence[str] = ()) -> CropTable:
    """Return the stored rows, with any added columns. `location` is a Parquet file or a crop directory.

    Commands use `tables.loading`, which also validates a user's edits.
    """
    path = Path(location) / CROP_TABLE_FILENAME if Path(location).is_dir() else Path(location)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Pass an output directory of 'periprep crop', or a table.")
    with path.open("rb") as stream:
        try:
            return CropTable(
                _read_rows(pq.ParquetFile(stream), path, skip_columns), path, *_read_settings(stream, path)
            )
        except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{path} is not a crop table, or is corrupt ({cause}). Write it again.") from None


def _read_rows(file: pq.ParquetFile, path: Path, skip_columns: Sequence[str]) -> pa.Table:
    stored = file.schema_arrow
    # A user may have added a text column whose name a later release took.
    is_displaced = {c.name: c.name in OPTIONAL_COLUMNS and "string" in str(c.type) for c in stored}
    file_names = {f"label_{name}" if displaced else name: name for name, displaced in is_displaced.items()}
    stored = pa.schema(stored.field(file_name).with_name(name) for name, file_name in file_names.items())
    known = MANIFEST_SCHEMA if "split" in stored.names else CROP_SCHEMA
    if "crop" not in stored.names:
        raise InputError(f"{path} is not a crop table. Pass the output of 'periprep crop' or 'periprep split'.")
    if missing := [name for name in known.names if name not in (*stored.names, *DERIVED_COLUMNS, *OPTIONAL_COLUMNS)]:
        raise InputError(f"{path} lacks the columns {format_truncated_list(missing)}. Write all columns.")
    added = [
        column.with_type(_FILTERABLE_TYPES.get(column.type, column.type))
        for column in stored
        if column.name not in (*known.names, SETTINGS_COLUMN) and not column.name.startswith(_PANDAS_INDEX_PREFIX)
    ]
    schema = pa.schema([column for column in (*known, *added) if column.name not in skip_columns])
    present = pa.schema([column for column in schema if column.name in stored.names])
    names = [file_names[name] for name in present.names]
    groups = [
        file.read_row_group(index, names).rename_columns(present.names).cast(present)
        for index in range(file.num_row_groups)
    ]
    rows = pa.concat_tables(groups) if groups else present.empty_table()
    columns = [
        rows[column.name] if column.name in present.names else pa.nulls(len(rows), column.type) for column in schema
    ]
    return pa.Table.from_arrays(columns, schema.names)


def _read_settings(stream: BinaryIO, path: Path) -> TableSettings:
    file, texts = pq.ParquetFile(stream), []
    if SETTINGS_COLUMN in file.schema_arrow.names:
        column = pq.ParquetFile(stream, read_dictionary=[SETTINGS_COLUMN]).read([SETTINGS_COLUMN])[0]
        texts = column.unique().to_pylist()
    settings = [parse_settings(text, path) for text in texts if text]
    if not settings and (stored := find_metadata_settings(file.schema_arrow.metadata or {}, path)):
        settings = [stored]
    elif not settings or None in texts:
        from periprep.formats.settings_recovery import recover_settings

        rows = _read_rows(file, path, ["landmarks"])
        settings.append(recover_settings(rows.filter(column.is_null()) if texts else rows, path))
    config, split_config = merge_settings(settings, path)
    return config, split_config if "split" in file.schema_arrow.names else None
