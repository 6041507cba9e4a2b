"""A user's table of eye centers or face boxes."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from periprep.errors import InputError
from periprep.formats.face_records import FaceHint
from periprep.formatting import format_count
from periprep.sources.header_tables import FILE_HEADER_PATTERNS, HeaderTable, Row, TableFormat
from periprep.sources.labels import normalize_value

_EYE_COLUMNS = ("left_x", "left_y", "right_x", "right_y")
_SIZE_COLUMNS, _CORNER_COLUMNS = ("x", "y", "width", "height"), ("x", "y", "x2", "y2")
_BOX_PREFIX = "(face|b?box)?"
_FORMAT = TableFormat(
    {
        "file": FILE_HEADER_PATTERNS,
        **{
            f"{side}_{axis}": [f"(eye)?{side[0]}({side[1:]})?(e|eye|pupil)?(center|centre)?{axis}|{axis}{side}(eye)?"]
            for side in ("left", "right")
            for axis in "xy"
        },
        "x": [f"{_BOX_PREFIX}(x1?|xmin|left)"],
        "y": [f"{_BOX_PREFIX}(y1?|ymin|top)"],
        "x2": [f"{_BOX_PREFIX}(x2|xmax|right)"],
        "y2": [f"{_BOX_PREFIX}(y2|ymax|bottom)"],
        "width": ["(face|b?box)w(idth)?", "w", "width"],
        "height": ["(face|b?box)h(eight)?", "h", "height"],
    },
    (_EYE_COLUMNS, _CORNER_COLUMNS, _SIZE_COLUMNS),  # beside corners, `width` is usually the image's
    "file,left_x,left_y,right_x,right_y",
)
_MIN_EXTENT, _MAX_BOX_ASPECT_RATIO = 8, 3


def read_hint_table(path: Path, directory: Path, sources: Sequence[str]) -> tuple[dict[str, FaceHint], list[str]]:
    """Return the hint of each listed source, and notes. A row without coordinates leaves its image to the search."""
    table, missing = HeaderTable(path, _FORMAT, directory, sources), []
    hints: dict[str, tuple[int, FaceHint]] = {}
    for row_number, source, row in table.iter_rows():
        if source is None:
            missing.append(row["file"])
        elif hint := _parse_hint(row, f"{path}, row {row_number}"):
            first_number, first = hints.setdefault(source, (row_number, hint))
            if first != hint:
                raise InputError(f"{path}: rows {first_number} and {row_number} conflict for {source}. Remove one.")
    if not hints:
        raise InputError(f"{path} has coordinates for none of the images in {directory}. Check its file column.")
    notes = [f"{path} gives the face of {format_count(len(hints), 'image')}.", *table.describe_missing_files(missing)]
    return {source: hint for source, (_, hint) in hints.items()}, notes


def _parse_hint(row: Row, location: str) -> FaceHint | None:
    present = (names for names in _FORMAT.required_columns if all(name in row for name in names))
    filled = (names for names in present if any(normalize_value(row[name]) for name in names[:2]))
    if (names := next(filled, None)) is None:
        return None
    x1, y1, x2, y2 = (_parse_coordinate(row[name], f"{location}: {name}") for name in names)
    x2, y2 = (x1 + x2, y1 + y2) if names is _SIZE_COLUMNS else (x2, y2)
    if names is _EYE_COLUMNS:
        if (distance := math.hypot(x2 - x1, y2 - y1)) < _MIN_EXTENT:
            raise InputError(f"{location}: the eyes are {distance:.2g} pixels apart. Give pixels, not fractions.")
    elif min(x2 - x1, y2 - y1) < max(_MIN_EXTENT, max(x2 - x1, y2 - y1) / _MAX_BOX_ASPECT_RATIO):
        raise InputError(
            f"{location}: a box of {x2 - x1:.3g}×{y2 - y1:.3g} pixels cannot be a face. Give pixels, not fractions, "
            f"and name eye centers {', '.join(_EYE_COLUMNS)}."
        )
    return FaceHint(((x1, y1), (x2, y2)), is_box=names is not _EYE_COLUMNS)


def _parse_coordinate(text: str, location: str) -> float:
    number = (normalize_value(text) or "").replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[1-9]\d?,\d{3}", number):
        raise InputError(f"{location} is {text!r}, whose comma is ambiguous. Write it without a thousands separator.")
    if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,2})?", number, re.IGNORECASE):
        raise InputError(f"{location} must be a number of pixels, got {text!r}.")
    return float(number.replace(",", "."))
