"""Evaluation of a model's embeddings on all pairs of a protocol."""

from dataclasses import dataclass
from typing import Any

from periprep.calibration.decision_policy import DecisionPolicy
from periprep.comparison.comparison_set import ComparisonSet
from periprep.comparison.fusion import EyeEmbeddings
from periprep.comparison.pairs import PairSet
from periprep.evaluation.acquisition_rates import add_transaction_rates
from periprep.evaluation.decision_rates import count_calibration_images, measure_decision_rates
from periprep.evaluation.groups import GroupPair, hash_groups, iter_tabulated_pairs, summarize_groups
from periprep.evaluation.open_set import measure_open_set
from periprep.evaluation.operating_point import SharedThreshold, select_threshold, summarize_all_pairs
from periprep.evaluation.plan import EvaluationPlan
from periprep.metrics.performance import PerformanceStatistics, measure_pairs
from periprep.metrics.summary import summarize_performance


@dataclass(frozen=True)
class EvaluationResult:
    plan: EvaluationPlan
    comparisons: ComparisonSet
    statistics: PerformanceStatistics
    metrics: dict[str, Any]
    curves: dict[str, Any]


def evaluate_all_pairs(plan: EvaluationPlan, eyes: EyeEmbeddings) -> EvaluationResult:
    model, protocol = plan.model, plan.protocol
    comparisons = ComparisonSet.from_table(
        protocol.table, eyes, protocol.is_probe, protocol.pair_rule, model.is_whole_image
    )
    statistics = PerformanceStatistics(comparisons)
    metrics = plan.build_header(eyes) | summarize_performance(statistics)
    metrics["protocol"]["pairs_sha256"] = protocol.hash_pair_subsets(comparisons)
    if model.is_whole_image:
        metrics["missing"]["eer_same_side"] = "the embeddings are of whole images"
    subsets = statistics.get_pair_subsets()
    curves = {f"eer{key}": rates.export_curve() for key, rates in subsets.items() if rates.curve.has_both_classes}
    result = EvaluationResult(plan, comparisons, statistics, metrics, curves)
    # Two eyes are the better measure, if the data has them.
    eye_count = 2 if "eer_fused" in curves else 1
    rates = statistics.fused if eye_count == 2 else statistics.same_side
    pair_sets = rates.pair_sets
    metrics["open_set"] = measure_open_set(
        pair_sets, model.calibration.get_table(eye_count) if model.calibration else None
    )
    metrics |= {"operating_point": None, "groups": None, "at_threshold": None, "at_threshold_one_eye": None}
    if threshold := select_threshold(rates.curve, plan.threshold):
        index = rates.curve.find_threshold_index(threshold.value)
        metrics["operating_point"] = threshold.to_document() | {"eyes": eye_count, **rates.curve.get_rates(index)}
        _add_groups(result, pair_sets, threshold)
    if model.calibration:
        policy, overlap = DecisionPolicy(model.calibration), count_calibration_images(protocol.table, model.calibration)
        for key, count in (("at_threshold", 2), ("at_threshold_one_eye", 1)):
            metrics[key] = measure_decision_rates(comparisons, policy, count) | overlap
    elif model.run:
        metrics["missing"]["at_threshold"] = "the run has no threshold; run 'periprep calibrate'"
    points = [metrics[key] for key in ("operating_point", "at_threshold", "at_threshold_one_eye")]
    for point in filter(None, [*points, *(point for key in subsets for point in metrics[f"at_fmr{key}"].values())]):
        add_transaction_rates(point, metrics["acquisition"])
    return result


def _add_groups(result: EvaluationResult, pair_sets: list[PairSet], threshold: SharedThreshold) -> None:
    if (grouping := result.plan.grouping) is None:
        return
    codes, bootstrap = grouping.encode_rows(result.plan.protocol.table), result.statistics.bootstrap
    subsets = result.comparisons.get_template_rows().items()
    result.metrics["protocol"]["groups_sha256"] = {k: hash_groups(grouping.names, codes[rows]) for k, rows in subsets}
    labels, curves = {pair: label for label, pair in iter_tabulated_pairs(grouping.names)}, {}

    def summarize_pairs(pair: GroupPair) -> dict[str, Any]:
        masks = codes == pair.first, (codes >= 0 if pair.second is None else codes == pair.second)
        selected = [subset for pair_set in pair_sets for subset in pair_set.select_between(*masks)]
        rates = measure_pairs(selected, bootstrap, [threshold.value])
        if pair in labels and rates.curve.has_both_classes:
            curves[labels[pair]] = {"replicates": rates.export_curve()["replicates"]}
        return summarize_all_pairs(rates, bootstrap, threshold.value)

    groups = summarize_groups(grouping, result.plan.images, summarize_pairs)
    for group in groups.values():
        add_transaction_rates(group, group["acquisition"])
    result.metrics["groups"], result.curves["groups"] = groups, curves
