"""The paper's tables and figures, from the results of an ablation."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from periprep.enums import Flip, OebsMode
from periprep.evaluation.ablation_results import AblationResults, AblationVariant
from periprep.formats.evaluation_files import PLOTS_SUBDIRECTORY, REPORT_FILENAME
from periprep.formatting import format_count
from periprep.reports.html import attach_thumbnails, write_page
from periprep.reports.plots import plot_roc, render_figures
from periprep.reports.tables import Cell, Column, ResultTable, format_cell, write_tables

type ColumnSpec = tuple[str, str, Callable[[AblationVariant], Cell]]  # CSV key, heading, cell function


def write_ablation_report(results: AblationResults, directory: Path, include_images: bool) -> str:
    """Return the tables as Markdown."""
    tables, description = _build_tables(results), _describe_method(results)
    write_page(
        directory / REPORT_FILENAME,
        "ablation.html",
        description=description,
        tables=tables,
        plots=render_figures(_plot_roc_by_backbone(results), directory / PLOTS_SUBDIRECTORY),
        false_matches=_collect_false_matches(results) if include_images else {},
    )
    return write_tables(tables, description, directory)


def _describe_method(results: AblationResults) -> str:
    variant, runs = next(iter(results.runs.items()))
    config, protocol = runs[0].config, results.results[variant][0].metrics["protocol"]["sentence"]
    scope = "subjects and runs" if len(runs) > 1 else "subjects only; training variance requires several seeds"
    return (
        f"Recipe {config.recipe}, region {config.crop.roi}, at most {format_count(config.epochs, 'epoch')}, "
        f"{format_count(len(runs), 'run')} for each variant. In the first, {protocol} Rates are percentages: the mean "
        f"± the standard deviation over runs. The control has no flip and no OEBS. "
        f"Parentheses hold paired 95% intervals over {scope}."
    )


def _build_tables(results: AblationResults) -> list[ResultTable]:
    def get_mean_of(key: str) -> Callable[[AblationVariant], Cell]:
        return partial(results.compute_mean, key=key)

    def get_change_in(key: str, **baseline: Any) -> Callable[[AblationVariant], Cell]:
        return lambda v: results.compute_difference(v, v._replace(**baseline) if baseline else v.control, key)

    def build_table(name: str, title: str, variants: Iterable[AblationVariant], *specs: ColumnSpec) -> ResultTable:
        columns = [Column("backbone", "Backbone"), Column("flip", "Flip"), Column("oebs", "OEBS")]
        rows = [[*variant[:3], *(get_cell(variant) for *_, get_cell in specs)] for variant in variants]
        return ResultTable(name, title, columns + [Column(key, heading) for key, heading, _ in specs], rows)

    two_sided, eer = [variant for variant in results.runs if not variant.side], ("eer", "EER", get_mean_of("eer"))
    tables = [
        build_table(
            "flips",
            "Flips and OEBS (the paper's Tables 2 to 4)",
            two_sided,
            eer,
            ("eer_less_control", "EER minus control", get_change_in("eer")),
            ("same_side_eer", "Same-side EER", get_mean_of("eer_same_side")),
            ("same_side_less_control", "Same-side minus control", get_change_in("eer_same_side")),
        ),
        build_table(
            "oebs",
            "The effect of OEBS at the same flip",
            (variant for variant in two_sided if variant.oebs is not OebsMode.OFF),
            ("eer_change", "EER change", get_change_in("eer", oebs=OebsMode.OFF)),
            ("same_side_change", "Same-side change", get_change_in("eer_same_side", oebs=OebsMode.OFF)),
        ),
        build_table(
            "sides",
            "A separate network for each side (Table 5)",
            (variant for variant in results.runs if variant.side),
            ("side", "Side", lambda variant: str(variant.side)),
            eer,
            ("eer_less_control_same_side", "EER minus same-side control", get_change_in("eer_same_side")),
        ),
        build_table(
            "identification",
            "Two eyes, rank-1 and opposite-eye false matches (Tables 6 and 7, Figures 6 and 7)",
            two_sided,
            eer,
            ("two_eye_eer", "Two-eye EER", get_mean_of("eer_fused")),
            ("rank_1", "Rank-1", get_mean_of("rank1")),
            ("own_eye_share_of_false_accepts", "Opposite-eye fraction", get_mean_of("own_eye_share_of_false_accepts")),
        ),
    ]
    return [table for table in tables if table.rows]


def _plot_roc_by_backbone(results: AblationResults) -> dict[str, Figure]:
    by_backbone: dict[str, dict[str, Any]] = {}
    for variant, (first, *_) in results.results.items():
        curves = first.curves
        if variant.side is None and "eer" in curves:
            by_backbone.setdefault(variant.backbone, {})[f"flip {variant.flip}, OEBS {variant.oebs}"] = curves["eer"]
    return {f"roc-{name}": plot_roc(curves, name, len(curves) // len(Flip)) for name, curves in by_backbone.items()}


def _collect_false_matches(results: AblationResults) -> dict[str, list[dict[str, Any]]]:
    backbone, pairs_by_title = next(iter(results.runs)).backbone, {}
    for variant in (AblationVariant(backbone, flip, OebsMode.OFF) for flip in Flip):
        fraction = format_cell(results.compute_mean(variant, "own_eye_share_of_false_accepts"))
        title = f"flip {variant.flip}, where {fraction}% are one subject's two eyes"
        pairs = results.results[variant][0].curves["false_accepts"]
        pairs_by_title[title] = attach_thumbnails(pairs, results.runs[variant][0].read_manifest())
    return pairs_by_title
