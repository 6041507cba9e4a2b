"""Joining of several crop tables. Each table's name becomes a prefix of its sources and subjects."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from periprep.enums import FaceSelection
from periprep.errors import InputError
from periprep.formats.crop_table import CROP_TABLE_FILENAME, CropTable
from periprep.formats.schema import CROP_SCHEMA
from periprep.tables.loading import normalize_columns

DATASET_COLUMN = "dataset"
_EQUAL_SETTINGS = ("roi", "size", "flip")


def join_tables(tables: Sequence[CropTable], same_subjects: bool) -> CropTable:
    """Crop paths become relative to the first table. Sources stay sorted if the tables are sorted by name."""
    first, names = tables[0], _name_tables([table.path for table in tables])
    for table in tables:
        for key in _EQUAL_SETTINGS:
            if (value := getattr(table.config, key)) != (expected := getattr(first.config, key)):
                raise InputError(
                    f"{table.path} has the {key} {value}, but {first.path} has {expected}. Crop with equal settings."
                )
    prefixed_columns = ["source", "capture_id", "duplicate_group", *([] if same_subjects else ["user_id"])]
    parts = []
    for name, table in sorted(zip(names, tables, strict=True), key=lambda item: f"{item[0]}/"):
        columns = {column: pc.binary_join_element_wise(name, table.rows[column], "/") for column in prefixed_columns}
        if DATASET_COLUMN not in table.rows.column_names:
            columns[DATASET_COLUMN] = pa.repeat(name, len(table))
        rows = table.rebase_crop_paths(first.path).assign_columns(**columns).rows
        parts.append(rows.drop_columns(["split"]) if table.is_manifest else rows)
    config = first.config.replace_fields(
        mirrored=all(table.config.mirrored for table in tables),
        faces=first.config.faces if len({table.config.faces for table in tables}) == 1 else FaceSelection.ONE,
    )
    return normalize_columns(replace(first, rows=_concatenate_rows(parts), config=config, split_config=None))


def _concatenate_rows(parts: list[pa.Table]) -> pa.Table:
    try:
        return pa.concat_tables(parts, promote_options="permissive")
    except pa.ArrowException as error:
        added = {name for part in parts for name in part.column_names} - set(CROP_SCHEMA.names)
        raise InputError(f"The tables' added columns ({', '.join(sorted(added))}) differ in type: {error}") from None


def _name_tables(paths: list[Path]) -> list[str]:
    """Use as many trailing parts of each path as make the names distinct."""
    resolved = [path.resolve() for path in paths]
    if len(set(resolved)) < len(paths):
        raise InputError("A table is listed twice. Pass each table once.")
    parts = [(path.parent if path.name == CROP_TABLE_FILENAME else path.with_suffix("")).parts[1:] for path in resolved]
    for length in range(1, max(map(len, parts)) + 1):
        names = ["-".join(part[-length:]).encode(errors="replace").decode() for part in parts]
        if len({name.casefold() for name in names}) == len(names):
            return names
    return [f"table{number}" for number in range(1, len(paths) + 1)]
