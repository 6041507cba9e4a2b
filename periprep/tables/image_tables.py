"""All images of a test set, failures included: from a crop table, a manifest, a label table or an embedding table."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from periprep.errors import InputError
from periprep.formats.crop_config import PRECROPPED_ROI, CropConfig
from periprep.formats.crop_table import CropTable, build_arrow_table
from periprep.formats.embedding_table import is_parquet_file
from periprep.formats.schema import CROP_SCHEMA, RESERVED_COLUMNS, append_text_columns
from periprep.sources.label_table import read_label_table
from periprep.sources.labeling import label_by_directory, normalize_labels
from periprep.sources.labels import list_attribute_names
from periprep.tables.failed_images import append_failed_images
from periprep.tables.loading import check_split_values, load_crop_table, normalize_columns

_LABEL_COLUMNS = ("source", "sha256", "user_id", "session", "capture_id", "side", "status", "yaw")


def load_image_table(path: Path, embedded_sources: Sequence[str] | None = None) -> tuple[CropTable, bool]:
    """Also return whether all failures are known. A label table is accepted only with `embedded_sources`."""
    if not path.is_file() or (is_parquet_file(path) and _has_crop_column(path)):
        return include_failures(load_crop_table(path))
    if embedded_sources is None:
        raise InputError(f"{path} is not a crop table. Run 'periprep crop RAW OUT --labels {path}', and pass OUT.")
    labels_by_source = read_label_table(path, Path("/"), embedded_sources, keep_missing=True).labels
    if not labels_by_source:
        raise InputError(f"{path} lists no image with a subject.")
    labels = normalize_labels(list(labels_by_source.values()))
    rows = (
        label.to_columns(source) | {"side": {True: "L", False: "R", None: None}[label.is_labeled_left]}
        for source, label in zip(labels_by_source, labels, strict=True)
    )
    table = build_arrow_table(rows, append_text_columns(CROP_SCHEMA, list_attribute_names(labels)))
    has_sides = table["side"].null_count < len(table)
    return CropTable(table, path, CropConfig(PRECROPPED_ROI) if has_sides else CropConfig()), True


def include_failures(table: CropTable) -> tuple[CropTable, bool]:
    if not table.is_manifest:
        return table, True
    check_split_values(table := table.take(table.is_labeled_crop))
    return append_failed_images(table) if len(table) else (table, True)


def build_table_from_columns(rows: pa.Table, path: Path) -> CropTable:
    """Without a user_id column, each source's directory is its subject."""
    known = {name: rows[name] for name in _LABEL_COLUMNS if name in rows.column_names}
    try:
        columns = {
            f.name: known[f.name].cast(f.type) if f.name in known else pa.nulls(len(rows), f.type) for f in CROP_SCHEMA
        }
    except pa.ArrowException as error:
        raise InputError(f"{path} has a column of an unexpected type: {error}") from None
    if columns["source"].null_count:
        raise InputError(f"Column source of {path} has empty cells. Remove those rows.")
    if "user_id" not in known:
        labels = label_by_directory([source.replace("\\", "/") for source in columns["source"].to_pylist()])
        columns["user_id"] = pa.array([label.subject for label in labels], pa.string())
    columns["capture_id"] = pc.coalesce(columns["capture_id"], columns["source"])
    columns |= {name: rows[name] for name in rows.column_names if name not in RESERVED_COLUMNS}
    return normalize_columns(CropTable(pa.table(columns), path, CropConfig()))


def _has_crop_column(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return {"crop", "side"} <= set(pq.read_schema(file).names)
    except pa.ArrowException:
        return True  # load_crop_table reports the corruption
