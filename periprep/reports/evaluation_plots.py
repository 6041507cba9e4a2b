"""The figures of an evaluation."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from periprep.comparison.similarity import BIN_COUNT, dequantize_scores
from periprep.evaluation.evaluator import EvaluationResult
from periprep.evaluation.pair_list_evaluator import PairListResult
from periprep.reports import evaluation_text, plots
from periprep.types import Counts, Floats

_HISTOGRAM_BINS = 60


def plot_pair_list(result: PairListResult) -> dict[str, Figure]:
    curves, table = {"listed pairs": result.curves["pair_list"]}, result.scores
    figures = {"roc": plots.plot_roc(curves), "det": plots.plot_det(curves)}
    if len(scores := table.scores[~np.isnan(table.scores)]):
        edges = np.histogram_bin_edges(scores, _HISTOGRAM_BINS)
        masks = {"genuine": table.is_genuine, "impostor": ~table.is_genuine}
        counts = {label: np.histogram(table.scores[mask], edges)[0] for label, mask in masks.items()}
        figures["scores"] = plots.plot_score_histograms("Scores", counts, edges, _get_thresholds(result.metrics, 2))
    return figures


def plot_all_pairs(result: EvaluationResult) -> dict[str, Figure]:
    metrics, statistics, table = result.metrics, result.statistics, result.plan.protocol.table
    figures, labels = {}, evaluation_text.get_subset_labels(metrics)
    if curves := {
        label: result.curves[key] for suffix, label in labels.items() if (key := f"eer{suffix}") in result.curves
    }:
        figures = {"roc": plots.plot_roc(curves), "det": plots.plot_det(curves), "cmc": plots.plot_cmc(metrics["cmc"])}
    if "eer_same_side" in result.curves:
        histograms = statistics.get_histograms_by_pair_type()
        counts, edges = _coarsen_histograms(
            {label: histograms[key] for key, label in evaluation_text.PAIR_TYPE_LABELS.items()}
        )
        figures["scores"] = plots.plot_score_histograms("Scores, one eye", counts, edges, _get_thresholds(metrics, 1))
    if "eer_fused" in result.curves:
        [fused] = statistics.fused.histograms
        counts, edges = _coarsen_histograms({"genuine": fused.genuine, "impostor": fused.impostor})
        title = f"Scores, {labels['_fused']}"
        figures["scores_fused"] = plots.plot_score_histograms(title, counts, edges, _get_thresholds(metrics, 2))
    if (run := result.plan.model.run) and run.config.epochs:
        figures["training"] = plots.plot_losses(run.read_history())
    for column, label in (("yaw", "Yaw (degrees)"), ("sharpness", "Sharpness")):
        if statistics.eye_errors and "eer_same_side" in result.curves and table.is_valid(column).all():
            rates = statistics.eye_errors.compute_rates_by_quantile(table.to_numpy(column))
            figures[f"errors_by_{column}"] = plots.plot_error_rates(label, *rates)
    return figures


def _coarsen_histograms(histograms: dict[str, Counts]) -> tuple[dict[str, Counts], Floats]:
    occupied = np.flatnonzero(sum(histograms.values()))[[0, -1]].tolist()
    first_bin = min(occupied[0], BIN_COUNT - _HISTOGRAM_BINS)
    edges = np.linspace(first_bin, max(occupied[-1] + 1, first_bin + _HISTOGRAM_BINS), _HISTOGRAM_BINS + 1).astype(int)
    return {label: np.add.reduceat(counts, edges[:-1]) for label, counts in histograms.items()}, dequantize_scores(
        edges
    )


def _get_thresholds(metrics: dict[str, Any], eye_count: int) -> dict[str, float]:
    thresholds = {}
    if (point := metrics["operating_point"]) and point.get("eyes", 2) == eye_count:
        thresholds["reported threshold"] = point["threshold"]
    elif eye_count == 1:
        thresholds["same-side EER threshold"] = metrics["counts_same_side"]["at_eer"]["threshold"]
    if rates := metrics.get("at_threshold" if eye_count == 2 else "at_threshold_one_eye"):
        thresholds["verify's threshold"] = rates["threshold"]
    return thresholds
