"""Tables with a header and one row for each image, as people save them."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from periprep.errors import InputError
from periprep.formats.schema import RESERVED_COLUMNS
from periprep.formatting import format_count, format_truncated_list
from periprep.sources.labels import normalize_text
from periprep.sources.path_index import PathSuffixIndex
from periprep.sources.table_files import NumberedRows, iter_candidate_tables

HEADER_SUFFIX = "(id|no|nr|num|number|name|code|label)?"
FILE_HEADER_PATTERNS = [f"source|(file|image|img|photo|picture)(file)?(path|{HEADER_SUFFIX})|(relative|full)?path"]
_MAX_ROWS_ABOVE_HEADER = 50
type Row = dict[str, str]


class TableFormat(NamedTuple):
    # For each column, regular expressions for headers without case, spaces and punctuation, in order of precedence.
    header_patterns: dict[str, list[str]]
    required_columns: Sequence[Sequence[str]]  # alternatives, each in addition to `file`
    example_header: str


class HeaderTable:
    def __init__(self, path: Path, table_format: TableFormat, directory: Path, sources: Sequence[str]) -> None:
        self._path, self._format, self._index = path, table_format, PathSuffixIndex(directory, sources)
        self._rows, self.other_columns = self._read_rows()

    def iter_rows(self) -> Iterator[tuple[int, str | None, Row]]:
        """Yield each row with its number and its source, which is None for a missing file."""
        roots = self._index.find_roots(row["file"] for row in self._rows.values())
        for row_number, row in self._rows.items():
            if len(matches := self._index.find_sources(row["file"], roots, row.get("user", ""))) > 1:
                raise InputError(
                    f"{self._path}, row {row_number}: {row['file']} matches {format_truncated_list(matches)}. "
                    "Give its full path."
                )
            yield row_number, next(iter(matches), None), row

    def describe_missing_files(self, names: list[str]) -> list[str]:
        listing = f"{format_count(len(names), 'missing file')}: {format_truncated_list(names)}"
        return [f"{self._path} lists {listing}."] if names else []

    def _read_rows(self) -> tuple[dict[int, Row], list[str]]:
        """Return the rows of the table with a known header by row number, and the names of its other columns."""
        path, tables, unknown_headers, quote_error = self._path, [], [], None
        for rows in iter_candidate_tables(path):
            header = None
            try:
                for _, cells in islice(rows, _MAX_ROWS_ABOVE_HEADER):
                    if self._is_header(cells):
                        header = cells
                        break
                    unknown_headers.append(list(filter(None, map(normalize_text, cells))))
            except InputError as error:  # the delimiter may be wrong
                quote_error = quote_error or error
            if header:
                tables.append(self._parse_table(header, rows))
        if not tables:
            found = max(unknown_headers, key=len, default=[])
            if quote_error and len(found) < 2:
                raise quote_error
            required = " or ".join(map(", ".join, self._format.required_columns))
            raise InputError(
                f"{path} has no header with the columns file and {required}; found "
                f"{format_truncated_list(found, 10)!r}. Name the columns as in: {self._format.example_header}"
            )
        contains_filename = self._index.contains_filename
        matching = [table for table in tables if any(contains_filename(row["file"]) for row in table[0].values())]
        if len(matching) > 1:
            raise InputError(f"{path} has {len(matching)} sheets with labels for these images. Combine them into one.")
        return (matching or tables)[0]

    def _is_header(self, cells: list[str]) -> bool:
        alternatives = (("file", *names) for names in self._format.required_columns)
        return any(all(self._match_headers(cells, name) for name in names) for names in alternatives)

    def _parse_table(self, header: list[str], numbered_rows: NumberedRows) -> tuple[dict[int, Row], list[str]]:
        body = {number: cells + [""] * (len(header) - len(cells)) for number, cells in numbered_rows if cells != header}
        columns = self._select_columns(header, list(body.values()))
        others = _name_other_columns(header, set(columns.values()), self._format.header_patterns)
        columns, rows, path = columns | others, {}, self._path
        for row_number, cells in body.items():
            if any(map(normalize_text, cells[len(header) :])):
                raise InputError(f"{path}, row {row_number} has more cells than the header. Quote its values.")
            # A cell may have several lines, but a later line that names an image is a row between two stray quotes.
            later_lines = (line for cell in cells for line in cell.splitlines()[1:])
            if any(self._index.contains_filename(part) for line in later_lines for part in re.split(r"[,;\t|]", line)):
                raise InputError(
                    f"{path}, line {row_number} opens a quote that includes later rows. Remove or close it."
                )
            if (row := {name: normalize_text(cells[column]) for name, column in columns.items()})["file"]:
                rows[row_number] = row
        return rows, list(others)

    def _select_columns(self, header: list[str], body: list[list[str]]) -> dict[str, int]:
        def count_file_matches(column: int) -> int:
            return len({cells[column] for cells in body if self._index.contains_filename(cells[column])})

        columns = {}
        for name in self._format.header_patterns:
            candidates = self._match_headers(header, name)
            if name == "file" and len(candidates) > 1:  # `source` or `image` may describe the file without naming it
                candidates = [max(candidates, key=count_file_matches)]
            if len(candidates) > 1:
                first, second = (header[column].strip() for column in candidates[:2])
                raise InputError(
                    f"{self._path}: both {first!r} and {second!r} may be the {name} column. Name only one {name}."
                )
            if candidates:
                columns[name] = candidates[0]
        return columns

    def _match_headers(self, header: list[str], name: str) -> list[int]:
        keys = [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", cell.casefold()) for cell in header]
        patterns = self._format.header_patterns[name]
        matches = ([index for index, key in enumerate(keys) if re.fullmatch(pattern, key)] for pattern in patterns)
        return next(filter(None, matches), [])


def _name_other_columns(header: list[str], known_columns: set[int], known_names: Collection[str]) -> dict[str, int]:
    """A name that periprep's tables use, or that occurs twice, gets a prefix. Some readers ignore letter case."""
    columns, used_names = {}, {*RESERVED_COLUMNS, *known_names}
    for column, name in enumerate(map(normalize_text, header)):
        if name and column not in known_columns and not name.startswith("__index_level_"):
            while name.casefold() in used_names:
                name = f"label_{name}"
            used_names.add(name.casefold())
            columns[name] = column
    return columns
