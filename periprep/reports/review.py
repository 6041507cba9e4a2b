"""The data of the review in `inspect --html`: every image with its crops, and its row of a label table."""

import csv
import io
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote

from periprep.acquisition import Status
from periprep.enums import Flip, Side
from periprep.errors import InputError
from periprep.evaluation.label_errors import SuspectImage, SuspectSubjectPair
from periprep.formats.crop_files import CropReader
from periprep.formats.crop_table import CropTable
from periprep.formats.frames import split_frame_source
from periprep.formats.output_paths import get_relative_path, resolve_stored_path
from periprep.formats.schema import RESERVED_COLUMNS
from periprep.formatting import escape_csv_formula
from periprep.reports.html import THUMBNAIL_SIZE, encode_image_uri

MAX_EMBEDDED_CROPS, MAX_REVIEW_ROWS = 2000, 1_000_000
_COLUMNS = ("source", "user_id", "session", "capture_id", "side", "status", "detail", "quality", "crop", "flip")
type Row = dict[str, Any]


def build_review(
    table: CropTable, page_path: Path, suspects: list[SuspectImage], subject_pairs: list[SuspectSubjectPair]
) -> dict[str, Any] | None:
    """Return None for a table that a browser cannot hold. `table` is sorted by source and side."""
    if len(table) > MAX_REVIEW_ROWS:
        return None
    attributes = [name for name in table.rows.column_names if name not in RESERVED_COLUMNS]
    batches = table.select(*_COLUMNS, *attributes).rows.to_batches(4096)
    uris, images = _iter_crop_uris(table, page_path), []
    for source, group in groupby((row for batch in batches for row in batch.to_pylist()), lambda row: row["source"]):
        rows = list(group)
        eyes = [
            [row["side"], row["status"], row["detail"], _round_quality(row["quality"]), row["flip"], next(uris)]
            for row in rows
        ]
        marks = {row["side"] for row in rows if row["status"] == Status.EXCLUDED}
        if table.is_manifest and not table.config.is_precropped:  # the eye that it lacks may have been excluded
            marks |= set(Side) - {row["side"] for row in rows}
        label_row = _format_csv_row(_build_label_cells(rows[0], attributes, table.config.is_precropped))
        images.append([source, rows[0]["user_id"], "".join(sorted(marks)), label_row, eyes])
    header = ["file", "user", "session", "capture", *["side"] * table.config.is_precropped, *attributes]
    return {
        "header": _format_csv_row([*map(escape_csv_formula, header), "exclude"]),
        "images": images,
        "suspects": [[suspect.source, suspect.nearest_user_id] for suspect in suspects],
        "pairs": [pair.user_ids for pair in subject_pairs],
    }


def has_embedded_crops(table: CropTable) -> bool:
    return int(table.is_valid("crop").sum()) <= MAX_EMBEDDED_CROPS


def _iter_crop_uris(table: CropTable, page_path: Path) -> Iterator[str | None]:
    """The crops are as stored; the page turns them upright."""
    if has_embedded_crops(table):
        reader = CropReader(table, Flip(table.config.flip), THUMBNAIL_SIZE)
        for index, has_crop in enumerate(table.is_valid("crop")):
            try:
                yield encode_image_uri(reader[index]) if has_crop else None
            except InputError:
                yield None
        return
    prefix = Path(get_relative_path(table.path.parent, page_path.parent))
    for crop in table.to_list("crop"):
        path = resolve_stored_path(crop or "", prefix)
        uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
        yield uri if crop else None


def _build_label_cells(row: Row, attributes: list[str], has_side: bool) -> list[str]:
    source, capture_id = row["source"], row["capture_id"]
    prefix = "".join(f"{value}/" for value in (row["user_id"], row["session"]) if value)
    is_default = capture_id.rpartition(".")[0] == split_frame_source(source)[0].rpartition(".")[0] != ""
    capture = None if is_default or capture_id == source else capture_id.removeprefix(prefix)
    values = [row["user_id"], row["session"], capture, *[row["side"]] * has_side, *(row[name] for name in attributes)]
    file = source if escape_csv_formula(source) == source else f"./{source}"
    return [file, *("" if value in (None, "") else escape_csv_formula(str(value)) for value in values)]


def _format_csv_row(cells: list[str]) -> str:
    csv.writer(buffer := io.StringIO()).writerow(cells)
    return buffer.getvalue().removesuffix("\r\n")


def _round_quality(quality: float | None) -> float | None:
    return None if quality is None else round(quality, 3)
