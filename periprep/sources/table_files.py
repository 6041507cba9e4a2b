"""CSV files, workbooks and Parquet files as rows of text."""

import csv
import io
import math
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from periprep.errors import InputError

type NumberedRows = Iterator[tuple[int, list[str]]]  # a CSV row has the number of its first line

_WORKBOOK_SIGNATURES = (b"PK\3\4", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def iter_candidate_tables(path: Path) -> Iterator[NumberedRows]:
    """Yield each sheet of a workbook, or a text file once for each delimiter. The caller recognizes the header."""
    content = path.read_bytes()
    if content.startswith(b"PAR1"):
        yield _read_parquet_rows(path, content)
    elif content.startswith(_WORKBOOK_SIGNATURES):
        yield from _iter_sheets(path, content)
    else:
        lines = _decode_lines(path, content)
        yield from (_read_csv_rows(path, lines, delimiter) for delimiter in ",;\t|")


def _decode_lines(path: Path, content: bytes) -> list[str]:
    from charset_normalizer import from_bytes

    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    # The library ranks by how much the result resembles prose, which can put Windows-1252 above valid UTF-8.
    if (text := min(matches, key=lambda match: match.encoding != "utf_8" or 0 in content[:2], default=None)) is None:
        raise InputError(f"{path} is not Unicode or Windows-1252 text. Save it as CSV UTF-8, .xlsx or Parquet.")
    return io.TextIOWrapper(io.BytesIO(str(text).encode()), "utf-8").readlines()


def _read_csv_rows(path: Path, lines: list[str], delimiter: str) -> NumberedRows:
    # The extra line is a row of its own unless a quote is still open.
    reader, line_number = csv.reader(chain(lines, [""]), delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            if line_number <= len(lines) < reader.line_num:
                raise csv.Error
            yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error:
        raise InputError(f"{path}, line {line_number} opens a quote that is not closed. Remove or close it.") from None


def _iter_sheets(path: Path, content: bytes) -> Iterator[NumberedRows]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
            rows = sheet.to_python(skip_empty_area=False)
            for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():  # only the top cell holds the value
                for row in rows[top + 1 : bottom + 1]:
                    row[column : column + 1] = rows[top][column : column + 1]
            yield enumerate((list(map(_format_cell, row)) for row in rows), start=1)
    except CalamineError as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}. Save it as .xlsx or CSV.") from None


def _read_parquet_rows(path: Path, content: bytes) -> NumberedRows:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(pa.BufferReader(content)).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path} as a Parquet label table: {error}") from None
    table = table.select([index for index, field in enumerate(table.schema) if not pa.types.is_nested(field.type)])
    columns = (map(_format_cell, column.to_pylist()) for column in table.columns)
    return enumerate([table.column_names, *map(list, zip(*columns, strict=True))], start=1)


def _format_cell(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
