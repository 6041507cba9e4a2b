"""Changes to an embedding table in place. Each is atomic, and holds the table's lock."""

import io
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from periprep.atomic_io import TEMPORARY_SUFFIX, acquire_lock, replace_atomically
from periprep.errors import InputError
from periprep.formats.embedding_table import (
    EMBEDDING_SCHEMA,
    METADATA_KEY,
    WRITER_OPTIONS,
    align_columns,
    is_embedding_table,
)

_ROW_GROUP_SIZE, _PADDING_BYTES = 8192, 2**18
_MAX_SMALL_GROUPS, _MIN_MEAN_GROUP_SIZE = 500, 100  # each addition is a row group; beyond these, they are merged
_MAGIC_BYTES = 4  # a Parquet file is "PAR1", the row groups, the footer, the footer's length, and "PAR1"


class GalleryFile:
    def __init__(self, path: Path) -> None:
        self._path = path.resolve()  # a link to the gallery stays a link, and shares its lock
        self._temporary_path = self._path.with_name(f".{self._path.name}{TEMPORARY_SUFFIX}")

    @contextmanager
    def hold_lock(self, *, will_append: bool = False) -> Iterator[None]:
        """With `will_append`, the file is copied in the background while the caller computes its rows."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with acquire_lock(self._path.with_name(f".{self._path.name}.lock")), ThreadPoolExecutor(1) as pool:
            self._temporary_path.unlink(missing_ok=True)  # a killed writer's copy holds every subject
            self._copying = pool.submit(self._copy_file if will_append and self._path.exists() else lambda: None)
            try:
                yield
            finally:
                pool.shutdown()
                self._temporary_path.unlink(missing_ok=True)

    def read_columns(self, *names: str) -> pa.Table:
        """An absent column is null, except `model_id`, which the metadata supplies."""
        schema = pa.schema(map(EMBEDDING_SCHEMA.field, names))
        if not self._path.exists():
            return schema.empty_table()
        with self._open_parquet() as file:
            rows = file.read([name for name in names if name in file.schema_arrow.names])
            return align_columns(rows, schema, _parse_defaults(file.metadata.metadata))

    def append_rows(self, rows: pa.Table) -> None:
        """`rows` has the metadata for a new file. The caller holds the lock, with `will_append`."""
        if not self._path.exists():
            return self._rewrite_file(rows.schema, [rows])
        with self._open_parquet() as file:
            stored, metadata = file.schema_arrow, file.metadata
            extra_fields = [field for field in stored if field.name not in rows.column_names]
            is_compact = metadata.num_row_groups <= _MAX_SMALL_GROUPS + metadata.num_rows // _MIN_MEAN_GROUP_SIZE
            is_same_type = all(f.name in stored.names and stored.field(f.name).type == f.type for f in rows.schema)
            if not (metadata.num_rows and is_compact and is_same_type and _is_own_layout(file)):
                schema = pa.schema([*rows.schema, *extra_fields], rows.schema.metadata)
                return self._rewrite_file(schema, (t for tables in (_iter_tables(file), [rows]) for t in tables))
        return self._append_row_group(align_columns(rows, stored, _parse_defaults(stored.metadata)), metadata)

    def remove_subject(self, subject: str) -> None:
        """Everything is encoded again, so no dictionary or statistic keeps the ID."""
        with self._open_parquet() as file:
            is_kept = (pc.field("user_id").cast(pa.string()) != subject) | pc.field("user_id").is_null()
            self._rewrite_file(file.schema_arrow, (rows.filter(is_kept) for rows in _iter_tables(file, decode=True)))

    def _rewrite_file(self, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        with self._open_replacement("w+b") as file, pq.ParquetWriter(file, schema, **WRITER_OPTIONS) as writer:
            for rows in filter(len, tables):
                writer.write_table(align_columns(rows, schema, _parse_defaults(schema.metadata)))

    def _copy_file(self) -> None:
        self._temporary_path.touch(0o600)
        shutil.copyfile(self._path, self._temporary_path)
        with self._temporary_path.open("r+b") as file:
            os.fsync(file.fileno())

    def _append_row_group(self, rows: pa.Table, metadata: pq.FileMetaData) -> None:
        """The stored row groups stay as bytes, which is several times as fast as encoding them again."""
        with self._open_replacement("r+b") as file:
            offset = _find_footer(file)
            content, new_metadata = _encode_row_group(rows, offset)
            metadata.append_row_groups(new_metadata)
            metadata.write_metadata_file(footer := io.BytesIO())
            file.truncate(file.seek(offset))
            file.write(content + footer.getvalue()[_MAGIC_BYTES:])

    @contextmanager
    def _open_replacement(self, mode: Literal["w+b", "r+b"]) -> Iterator[BinaryIO]:
        with replace_atomically(self._path, self._temporary_path) as path:
            self._copying.result()
            with path.open(mode) as file:
                if self._path.exists():
                    shutil.copymode(self._path, path)
                yield file

    @contextmanager
    def _open_parquet(self) -> Iterator[pq.ParquetFile]:
        check_gallery(self._path)
        try:
            with self._path.open("rb") as stream, pq.ParquetFile(stream) as file:
                yield file
        except pa.ArrowException as error:
            raise InputError(f"{self._path} is corrupt, or has a column of an unexpected type: {error}") from None


def check_gallery(path: Path) -> None:
    if not is_embedding_table(path):
        problem = "is not an embedding table" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Pass a gallery from 'periprep gallery add' or 'periprep embed'.")


def _iter_tables(file: pq.ParquetFile, decode: bool = False) -> Iterator[pa.Table]:
    """With `decode`, categorical columns become plain ones."""
    fields = (
        f.with_type(f.type.value_type) if decode and pa.types.is_dictionary(f.type) else f for f in file.schema_arrow
    )
    schema = pa.schema(fields)
    return (pa.table(batch).cast(schema) for batch in file.iter_batches(_ROW_GROUP_SIZE))


def _parse_defaults(metadata: dict[bytes, bytes] | None) -> dict[str, object]:
    return dict(json.loads((metadata or {}).get(METADATA_KEY, "{}")))


def _encode_row_group(rows: pa.Table, offset: int) -> tuple[bytes, pq.FileMetaData]:
    """The writer counts the bytes of its sink, so discarded padding gives the group the position `offset`."""
    sink, padding, footers = pa.PythonFile(buffer := io.BytesIO(), "w"), bytes(_PADDING_BYTES), list[pq.FileMetaData]()
    with pq.ParquetWriter(sink, rows.schema, metadata_collector=footers, **WRITER_OPTIONS) as writer:
        for position in range(_MAGIC_BYTES, offset, _PADDING_BYTES):
            sink.write(padding[: offset - position])
            buffer.seek(0)
        buffer.truncate()
        writer.write_table(rows)
    return buffer.getvalue()[: _find_footer(buffer)], footers[0]


def _is_own_layout(file: pq.ParquetFile) -> bool:
    """Other writers name a list's inner fields differently."""
    pq.write_table(file.schema_arrow.empty_table(), buffer := io.BytesIO())
    return bool(pq.read_metadata(buffer).schema.equals(file.schema))


def _find_footer(file: BinaryIO) -> int:
    position = file.seek(-2 * _MAGIC_BYTES, io.SEEK_END)
    return position - int.from_bytes(file.read(4), "little")
