"""Result tables as Markdown, LaTeX and CSV."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from periprep.atomic_io import write_atomically
from periprep.formatting import escape_csv_formula
from periprep.metrics.aggregation import MeanStd
from periprep.metrics.intervals import MeanInterval
from periprep.reports.latex import format_latex_table


class Rate(NamedTuple):
    mean: float | None = None
    low: float | None = None
    high: float | None = None


type Cell = str | Rate | MeanStd | MeanInterval


@dataclass(frozen=True)
class Column:
    key: str  # the stored CSV column name, or its prefix
    heading: str


@dataclass(frozen=True)
class ResultTable:
    name: str
    title: str
    columns: list[Column]
    rows: list[list[Cell]]

    def format_rows(self) -> list[list[str]]:
        """The first row is the header."""
        return [
            [column.heading for column in self.columns],
            *([format_cell(cell) for cell in row] for row in self.rows),
        ]

    def to_markdown(self) -> str:
        header, *body = ([*map(_escape_markdown, row)] for row in self.format_rows())
        lines = (f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])
        return "\n".join([f"## {_escape_markdown(self.title)}", "", *lines])

    def to_latex(self) -> str:
        return format_latex_table(self.title, self.format_rows())

    def to_records(self) -> list[dict[str, object]]:
        """Rates are fractions, with one key for each number."""
        return [dict(chain.from_iterable(map(_list_fields, self.columns, row, strict=True))) for row in self.rows]

    def to_csv(self) -> str:
        records = self.to_records()
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerow(records[0])
        for record in records:
            writer.writerow(escape_csv_formula(value) if isinstance(value, str) else value for value in record.values())
        return text.getvalue()


def format_cell(cell: Cell) -> str:
    if isinstance(cell, MeanStd):
        std = "" if cell.std is None else f" ± {cell.std * 100:.2f}"
        return "n/a" if cell.mean is None else f"{cell.mean * 100:.2f}{std}"
    if isinstance(cell, Rate):
        bounds = "" if cell.low is None or cell.high is None else f" ({cell.low * 100:.1f} to {cell.high * 100:.1f})"
        return "" if cell.mean is None else f"{cell.mean * 100:.2f}{bounds}"
    if isinstance(cell, MeanInterval):
        bounds = "" if cell.low is None or cell.high is None else f" ({cell.low * 100:+.2f} to {cell.high * 100:+.2f})"
        return "" if cell.mean is None else f"{cell.mean * 100:+.2f}{bounds}"
    return str(cell)


def write_tables(tables: list[ResultTable], description: str, directory: Path) -> str:
    """Return the Markdown."""
    markdown = "\n\n".join([_escape_markdown(description), *(table.to_markdown() for table in tables)])
    write_atomically(directory / "tables.md", markdown + "\n")
    write_atomically(directory / "tables.tex", "\n\n".join(table.to_latex() for table in tables) + "\n")
    for table in tables:
        write_atomically(directory / f"{table.name}.csv", table.to_csv())
    return markdown


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\|*_<`\[&~$])", r"\\\1", " ".join(text.split()))


def _list_fields(column: Column, cell: Cell) -> list[tuple[str, object]]:
    if isinstance(cell, str):
        return [(column.key, str(cell))]
    suffixes = ("mean", "sd") if isinstance(cell, MeanStd) else ("mean", "low", "high")
    return [(f"{column.key}_{suffix}", value) for suffix, value in zip(suffixes, cell, strict=True)]
