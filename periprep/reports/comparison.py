"""One table and overlaid curves for several results on the same pairs."""

from pathlib import Path

from periprep.atomic_io import write_atomically
from periprep.evaluation.groups import GroupPair, iter_tabulated_pairs
from periprep.evaluation.stored_results import PAIR_LIST, StoredResult, compute_paired_difference, have_same_groups
from periprep.formats.evaluation_files import PLOTS_SUBDIRECTORY, REPORT_FILENAME
from periprep.metrics.intervals import MeanInterval
from periprep.reports.html import write_page
from periprep.reports.plots import plot_det, plot_roc, render_figures
from periprep.reports.tables import Cell, Column, Rate, ResultTable, write_tables

COMPARISON_MARKER = ".periprep-comparison"
_HEADINGS = {"accuracy": "Accuracy", "eer": "EER", "eer_same_side": "Same-side EER", "eer_fused": "Two-eye EER"}


def write_comparison_report(
    results: dict[str, StoredResult], subsets: list[str], directory: Path
) -> tuple[ResultTable, str]:
    """Return the table, and its Markdown with the description."""
    table, description = _build_table(results, subsets), _describe_comparison(results)
    key = next(key for key in (PAIR_LIST, "eer_fused", "eer_same_side") if key in subsets)
    curves = {name: result.curves[key] for name, result in results.items()}
    suffix = {PAIR_LIST: "listed pairs", "eer_fused": "two eyes", "eer_same_side": "same side"}[key]
    figures = {"det": plot_det(curves, f"DET, {suffix}"), "roc": plot_roc(curves, f"ROC, {suffix}")}
    write_atomically(directory / COMPARISON_MARKER, "")
    plots = render_figures(figures, directory / PLOTS_SUBDIRECTORY)
    models = {name: result.metrics for name, result in results.items()}
    write_page(
        directory / REPORT_FILENAME, "comparison.html", description=description, table=table, plots=plots, models=models
    )
    return table, write_tables([table], description, directory)


def _describe_comparison(results: dict[str, StoredResult]) -> str:
    name, first = next(iter(results.items()))
    failures = " A pair with no score is a non-match." if PAIR_LIST in first.metrics else ""
    return (
        f"Test set: {first.metrics['protocol']['test_set']}. Rates are percentages, and differences are from {name}. "
        f"Parentheses hold 95% intervals over subjects, which are paired for differences, and do not cover the "
        f"variance between training seeds.{failures} FTA is the rate of images that failed to be acquired."
    )


def _build_table(results: dict[str, StoredResult], subsets: list[str]) -> ResultTable:
    baseline, groups = next(iter(results.values())), dict[str, GroupPair | None](all=None)
    keys = ["accuracy", "eer"] if PAIR_LIST in subsets else [k for k in ("eer_same_side", "eer_fused") if k in subsets]
    columns = [Column("model", "Model"), Column("fta_rate", "FTA")]
    for key in keys:
        columns += [Column(key, _HEADINGS[key]), Column(f"{key}_difference", "Difference")]
    if has_groups := have_same_groups(list(results.values()), subsets):
        groups |= iter_tabulated_pairs(list(baseline.metrics["groups"]))
    rows: list[list[Cell]] = []
    for label, group in groups.items():
        if group and not (baseline.get_rates(group)["genuine_pairs"] or baseline.get_rates(group)["impostor_pairs"]):
            continue
        for name, result in results.items():
            cells = [cell for key in keys for cell in _build_cells(result, baseline, key, group, key == keys[-1])]
            rows.append([*[label] * has_groups, name, _get_fta_cell(result, group), *cells])
    column = baseline.metrics["protocol"].get("by")
    title = (
        f"Models on {baseline.metrics['protocol']['test_set']}{f', by {column}' * has_groups} (%, with 95% intervals)"
    )
    return ResultTable("comparison", title, [*[Column("pairs", "Pairs")] * has_groups, *columns], rows)


def _build_cells(
    result: StoredResult, baseline: StoredResult, key: str, group: GroupPair | None, is_last_key: bool
) -> list[Cell]:
    """A group of all pairs has one EER, which is of the last key's pairs."""
    if group and PAIR_LIST not in result.metrics:
        if not is_last_key:
            return [Rate(), MeanInterval()]
        key = "eer"
    rates = result.get_rates(group)
    difference = MeanInterval() if result is baseline else compute_paired_difference([result], [baseline], key, group)
    return [Rate(rates[key], *rates[f"{key}_ci95"] or ()), difference]


def _get_fta_cell(result: StoredResult, group: GroupPair | None) -> Rate:
    if group and group.second not in (None, group.first):
        return Rate()
    scope = list(result.metrics["groups"].values())[group.first] if group else result.metrics
    return Rate(scope["acquisition"] and scope["acquisition"]["fta_rate"])
