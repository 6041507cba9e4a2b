"""Threshold estimation on simulated subjects."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from periprep.calibration.decision_policy import DecisionPolicy
from periprep.calibration.estimation import estimate_calibration
from periprep.calibration.operating_points import get_threshold_at_fmr
from periprep.comparison.fusion import EyeEmbeddings
from periprep.formats.crop_config import CropConfig
from periprep.formats.crop_table import CropTable
from tests.simulation import simulate_comparisons


def calibrate_simulation(comparisons, rng, frame_count=1, frame_noise=0.0, is_one_capture=False):
    rows = np.tile(np.arange(len(comparisons.image)), frame_count)
    sources = (comparisons.image[rows] * frame_count + np.arange(len(rows)) // len(comparisons.image)).astype(str)
    columns = {
        "source": sources,
        "sha256": sources,
        "capture_id": comparisons.image[rows].astype(str) if is_one_capture else sources,
        "duplicate_group": pa.nulls(len(rows), pa.string()),
        "user_id": comparisons.labels.subject[rows].astype(str),
        "class_id": comparisons.labels.class_id[rows],
        "side": np.where(comparisons.is_right[rows], "R", "L"),
    }
    vectors = comparisons.eyes.embeddings[rows]
    vectors = vectors + frame_noise * rng.standard_normal(vectors.shape, np.float32)
    eyes = EyeEmbeddings.from_vectors(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    eyes = replace(eyes, image_statistics=rng.standard_normal(eyes.image_statistics.shape, np.float32))
    return estimate_calibration(CropTable(pa.table(columns), Path(), CropConfig()), eyes, "model")


def test_threshold_bounds_the_population_fmr_without_overshooting():
    rng = np.random.default_rng(0)
    population = simulate_comparisons(400_000, 1, rng).eyes.embeddings[::2]
    impostor_scores = (population[::2] * population[1::2]).sum(axis=1)
    tables = [calibrate_simulation(simulate_comparisons(25, 6, rng), rng).one_eye for _ in range(60)]
    fmrs = np.array([(impostor_scores >= get_threshold_at_fmr(table, 0.01).threshold).mean() for table in tables])
    assert (fmrs <= 0.01).mean() >= 0.9
    assert np.median(fmrs) > 0.004


@pytest.mark.parametrize(("frame_noise", "is_one_capture"), [(0, False), (0.02, False), (0.1, True)])
def test_frames_and_duplicates_are_not_independent_evidence(frame_noise, is_one_capture):
    rng = np.random.default_rng(0)
    comparisons = simulate_comparisons(20, 2, rng)
    expected, actual = (
        calibrate_simulation(comparisons, rng),
        calibrate_simulation(comparisons, rng, 10, frame_noise, is_one_capture),
    )
    assert actual.one_eye.fmrs == expected.one_eye.fmrs
    assert actual.two_eyes.impostor_pair_count == expected.two_eyes.impostor_pair_count == 760


@pytest.mark.parametrize(("subject_count", "expected_fmrs"), [(7, None), (8, [0.1])])
def test_one_clip_per_subject_supports_only_the_highest_fmr(subject_count, expected_fmrs):
    rng = np.random.default_rng(0)
    calibration = calibrate_simulation(simulate_comparisons(subject_count, 1, rng), rng, frame_count=30)
    assert (calibration and calibration.one_eye.fmrs) == expected_fmrs


def test_threshold_is_raised_only_if_both_images_are_unfamiliar():
    rng = np.random.default_rng(0)
    policy = DecisionPolicy(calibrate_simulation(simulate_comparisons(25, 6, rng), rng))
    probes = np.array([[1, 1], [1, 1], [5, 5], [1, np.nan], [1, np.nan]])
    references = np.array([[1, 1], [5, 5], [5, 5], [1, 1], [np.nan, 1]])
    thresholds, eye_counts, is_raised = policy.compute_thresholds(probes, references)
    two_eyes, one_eye = (policy.operating_points[count].threshold for count in (2, 1))
    assert thresholds[[0, 1, 3, 4]].tolist() == [two_eyes, two_eyes, one_eye, np.inf]
    assert thresholds[2] > two_eyes + 0.1
    assert (eye_counts.tolist(), is_raised.tolist()) == ([2, 2, 2, 1, 0], [False, False, True, False, False])
