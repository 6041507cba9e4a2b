"""Reading of pair lists: LFW's `pairs.txt`, or a table with two files in each row."""

import re
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from periprep.errors import InputError
from periprep.sources.labels import normalize_text, normalize_value
from periprep.sources.table_files import NumberedRows, iter_candidate_tables
from periprep.types import Codes, Indices

MAX_PAIRS, MAX_FOLDS = 20_000_000, 100
_SAMPLED_ROWS = 60
_NUMBER, _FILE = re.compile(r"(\d+)(?:[.,]0+)?"), re.compile(r".*[^\W_].*\.[a-z][a-z0-9]{2,3}|\S+[/\\]\S+", re.I)
_FOLD_HEADER = re.compile(r"(fold|split|set)(id|no|nr|num|number|index)?")
_GENUINE_HEADER = re.compile(r"(is)?(same|genuine|mated|match|label|target)(person|subject|user|identity)?")
_IS_GENUINE_BY_VALUE = dict.fromkeys(["1", "true", "yes", "same", "genuine", "match"], 1) | dict.fromkeys(
    ["0", "-1", "false", "no", "different", "impostor", "imposter", "mismatch"], 0
)


class PairColumn(NamedTuple):
    codes: Codes
    values: list[str]

    def to_flags(self) -> Codes | None:
        """Return None unless every value means genuine (1) or impostor (0)."""
        flags = [_IS_GENUINE_BY_VALUE.get((normalize_value(value) or "").lower()) for value in self.values]
        return None if None in flags else np.array(flags)[self.codes]


@dataclass(frozen=True)
class PairList:
    path: Path
    files: list[str]  # distinct, as written
    file_indices: Indices  # pairs × 2
    row_numbers: Indices
    subjects: list[str] | None = None  # of each file, if the list names them
    declared_fold_count: int | None = None
    folds: PairColumn | None = None
    labels: PairColumn | None = None  # equal to `folds` if an unnamed column may be either


def read_pair_list(path: Path, is_known_file: Callable[[str], bool]) -> PairList:
    """`is_known_file` recognizes file names that have neither a directory nor an extension."""

    def is_file(cell: str) -> bool:
        return bool(_FILE.fullmatch(cell)) or is_known_file(cell)

    rows, preamble = _select_rows(path, is_known_file), list[list[str]]()
    for row in islice(rows, _SAMPLED_ROWS):
        cells = list(filter(None, row[1]))
        is_lfw_row = (
            _parse_lfw_row(cells) is not None and sum(map(is_file, cells[:2])) < 2 and not _is_numbered_header(cells)
        )
        if is_lfw_row and not _is_lfw_header(cells):
            return _read_lfw_rows(path, chain([row], rows), preamble)
        if sum(map(is_file, cells)) >= 2 and not _is_lfw_header(cells):
            return _read_table_rows(path, row, rows, preamble, is_file)
        if len(cells) > 1 and any(map(is_known_file, cells)) and not _is_lfw_header(cells):
            raise InputError(f"{path}, row {row[0]} must name two existing images, got {' '.join(cells)!r}.")
        preamble.append(row[1])
    raise InputError(f"{path} lists no pair. Use LFW's format, or a table with the columns: file1,file2,fold")


def _select_rows(path: Path, is_known_file: Callable[[str], bool]) -> NumberedRows:
    """Choose the sheet or the delimiter that yields several cells and most files; otherwise split at spaces."""
    candidates, errors = [], []
    for rows in iter_candidate_tables(path):
        filled_rows = ((number, [*map(str.strip, cells)]) for number, cells in rows if any(map(str.strip, cells)))
        try:
            sample = list(islice(filled_rows, _SAMPLED_ROWS))
        except InputError as error:  # the delimiter may be wrong
            errors.append(error)
            continue
        is_delimited = 2 * sum(sum(map(bool, cells)) > 1 for _, cells in sample) >= len(sample) > 0
        file_count = sum(is_known_file(cell) for _, cells in sample for cell in cells if cell)
        undivided_count = sum(not any(cells[1:]) for _, cells in sample)
        rank = (is_delimited, file_count) if is_delimited else (False, undivided_count)
        candidates.append((rank, chain(sample, filled_rows)))
    (is_delimited, _), selected = max(candidates, key=lambda candidate: candidate[0], default=((False, 0), chain()))
    if errors and not is_delimited:
        raise errors[0]
    return selected if is_delimited else ((number, " ".join(cells).split()) for number, cells in selected)


def _is_lfw_header(cells: list[str]) -> bool:
    return len(cells) == 2 and all(map(_NUMBER.fullmatch, cells)) and not cells[0].startswith("0")


def _is_numbered_header(cells: list[str]) -> bool:
    """Such as `Image 1` and `Image 2`."""
    return [cell.split()[1:] for cell in cells] == [["1"], ["2"]] and cells[0][:-1] == cells[1][:-1]


def _parse_lfw_row(cells: list[str]) -> list[tuple[str, str]] | None:
    """A row may mix tabs and spaces."""
    for split_cells in (cells, " ".join(cells).split()):
        fields = [*split_cells[:2], *split_cells[::2]] if len(split_cells) == 3 else split_cells
        if len(fields) == 4 and _NUMBER.fullmatch(fields[1]) and _NUMBER.fullmatch(fields[3]):
            return [(fields[0], fields[1]), (fields[2], fields[3])]
    return None


def _read_lfw_rows(path: Path, rows: NumberedRows, preamble: list[list[str]]) -> PairList:
    images, indices, row_numbers = dict[tuple[str, str], int](), array("q"), array("q")
    for number, cells in _limit_rows(path, rows):
        filled = list(filter(None, cells))
        if not (pair := _parse_lfw_row(filled)):
            raise InputError(f"{path}, row {number} must be 'name n1 n2' or 'name1 n1 name2 n2', got {filled}.")
        indices.extend([images.setdefault(image, len(images)) for image in pair])
        row_numbers.append(number)
    first_line, fold_count = " ".join(preamble[-1] if preamble else []).split(), None
    if _is_lfw_header(first_line):
        fold_count, class_size = map(_parse_number, first_line)
        if 2 * fold_count * class_size != len(row_numbers):
            raise InputError(
                f"{path} declares {fold_count:,} folds of {2 * class_size:,} pairs, but has {len(row_numbers):,} "
                "pairs. Restore the file, or remove that line."
            )
    subjects = [normalize_text(name) for name, _ in images]
    files = [f"{name}_{_parse_number(number):04d}" for name, (_, number) in zip(subjects, images, strict=True)]
    return PairList(path, files, np.array(indices).reshape(-1, 2), np.array(row_numbers), subjects, fold_count)


def _read_table_rows(
    path: Path,
    first_row: tuple[int, list[str]],
    rows: NumberedRows,
    preamble: list[list[str]],
    is_file: Callable[[str], bool],
) -> PairList:
    first_cells = first_row[1]
    header = preamble[-1] if preamble and sum(map(bool, preamble[-1])) > 1 else []
    keys = [re.sub(r"[\W_]", "", cell.casefold()) for cell in header]
    fold_column, label_column = (
        next((column for column, key in enumerate(keys) if pattern.fullmatch(key)), None)
        for pattern in (_FOLD_HEADER, _GENUINE_HEADER)
    )
    others = [column for column, cell in enumerate(first_cells) if cell and column not in (fold_column, label_column)]
    file_columns = [column for column in others if is_file(first_cells[column])]
    file_columns = sorted(file_columns, key=lambda column: not _FILE.fullmatch(first_cells[column]))[:2]
    if len(file_columns) < 2 or (not header and len(others) > 3):
        raise InputError(f"Cannot identify the columns of {path}. Add a header such as: file1,file2,fold")
    if not header:
        fold_column = label_column = next((column for column in others if column not in file_columns), None)
    columns = [*file_columns, *{column for column in (fold_column, label_column) if column is not None}]
    files = dict[str, int]()
    codes_by_value = [files, files, *({} for _ in columns[2:])]
    codes, row_numbers, width = array("q"), array("q"), max(columns) + 1
    for number, cells in _limit_rows(path, chain([first_row], rows)):
        if len(cells) < width or not all(values := [cells[column] for column in columns]):
            raise InputError(f"{path}, row {number} has an empty cell. Every pair needs {len(columns)} values.")
        if cells != header:
            codes.extend([known.setdefault(v, len(known)) for known, v in zip(codes_by_value, values, strict=True)])
            row_numbers.append(number)
    table = np.array(codes).reshape(-1, len(columns))
    by_column: dict[int | None, PairColumn] = {
        column: PairColumn(table[:, index], list(codes_by_value[index])) for index, column in enumerate(columns)
    }
    folds, labels = by_column.get(fold_column), by_column.get(label_column)
    return PairList(path, list(files), table[:, :2], np.array(row_numbers), folds=folds, labels=labels)


def _parse_number(text: str) -> int:
    return int(_NUMBER.sub(r"\1", text))


def _limit_rows(path: Path, rows: NumberedRows) -> Iterator[tuple[int, list[str]]]:
    yield from islice(rows, MAX_PAIRS)
    if next(rows, None):
        raise InputError(f"{path} has more than {MAX_PAIRS:,} pairs. Divide it.")
