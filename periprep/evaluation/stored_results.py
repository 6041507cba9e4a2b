"""Evaluation directories, and paired differences between them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from periprep.errors import InputError
from periprep.evaluation.groups import GroupPair, get_group_rates, iter_tabulated_pairs
from periprep.evaluation.pair_list_evaluator import estimate_accuracy
from periprep.formats.evaluation_files import (
    CURVES_FILENAME,
    EVALUATIONS_SUBDIRECTORY,
    METRICS_FILENAME,
    PAIR_SCORES_FILENAME,
    read_results,
)
from periprep.formats.pair_score_file import PairScoreTable, read_pair_scores
from periprep.formats.run_directory import CONFIG_FILENAME
from periprep.metrics.aggregation import compute_mean_interval
from periprep.metrics.intervals import MeanInterval
from periprep.metrics.pair_scores import Estimate, PairScores

PAIR_LIST = "pair_list"


class StoredResult:
    def __init__(self, directory: Path) -> None:
        self.directory = directory.parent if directory.name == METRICS_FILENAME else directory
        if not (self.directory / METRICS_FILENAME).is_file():
            raise InputError(f"{directory} has no {METRICS_FILENAME}. Pass an output directory of 'periprep evaluate'.")
        self.metrics, self.curves = (
            read_results(self.directory / name) for name in (METRICS_FILENAME, CURVES_FILENAME)
        )

    @property
    def default_name(self) -> str:
        directory = self.directory.resolve()
        is_in_run = (
            directory.parent.name == EVALUATIONS_SUBDIRECTORY and (directory.parent.parent / CONFIG_FILENAME).exists()
        )
        return str(self.metrics["model"]["name"] or (directory.parents[1] if is_in_run else directory).name)

    @cached_property
    def pair_scores(self) -> PairScoreTable:
        return read_pair_scores(self.directory / PAIR_SCORES_FILENAME)

    def get_rates(self, group: GroupPair | None) -> dict[str, Any]:
        rates: dict[str, Any] = self.metrics.get(PAIR_LIST, self.metrics)
        return rates if group is None else get_group_rates(self.metrics["groups"], group)

    def get_replicates(self, key: str, group: GroupPair | None) -> list[float]:
        labels = {} if group is None else {pair: name for name, pair in iter_tabulated_pairs([*self.metrics["groups"]])}
        return list((self.curves[key] if group is None else self.curves["groups"][labels[group]])["replicates"])

    def estimate_listed_rate(self, key: str, group: GroupPair | None) -> tuple[PairScores, Estimate | None]:
        table = self.pair_scores
        is_selected = np.ones(len(table.folds), bool)
        if group is not None and table.groups is not None:
            is_selected = group.select_pairs(table.groups)
        pairs = PairScores(table.scores, table.is_genuine, table.subjects)[is_selected]
        if key == "eer":
            return pairs, pairs.estimate_eer()
        return pairs, estimate_accuracy(pairs, table.is_match[is_selected], table.folds if group is None else None)


def compute_paired_difference(
    results: Sequence[StoredResult], baselines: Sequence[StoredResult], key: str, group: GroupPair | None = None
) -> MeanInterval:
    """Both sequences list repeated runs in the same order, on the same subjects. A pair list has one run of each."""
    rates = [[result.get_rates(group) for result in member] for member in (results, baselines)]
    if any(document[key] is None for member in rates for document in member):
        return MeanInterval()
    if PAIR_LIST in results[0].metrics:
        if np.array_equal(results[0].pair_scores.scores, baselines[0].pair_scores.scores, equal_nan=True):
            return MeanInterval(0, 0, 0)
        (pairs, estimate), (_, baseline) = (only.estimate_listed_rate(key, group) for [only] in (results, baselines))
        return pairs.compute_difference(estimate, baseline)
    values = np.array([[document[key] for document in member] for member in rates])
    replicates = np.array([[result.get_replicates(key, group) for result in member] for member in (results, baselines)])
    subject_count = min(_count_subjects(document, key) for document in rates[1])
    return compute_mean_interval(values[0] - values[1], replicates[0] - replicates[1], subject_count)


def _count_subjects(rates: dict[str, Any], key: str) -> int:
    counts = rates.get(key.replace("eer", "counts"), rates)
    return int(
        counts["genuine_subjects"] if "genuine_subjects" in counts else rates["protocol"]["test_people"]
    )  # 0.1.0


def find_common_subsets(results: Sequence[StoredResult]) -> list[str]:
    """Return the keys of `pairs_sha256` that all results share. Raise if their pairs differ."""
    protocols = [result.metrics.get("protocol", {}) for result in results]
    for result, protocol in zip(results, protocols, strict=True):
        if "pairs_sha256" not in protocol:
            raise InputError(f"{result.directory} does not identify its pairs. Run 'periprep evaluate' again.")
    common = [key for key in protocols[0]["pairs_sha256"] if key in results[0].curves]
    image_hashes = set()
    for result, protocol in zip(results, protocols, strict=True):
        common = [key for key in common if protocol["pairs_sha256"].get(key) == protocols[0]["pairs_sha256"][key]]
        image_hashes |= {protocol["images_sha256"]} - {None}
        if not common:
            raise InputError(
                f"{result.directory} and {results[0].directory} are results on different pairs.\n"
                f"{result.directory}: {protocol['sentence']}\n{results[0].directory}: {protocols[0]['sentence']}\n"
                "Evaluate all models on one table. If they fail on different images, use --pair-list."
            )
        if len(image_hashes) > 1:
            raise InputError(
                f"{result.directory} is a result on different pairs: its images have the same names as those of an "
                "earlier result, but other contents. Evaluate all models on the same images."
            )
    return common


def have_same_groups(results: Sequence[StoredResult], common_subsets: list[str]) -> bool:
    """Groups of all pairs are of the two-eye pairs, if those exist."""
    first = results[0].metrics
    if not first["groups"]:
        return False
    key = PAIR_LIST if PAIR_LIST in first else "eer_fused" if "eer_fused" in results[0].curves else "eer_same_side"
    hashes = {result.metrics["protocol"].get("groups_sha256", {}).get(key) for result in results}
    return key in common_subsets and len(hashes) == 1
