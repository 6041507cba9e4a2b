"""The files of an evaluation directory: metrics, curves, scores, plots and the page."""

from pathlib import Path
from typing import Any

from periprep.enums import ScoreFormat
from periprep.evaluation.error_examples import find_error_examples, find_listed_error_examples
from periprep.evaluation.evaluator import EvaluationResult
from periprep.evaluation.pair_list_evaluator import PairListResult
from periprep.evaluation.plan import EvaluationPlan
from periprep.evaluation.score_export import write_scores
from periprep.formats import evaluation_files as files
from periprep.formats.pair_score_file import write_pair_scores
from periprep.reports import evaluation_text
from periprep.reports.html import attach_thumbnails, can_plot, write_page


def write_evaluation(
    result: EvaluationResult | PairListResult,
    plan: EvaluationPlan | None,
    directory: Path,
    score_format: ScoreFormat | None,
    include_images: bool,
) -> dict[str, Any]:
    """Return the stored metrics."""
    metrics, score_files, examples = result.metrics, _retain_score_files(result.metrics, directory), None
    include_images &= (
        plan is not None and bool(plan.protocol.table.is_valid("crop").all()) and plan.model.embed_table is not None
    )
    if isinstance(result, PairListResult):
        write_pair_scores(directory / files.PAIR_SCORES_FILENAME, result.scores)
        examples = find_listed_error_examples(result, plan) if plan and include_images else None
    else:
        examples = find_error_examples(result) if include_images else None
        if score_format:
            write_scores(result, score_format, directory)
            score_files.update(files.SCORE_FILENAMES[score_format])
    files.write_results(
        directory / files.CURVES_FILENAME, result.curves | {"false_accepts": examples[0] if examples else []}
    )
    write_page(
        directory / files.REPORT_FILENAME,
        "evaluation.html",
        metrics=metrics,
        model_name=plan.model.display_name if plan else metrics["model"]["name"] or "scores",
        text=evaluation_text,
        pair_type_labels=evaluation_text.PAIR_TYPE_LABELS,
        plots=_render_plots(result, directory / files.PLOTS_SUBDIRECTORY) if can_plot() else None,
        examples=plan and examples and [attach_thumbnails(pairs, plan.protocol.table) for pairs in examples],
    )
    # Written last, because this file marks the directory as complete.
    return files.write_results(directory / files.METRICS_FILENAME, metrics | {"score_files": sorted(score_files)})


def _retain_score_files(metrics: dict[str, Any], directory: Path) -> set[str]:
    """Remove an earlier evaluation's score files unless they still apply."""
    previous = files.find_metrics(directory)
    filenames = set(previous.get("score_files", [])).intersection(files.ALL_SCORE_FILENAMES)
    if all(previous.get(key) == metrics.get(key) for key in ("counts", "eer")):
        return filenames
    for filename in filenames:
        (directory / filename).unlink(missing_ok=True)
    return set()


def _render_plots(result: EvaluationResult | PairListResult, directory: Path) -> dict[str, str]:
    from periprep.reports import evaluation_plots, plots

    if isinstance(result, PairListResult):
        return plots.render_figures(evaluation_plots.plot_pair_list(result), directory)
    return plots.render_figures(evaluation_plots.plot_all_pairs(result), directory)
