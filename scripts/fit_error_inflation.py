"""Fit ERROR_INFLATION in periprep/calibration/impostor_tail.py.

Usage: python -m scripts.fit_error_inflation RUN TABLE

For each factor, this prints how often a bound from 25 of the table's tuning subjects holds on all of them. The
constant is the lowest factor that reaches 90% for a run trained on LFW and MUCT's open-set manifest.
"""

import sys

import numpy as np

from periprep.calibration.impostor_tail import ImpostorDistribution
from periprep.formats.crop_table import read_crop_table
from periprep.formats.run_directory import open_run
from periprep.inference.crop_embedding import embed_table
from periprep.models.runtimes import load_runtime
from scripts.tuning_subjects import select_tuning_rows

FACTORS, FMR, SAMPLE_SIZE, TRIAL_COUNT = (1, 1.5, 2, 2.5), 0.001, 25, 100


def compute_impostor_scores(run, table):
    """Return the same-side scores, and the two subjects of each."""
    eyes, subjects = embed_table(table, run, load_runtime(run, "auto")), table.factorize("user_id")
    is_compared = (table.is_right[:, None] == table.is_right) & eyes.is_usable[:, None] & eyes.is_usable
    first, second = np.nonzero(is_compared & (subjects[:, None] < subjects))
    return (eyes.embeddings @ eyes.embeddings.T)[first, second], np.stack([subjects[first], subjects[second]])


if __name__ == "__main__":
    scores, subjects = compute_impostor_scores(open_run(sys.argv[1]), select_tuning_rows(read_crop_table(sys.argv[2])))
    rng, subject_count, bounds = np.random.default_rng(0), subjects.max() + 1, []
    for _ in range(TRIAL_COUNT):
        is_sampled = (rng.permutation(subject_count) < SAMPLE_SIZE)[subjects].all(axis=0)
        impostors = ImpostorDistribution(subject_count)
        impostors.add_scores(scores[is_sampled], tuple(subjects[:, is_sampled]))
        bounds.append([impostors.estimate_upper_bounds([FMR], factor)[0] for factor in FACTORS])
    print(dict(zip(FACTORS, (np.array(bounds) >= np.quantile(scores, 1 - FMR)).mean(axis=0).tolist(), strict=True)))
