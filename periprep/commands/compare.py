"""`compare`: tabulate several results on the same pairs, with paired intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from periprep import defaults
from periprep.errors import InputError, translate_os_errors
from periprep.evaluation.stored_results import StoredResult, find_common_subsets
from periprep.formats.output_paths import check_output_directory
from periprep.reports.comparison import COMPARISON_MARKER, write_comparison_report
from periprep.types import StrPath

MAX_RESULTS = 20


@dataclass(frozen=True)
class Comparison:
    folder: Path
    rows: list[dict[str, object]]  # those of the CSV file
    markdown: str

    def __str__(self) -> str:
        return f"{self.markdown}\n\nWrote report.html, tables.md, tables.tex and comparison.csv to {self.folder}."


@translate_os_errors()
def compare(
    *results: StrPath, names: Sequence[str] | None = None, output: StrPath = defaults.COMPARISON_DIRECTORY
) -> Comparison:
    """`results` are evaluation directories. Differences are from the first."""
    if not 2 <= len(results) <= MAX_RESULTS:
        raise InputError(f"compare requires from 2 to {MAX_RESULTS} evaluation directories, got {len(results)}.")
    stored, directory = [StoredResult(Path(result)) for result in results], Path(output)
    subsets = find_common_subsets(stored)
    if names and not len(names) == len(set(names)) == len(results):
        raise InputError(f"--names must be {len(results)} different names, got {', '.join(names)}.")
    options = [names or [], [result.default_name for result in stored], [str(result.directory) for result in stored]]
    if not (labels := next((option for option in options if len(set(option)) == len(results)), None)):
        raise InputError("A result is listed twice. Pass each directory once.")
    check_output_directory(directory, "a comparison", replaceable=(directory / COMPARISON_MARKER).is_file())
    table, markdown = write_comparison_report(dict(zip(labels, stored, strict=True)), subsets, directory)
    return Comparison(directory, table.to_records(), markdown)
