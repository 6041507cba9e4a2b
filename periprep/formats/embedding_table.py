"""Embedding tables: Parquet files with one row per eye, written by `embed` and used as galleries."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from periprep.atomic_io import open_atomically
from periprep.errors import InputError
from periprep.formats.migrations import EMBEDDING_TABLE
from periprep.formats.run_directory import Run
from periprep.formats.schema import CROP_SCHEMA
from periprep.types import Mask, Vectors

EMBEDDING_COLUMN, MIRRORED_COLUMN, STATISTICS_COLUMN = "embedding", "stand_in", "image_statistics"
JOINT_COLUMN = "joint_embedding"
_EYE_COLUMNS = [
    "source",
    "sha256",
    "user_id",
    "session",
    "capture_id",
    "side",
    "status",
    "detail",
    "yaw",
    "frame_index",
]
EYE_SCHEMA = pa.schema([CROP_SCHEMA.field(name) for name in _EYE_COLUMNS])
EMBEDDING_SCHEMA = pa.schema(
    [
        *EYE_SCHEMA,
        *(
            (name, pa.list_(pa.float32()))
            for name in (EMBEDDING_COLUMN, MIRRORED_COLUMN, JOINT_COLUMN, STATISTICS_COLUMN)
        ),
        ("model_id", pa.string()),  # a column, because table libraries drop the file's metadata
    ]
)
_REQUIRED_COLUMNS = {"source", "user_id", "capture_id", "side", "yaw", EMBEDDING_COLUMN}
METADATA_KEY = b"periprep.embeddings"
WRITER_OPTIONS = {"use_dictionary": ["model_id"]}


def is_parquet_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def is_embedding_table(path: Path) -> bool:
    if not is_parquet_file(path):
        return False
    try:
        with path.open("rb") as file:
            return {EMBEDDING_COLUMN, "source", "side"} <= set(pq.read_schema(file).names)
    except pa.ArrowException:
        return False


def iter_row_groups(path: Path, subject: str | None = None) -> Iterator[pa.Table]:
    """Yield rows in EMBEDDING_SCHEMA. Absent optional columns are null, and the metadata supplies `model_id`.

    With `subject`, only the row groups that have a row of it are read.
    """
    with path.open("rb") as file, pq.ParquetFile(file) as parquet:
        names, metadata = parquet.schema_arrow.names, parquet.schema_arrow.metadata or {}
        if missing := sorted(_REQUIRED_COLUMNS.difference(names)):
            raise InputError(f"{path} lacks the columns {', '.join(missing)}. Keep all columns that embed writes.")
        defaults = EMBEDDING_TABLE.migrate(json.loads(metadata.get(METADATA_KEY, "{}")), path)
        for index in range(parquet.num_row_groups):
            if (
                subject
                and pc.index(parquet.read_row_group(index, ["user_id"])[0].cast(pa.string()), subject).as_py() < 0
            ):
                continue
            rows = parquet.read_row_group(index)
            try:
                yield align_columns(rows, EMBEDDING_SCHEMA, defaults)
            except pa.ArrowException as error:
                raise InputError(f"{path} has a column of an unexpected type: {error}") from None


def align_columns(rows: pa.Table, schema: pa.Schema, defaults: dict[str, object]) -> pa.Table:
    """An absent column gets its value in `defaults`, or null. An earlier release stored `model_id` only there."""
    columns = [rows[n] if n in rows.column_names else pa.repeat(defaults.get(n), len(rows)) for n in schema.names]
    return pa.table(columns, schema.names).cast(schema)


def build_metadata(run: Run) -> dict[bytes, str]:
    document = EMBEDDING_TABLE.add_version({"model_id": run.model_id, "fusion": run.config.fusion.to_document()})
    return {METADATA_KEY: json.dumps(document)}


@contextmanager
def open_embedding_writer(path: Path, run: Run) -> Iterator[Callable[[pa.Table], None]]:
    """The first chunk determines any columns beyond EMBEDDING_SCHEMA."""
    with open_atomically(path) as file, ExitStack() as stack:
        writers: list[pq.ParquetWriter] = []

        def write_chunk(chunk: pa.Table) -> None:
            if not writers:
                schema = chunk.schema.with_metadata(build_metadata(run))
                writers.append(stack.enter_context(pq.ParquetWriter(file, schema, **WRITER_OPTIONS)))
            writers[0].write_table(chunk)

        yield write_chunk
        if not writers:
            write_chunk(EMBEDDING_SCHEMA.empty_table())


def build_vector_column(vectors: Vectors, is_valid: Mask) -> pa.Array:
    """`vectors` has one row for each valid element."""
    offsets = np.append(0, is_valid.cumsum() * vectors.shape[1]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, vectors.ravel(), mask=pa.array(~is_valid))


def read_vector_column(column: pa.ChunkedArray, length: int) -> Vectors:
    """Return one row for each valid element."""
    return np.asarray(pc.list_flatten(column).to_numpy()).reshape(-1, length)
