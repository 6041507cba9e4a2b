"""Fit MAX_MARGIN in periprep/calibration/capture_conditions.py.

Usage: python -m scripts.fit_threshold_margin RUN TABLE...

For each table from another camera, this prints the smallest margin at which the tuning subjects' FMR is at most the
stated one. The constant is at least the largest of these, over runs trained on MUCT and on LFW.
"""

import sys

import numpy as np

from periprep.calibration.decision_policy import DecisionPolicy
from periprep.comparison.comparison_set import ComparisonSet
from periprep.enums import PairRule
from periprep.evaluation.decision_rates import measure_decision_rates
from periprep.formats.crop_table import read_crop_table
from periprep.formats.run_directory import open_run
from periprep.formats.threshold_file import require_calibration
from periprep.inference.crop_embedding import embed_table
from periprep.models.runtimes import load_runtime
from scripts.tuning_subjects import select_tuning_rows


def find_min_margin(run, table):
    eyes, calibration = embed_table(table, run, load_runtime(run, "auto")), require_calibration(run)
    comparisons = ComparisonSet.from_table(table, eyes, np.ones(len(table), bool), PairRule.ALL)
    for margin in np.arange(31) / 10:
        conditions = calibration.conditions.replace_fields(max_margin=margin)
        rates = measure_decision_rates(
            comparisons, DecisionPolicy(calibration.replace_fields(conditions=conditions)), 2
        )
        if rates["fmr"] <= rates["target_fmr"]:
            return margin
    return np.inf


if __name__ == "__main__":
    for path in sys.argv[2:]:
        print(path, find_min_margin(open_run(sys.argv[1]), select_tuning_rows(read_crop_table(path))), flush=True)
