"""Matplotlib figures of precomputed values."""

import base64
import io
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import NormalDist

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from periprep.atomic_io import open_atomically
from periprep.formats.run_directory import EpochRecord
from periprep.types import Counts, Floats

type Curves = Mapping[str, Mapping[str, Sequence[float]]]
_PERCENT_FORMATTER = FuncFormatter(lambda value, _: f"{value * 100:.6g}%")
_to_deviates = np.vectorize(NormalDist().inv_cdf)
_IN_LEGEND = "in legend"
_DET_TICKS = np.array([0.0001, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8])


def _create_figure(title: str, x_label: str, y_label: str, *, y_is_rate: bool = True) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5, 3.7))
    axes = figure.add_axes((0.15, 0.14, 0.81, 0.77), title=title, xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.25)
    if y_is_rate:
        axes.yaxis.set_major_formatter(_PERCENT_FORMATTER)
    return figure, axes


def _add_legend(figure: Figure, axes: Axes, labels: Sequence[str]) -> None:
    """The figure grows downward, so that the legend covers no curve. Labels may be a user's text."""
    labels = [label[:60] for label in labels]
    column_count = max(1, min(len(labels), 3, 66 // (max(map(len, labels)) + 7)))
    width, height = figure.get_size_inches()
    extra_height, (left, bottom, axes_width, axes_height) = (
        0.18 * math.ceil(len(labels) / column_count) + 0.1,
        axes.get_position().bounds,
    )
    figure.set_size_inches(width, total := height + extra_height)
    axes.set_position((left, (bottom * height + extra_height) / total, axes_width, axes_height * height / total))
    handles = [artist for artist in axes.get_children() if artist.get_label() == _IN_LEGEND]
    legend = figure.legend(handles, labels, loc="lower center", ncols=column_count, fontsize="small", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)


def plot_roc(curves: Curves, title: str = "ROC", curves_per_color: int = 1) -> Figure:
    figure, axes = _create_figure(title, "False match rate", "True match rate")
    for index, curve in enumerate(curves.values()):
        fmr, fnmr = np.array(curve["fmr"]), np.array(curve["fnmr"])
        color, style = divmod(index, curves_per_color)
        axes.semilogx(
            fmr[fmr > 0], 1 - fnmr[fmr > 0], ["-", "--", ":"][style + index // 10], label=_IN_LEGEND, color=f"C{color}"
        )
    axes.set_xlim(max(axes.get_xlim()[0], 1e-5), 1)
    axes.xaxis.set_major_formatter(_PERCENT_FORMATTER)
    _add_legend(figure, axes, list(curves))
    return figure


def plot_det(curves: Curves, title: str = "DET") -> Figure:
    figure, axes = _create_figure(title, "False match rate", "False non-match rate", y_is_rate=False)
    for index, curve in enumerate(curves.values()):
        deviates = (_to_deviates(np.clip(curve[rate], 1e-9, 1 - 1e-9)) for rate in ("fmr", "fnmr"))
        axes.plot(*deviates, ["-", "--"][index // 10], label=_IN_LEGEND)
    ticks, limits = _to_deviates(_DET_TICKS), tuple(_to_deviates([0.00005, 0.85]))
    labels = [_PERCENT_FORMATTER(tick, 0) for tick in _DET_TICKS]
    axes.plot(limits, limits, ":", color="gray", linewidth=0.8)
    axes.set(xticks=ticks, xticklabels=labels, yticks=ticks, yticklabels=labels, xlim=limits, ylim=limits)
    _add_legend(figure, axes, list(curves))
    return figure


def plot_cmc(rates: Sequence[float]) -> Figure:
    figure, axes = _create_figure("CMC", "Rank", "Identification rate")
    axes.step(range(1, len(rates) + 1), rates, where="post")
    y_range = max(1 - rates[0], 0.01)
    axes.set_ylim(max(1 - 1.1 * y_range, 0), 1 + y_range / 50)
    return figure


def plot_score_histograms(
    title: str, counts_by_label: Mapping[str, Counts], edges: Floats, thresholds: Mapping[str, float]
) -> Figure:
    figure, axes = _create_figure(title, "Score", "Fraction of pairs")
    labels = [label for label, counts in counts_by_label.items() if counts.any()]
    for counts in map(counts_by_label.__getitem__, labels):
        axes.stairs(counts / counts.sum(), edges, label=_IN_LEGEND, fill=True, alpha=0.45)
    for threshold, style in zip(thresholds.values(), ["--", "-"], strict=False):
        axes.axvline(threshold, color="black", linestyle=style, linewidth=1, label=_IN_LEGEND)
    _add_legend(figure, axes, [*labels, *thresholds])
    return figure


def plot_losses(history: Sequence[EpochRecord]) -> Figure:
    figure, axes = _create_figure("Training", "Epoch", "Loss", y_is_rate=False)
    epochs = [record.epoch for record in history]
    axes.plot(epochs, [record.loss for record in history], ".-", label=_IN_LEGEND)
    if losses := [record.validation_loss for record in history if record.validation_loss is not None]:
        axes.plot(epochs, losses, ".-", label=_IN_LEGEND)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _add_legend(figure, axes, ["training", *["validation"] * bool(losses)])
    return figure


def plot_error_rates(x_label: str, x_values: Sequence[float], rates: Mapping[str, Sequence[float]]) -> Figure:
    figure, axes = _create_figure("Same-side errors at the EER threshold", x_label, "Error rate")
    for values in rates.values():
        axes.plot(x_values, values, "o-", label=_IN_LEGEND)
    axes.set_ylim(bottom=0)
    _add_legend(figure, axes, list(rates))
    return figure


def plot_histogram(x_label: str, values: Floats | Counts, y_label: str = "Eyes") -> Figure:
    figure, axes = _create_figure("", x_label, y_label, y_is_rate=False)
    axes.stairs(*np.histogram(values[np.isfinite(values)].astype(np.float64), 40), fill=True)
    return figure


def render_figures(figures: dict[str, Figure], pdf_directory: Path | None = None) -> dict[str, str]:
    """Return SVG data URIs, and optionally write PDF files."""
    uris = {}
    # Font type 42 is TrueType; publishers reject Type 3 fonts.
    with (
        matplotlib.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "periprep"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's SVG text uses the browser's fonts
        for name, figure in figures.items():
            figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
            uris[name] = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
            if pdf_directory is not None:
                with open_atomically(pdf_directory / f"{name}.pdf") as file:
                    figure.savefig(file, format="pdf", metadata={"CreationDate": None})
    return uris
