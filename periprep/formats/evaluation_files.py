"""The files of an evaluation directory. The keys of `metrics.json` are public, and built in `metrics.summary`."""

from pathlib import Path
from typing import Any

from periprep.enums import ScoreFormat
from periprep.errors import InputError
from periprep.formats.documents import read_json, write_json
from periprep.formats.migrations import EVALUATION_RESULTS

METRICS_FILENAME, CURVES_FILENAME, REPORT_FILENAME = "metrics.json", "curves.json", "report.html"
PAIR_SCORES_FILENAME = "pair_scores.parquet"
PLOTS_SUBDIRECTORY, EVALUATIONS_SUBDIRECTORY = "plots", "evaluations"
SCORE_FILENAMES = {ScoreFormat.BOB: ["scores.csv"], ScoreFormat.PYEER: ["genuine.txt", "impostor.txt"]}
ALL_SCORE_FILENAMES = [filename for filenames in SCORE_FILENAMES.values() for filename in filenames]
RESULT_FILENAMES = [METRICS_FILENAME, CURVES_FILENAME, PAIR_SCORES_FILENAME, *ALL_SCORE_FILENAMES, REPORT_FILENAME]


def write_results(path: Path, document: dict[str, Any]) -> dict[str, Any]:
    """Write metrics or curves, and return the stored document."""
    document = EVALUATION_RESULTS.add_version(document)
    write_json(path, document)
    return document


def read_results(path: Path) -> dict[str, Any]:
    try:
        return EVALUATION_RESULTS.migrate(read_json(path), path)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read {path}: {error}. Run 'periprep evaluate' again.") from None


def has_images(directory: Path) -> bool:
    """Whether the report shows crops. Plots are SVG."""
    return b"data:image/jpeg" in (directory / REPORT_FILENAME).read_bytes()


def find_metrics(directory: Path) -> dict[str, Any]:
    """Return an empty document if `directory` has no readable metrics."""
    try:
        return read_results(directory / METRICS_FILENAME)
    except InputError:
        return {}
