"""Aggregation of an ablation's runs over seeds and folds."""

from typing import NamedTuple

from periprep.enums import Flip, OebsMode, Side
from periprep.evaluation.stored_results import StoredResult, compute_paired_difference
from periprep.formats.run_directory import Run
from periprep.metrics.aggregation import MeanStd, compute_mean_std
from periprep.metrics.intervals import MeanInterval


class AblationVariant(NamedTuple):
    backbone: str
    flip: Flip
    oebs: OebsMode
    side: Side | None = None

    @property
    def control(self) -> AblationVariant:
        return AblationVariant(self.backbone, Flip.NONE, OebsMode.OFF)


class AblationResults:
    """Every variant lists its runs in the same order of seeds and folds, so that they are paired."""

    def __init__(self, runs: dict[AblationVariant, list[Run]]) -> None:
        self.runs = runs
        self.results = {variant: [StoredResult(run.directory) for run in runs[variant]] for variant in runs}

    def compute_mean(self, variant: AblationVariant, key: str) -> MeanStd:
        values = [result.metrics[key] for result in self.results[variant]]
        return MeanStd() if None in values else compute_mean_std(values)

    def compute_difference(self, variant: AblationVariant, baseline: AblationVariant, key: str) -> MeanInterval:
        if variant == baseline:
            return MeanInterval()
        return compute_paired_difference(self.results[variant], self.results[baseline], key)
