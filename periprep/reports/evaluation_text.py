"""The sentences and tables of an evaluation, for the terminal and the page."""

from typing import Any, NamedTuple

from periprep.evaluation.groups import get_group_rates, iter_tabulated_pairs
from periprep.formatting import format_count, format_percent

type Metrics = dict[str, Any]
# In the order of reports. All pairs are last, because opposite-side impostors flatter a model.
SUBSET_LABELS = {"_same_side": "same side", "_fused": "two eyes", "": "all pairs"}


class ThresholdSentence(NamedTuple):
    text: str
    is_missed: bool = False


PAIR_TYPE_LABELS = {
    "genuine": "genuine",
    "own_other_eye": "same subject, opposite eye",
    "impostor_same_side": "impostor, same side",
    "impostor_other_side": "impostor, opposite side",
}


def format_metrics(metrics: Metrics) -> str:
    missing, lines = metrics["missing"], [metrics["protocol"]["sentence"], *describe_acquisition(metrics)]
    lines += [f"  {label:<15} {value}" for label, value in list_headline_rates(metrics)]
    lines.append(
        f"No intervals: {missing['intervals']}." if "intervals" in missing else "In parentheses: 95% intervals."
    )
    lines += [sentence.text for sentence in describe_thresholds(metrics)]
    if "at_threshold" in missing:
        lines.append(f"For verify and identify, {missing['at_threshold']}.")
    if rows := tabulate_groups(metrics):
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join(lines)


def format_rate(rates: Metrics, key: str) -> str:
    return format_percent(rates[key], rates.get(f"{key}_ci95"))


def get_subset_labels(metrics: Metrics) -> dict[str, str]:
    is_whole_image = metrics["eer_fused"] is not None and not metrics["counts_same_side"]["impostor_pairs"]
    return {"_fused": "whole images"} if is_whole_image else SUBSET_LABELS


def list_headline_rates(metrics: Metrics) -> list[tuple[str, str]]:
    if listed := metrics.get("pair_list"):
        spread = (
            f"standard deviation {format_percent(listed['accuracy_std'])} over {len(listed['fold_accuracies'])} folds"
        )
        rows = [("Accuracy", f"{format_rate(listed, 'accuracy')}, {spread}"), ("EER", format_rate(listed, "eer"))]
        if listed["failed_pair_count"]:
            rows.append(("EER, scored", format_rate(listed, "eer_without_failures")))
        return rows + (
            [] if listed["eer_same_side"] is None else [("EER, one eye", format_rate(listed, "eer_same_side"))]
        )
    labels = {f"eer{suffix}": f"EER, {label}" for suffix, label in get_subset_labels(metrics).items()}
    rows = [
        (label, format_rate(metrics, key) + (f": {metrics['missing'][key]}" if key in metrics["missing"] else ""))
        for key, label in (labels | {"rank1": "Rank-1", "rank5": "Rank-5"}).items()
    ]
    open_set = metrics["open_set"] or {"at_fpir": {}}
    for fpir, rates in filter(lambda item: item[1], open_set["at_fpir"].items()):
        scope = f"at FPIR {format_percent(float(fpir))}, with {open_set['gallery_size']:,} references"
        rows.append(("FNIR", f"{format_rate(rates, 'fnir')} {scope}"))
    return rows


def describe_acquisition(metrics: Metrics) -> list[str]:
    def describe_failures(rates: Metrics) -> str:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in rates["failures_by_cause"].items())
        counts = f"{rates['failed_image_count']:,} of {format_count(rates['image_count'], 'image')}"
        return f"{counts}, or {format_rate(rates, 'fta_rate')}{causes and f': {causes}'}"

    if acquisition := metrics["acquisition"]:
        lines = [f"Failures to acquire: {describe_failures(acquisition)}."]
        if (whole := acquisition.get("with_train_images")) and whole["failed_image_count"]:
            lines.append(f"With the train images: {describe_failures(whole)}.")
    else:
        cause = "scores do not show them" if metrics["model"]["kind"] == "scores" else "the crop table is missing"
        lines = [f"Failures to acquire were not checked, because {cause}."]
    if listed := metrics.get("pair_list"):
        counts = f"{listed['failed_pair_count']:,} of {listed['pair_count']:,}"
        lines.append(f"Pairs with no score, which count as non-matches: {counts}.")
    return lines


def describe_thresholds(metrics: Metrics) -> list[ThresholdSentence]:
    def format_errors(rates: Metrics) -> str:
        fmr, fnmr, far, frr = (format_percent(rates[key]) for key in ("fmr", "fnmr", "far", "frr"))
        return f"FMR {fmr} and FNMR {fnmr}" + ("" if rates["frr"] is None else f" (FAR {far} and FRR {frr})")

    sentences = []
    if point := metrics["operating_point"]:
        eyes = "" if metrics.get("eer_same_side") is None else {1: "one-eye ", 2: "two-eye "}[point["eyes"]]
        text = (
            f"The {eyes}threshold {point['threshold']:.4g}, {point['threshold_source']}, gives {format_errors(point)}."
        )
        sentences.append(ThresholdSentence(text))
    for key, label in (("at_threshold", "two eyes"), ("at_threshold_one_eye", "one eye")):
        if (rates := metrics.get(key)) and rates["fmr"] is not None:
            text = (
                f"With {label} at a stated FMR of {format_percent(rates['target_fmr'])}, verify gives "
                f"{format_errors(rates)} here; {format_percent(rates['no_decision_rate'])} of pairs get no decision."
            )
            text += " It was calibrated on some of these images." * bool(rates["calibration_pictures"])
            if rates["missed_target"]:
                counts = rates["false_matches"], int(rates["target_fmr"] * rates["impostor_pairs"])
                text += f" It MISSED its FMR: {counts[0]:,} false matches, where {counts[1]:,} are allowed."
            sentences.append(ThresholdSentence(text, rates["missed_target"]))
    if rates := (metrics.get("open_set") or {}).get("at_threshold"):
        kind, target = "extrapolated " * rates["extrapolated"], format_percent(rates["target_fpir"])
        text = (
            f"identify's {kind}threshold for FPIR {target} gives FPIR {format_rate(rates, 'fpir')} and FNIR "
            f"{format_percent(rates['fnir'])} here, before it is raised."
        )
        is_missed = rates["fpir"] > rates["target_fpir"]
        sentences.append(ThresholdSentence(text + " It MISSED its FPIR." * is_missed, is_missed))
    if (rates := metrics["at_threshold"]) and rates["raised_threshold_rate"] > 0.5:
        text = "Most images are unlike the calibration images, which raises the threshold; run 'periprep calibrate'."
        sentences.append(ThresholdSentence(text))
    return sentences


def tabulate_groups(metrics: Metrics) -> list[list[str]]:
    """The first row is the header. Return no rows without groups."""
    if not (groups := metrics["groups"]):
        return []
    keys = {"accuracy": "Accuracy"} if "pair_list" in metrics else {}
    keys |= {"eer": "EER", "fmr": "FMR", "fnmr": "FNMR"}
    rows = [[f"By {metrics['protocol']['by']}", "FTA", "Genuine", "Impostor", *keys.values()]]
    for label, pair in iter_tabulated_pairs(list(groups)):
        rates, acquisition = get_group_rates(groups, pair), list(groups.values())[pair.first]["acquisition"]
        fta = format_rate(acquisition, "fta_rate") if acquisition and pair.second in (None, pair.first) else ""
        counts = [f"{rates[key]:,}" for key in ("genuine_pairs", "impostor_pairs")]
        rows.append([label, fta, *counts, *(format_rate(rates, key) for key in keys)])
    return rows
