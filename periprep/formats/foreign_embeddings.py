"""Reading of any Parquet table with `source`, `embedding` and optionally `side`."""

import json
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from periprep.errors import InputError
from periprep.formats.embedding_table import (
    EMBEDDING_COLUMN,
    JOINT_COLUMN,
    METADATA_KEY,
    MIRRORED_COLUMN,
    STATISTICS_COLUMN,
)
from periprep.formats.migrations import EMBEDDING_TABLE
from periprep.formats.run_config import FusionConfig
from periprep.formatting import format_truncated_list
from periprep.types import Indices, Mask, Vectors

_BATCH_SIZE = 4096
_KNOWN_COLUMNS = ("source", "side", EMBEDDING_COLUMN, "user_id", "session")


@dataclass(frozen=True)
class VectorColumn:
    directions: Vectors  # of unit length; zero for an invalid row
    lengths: Vectors  # zero for a row that is null, empty, zero or not finite

    @property
    def is_valid(self) -> Mask:
        return self.lengths > 0

    def take_vectors(self, rows: Indices) -> Vectors:
        return self.directions[rows] * self.lengths[rows, None]


@dataclass(frozen=True)
class EmbeddingFile:
    rows: pa.Table  # all other columns
    embeddings: VectorColumn
    mirrored: VectorColumn | None
    joint: VectorColumn | None
    fusion: FusionConfig | None  # None unless periprep wrote the file


def read_embedding_file(path: Path) -> EmbeddingFile:
    try:
        with path.open("rb") as stream, pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False) as file:
            stored = file.schema_arrow
            names = {
                name.strip().lower() if name.strip().lower() in _KNOWN_COLUMNS else name: name for name in stored.names
            }
            if not {"source", EMBEDDING_COLUMN} <= names.keys():
                found = format_truncated_list(stored.names, 8)
                raise InputError(f"{path} must have the columns source and {EMBEDDING_COLUMN}, but has {found}.")
            embeddings = _read_vectors(file, names.pop(EMBEDDING_COLUMN), path)
            metadata = EMBEDDING_TABLE.migrate(json.loads((stored.metadata or {}).get(METADATA_KEY, "{}")), path)
            is_own = MIRRORED_COLUMN in names and ("model_id" in names or "model_id" in metadata)
            mirrored, joint = (
                _read_vectors(file, name, path) if is_own and metadata.get("fusion") and name in names else None
                for name in (MIRRORED_COLUMN, JOINT_COLUMN)
            )
            others = {
                key: name
                for key, name in names.items()
                if key not in (MIRRORED_COLUMN, JOINT_COLUMN, STATISTICS_COLUMN)
            }
            rows = file.read(list(others.values())).rename_columns(list(others))
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"Cannot read {path} as a table of embeddings: {error}") from None
    return EmbeddingFile(
        rows, embeddings, mirrored, joint, msgspec.convert(metadata.get("fusion", {}), FusionConfig) if is_own else None
    )


def _read_vectors(file: pq.ParquetFile, name: str, path: Path) -> VectorColumn:
    """Only one batch at a time is held in double precision."""
    value_type = getattr(column_type := file.schema_arrow.field(name).type, "value_type", pa.null())
    if not (pa.types.is_floating(value_type) or pa.types.is_integer(value_type)):
        raise InputError(f"Column {name} of {path} must hold lists of numbers, got {column_type}.")
    row_count, start = file.metadata.num_rows, 0
    directions, lengths = np.zeros((row_count, 0), np.float32), np.zeros(row_count, np.float32)
    for batch in file.iter_batches(_BATCH_SIZE, columns=[name]):
        sizes = np.asarray(pc.list_value_length(batch[0]).fill_null(0))
        rows, start = start + np.flatnonzero(sizes), start + len(batch)
        if not len(rows):
            continue
        if not directions.size:
            directions = np.zeros((row_count, sizes.max()), np.float32)
        if others := set(sizes.tolist()) - {0, directions.shape[1]}:
            raise InputError(
                f"{path} has embeddings of lengths {directions.shape[1]} and {min(others)}. Use one model."
            )
        values = np.asarray(pc.list_flatten(batch[0]).to_numpy(zero_copy_only=False), np.float64).reshape(len(rows), -1)
        directions[rows], lengths[rows] = split_directions(values)
    return VectorColumn(directions, lengths)


def split_directions(vectors: np.ndarray) -> tuple[Vectors, Vectors]:
    """Return unit vectors and lengths, for any scale. Both are zero for a vector that is zero or not finite."""
    scales = np.abs(vectors).max(axis=1, keepdims=True)
    is_valid = np.isfinite(scales) & (scales > 0)
    scaled = np.divide(vectors, scales, out=np.zeros_like(vectors), where=is_valid)
    norms = np.sqrt(np.vecdot(scaled, scaled)).clip(min=1)[:, None]
    lengths = np.where(is_valid, norms * scales.clip(1e-30, 1e30), 0)
    return (scaled / norms).astype(np.float32), lengths[:, 0].astype(np.float32)
