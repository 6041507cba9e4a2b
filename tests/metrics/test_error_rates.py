"""The rates, against brute force and scikit-learn, and the intervals, against a known truth."""

import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import stdtrit
from sklearn.metrics import roc_auc_score, roc_curve

import periprep
from periprep.comparison import pairs
from periprep.comparison.comparison_set import ComparisonSet
from periprep.comparison.fusion import EyeEmbeddings
from periprep.metrics import performance
from periprep.metrics.aggregation import compute_mean_interval
from periprep.metrics.bootstrap import SubjectBootstrap
from periprep.metrics.error_rates import DETCurve
from periprep.metrics.intervals import compute_t_critical
from periprep.metrics.performance import PerformanceStatistics
from periprep.metrics.summary import summarize_performance
from tests.simulation import measure_coverage, simulate_comparisons

TIED_SCORES = st.lists(st.integers(0, 8), min_size=1, max_size=30)


def compute_reference_eer(genuine, impostor):
    rates = [
        (
            Fraction(int(np.sum(np.array(impostor) >= threshold)), len(impostor)),
            Fraction(int(np.sum(np.array(genuine) < threshold)), len(genuine)),
        )
        for threshold in [*sorted({*genuine, *impostor}), np.inf]
    ]
    return float(sum(min(rates, key=lambda both: abs(both[0] - both[1]))) / 2)


@pytest.mark.parametrize(
    ("genuine", "impostor", "eer"),
    [
        ([0.9, 0.8], [0.1, 0.2], 0),
        ([0.1], [0.9], 1),
        ([0.5] * 3, [0.5] * 4, 0.5),
        ([0.3, 0.6, 0.9], [0.1, 0.4], 5 / 12),
    ],
)
def test_eer_matches_known_values(genuine, impostor, eer):
    assert periprep.eer(genuine, impostor) == pytest.approx(eer)


@pytest.mark.parametrize(("genuine", "impostor"), [([], [1]), ([1], []), ([0, np.nan, 2], [1]), ([1], [0, -np.inf])])
def test_eer_rejects_empty_and_non_finite_scores(genuine, impostor):
    with pytest.raises(periprep.InputError):
        periprep.eer(genuine, impostor)


@given(TIED_SCORES, TIED_SCORES)
def test_curve_matches_brute_force_and_scikit_learn(genuine, impostor):
    curve = DETCurve.from_sorted_scores(np.unique(genuine + impostor), np.sort(genuine), np.sort(impostor))
    labels = [1] * len(genuine) + [0] * len(impostor)
    fmr, tmr, _ = roc_curve(labels, genuine + impostor, drop_intermediate=False)
    assert periprep.eer(genuine, impostor) == curve.eer == pytest.approx(compute_reference_eer(genuine, impostor))
    assert curve.auc == pytest.approx(roc_auc_score(labels, genuine + impostor))
    assert (curve.fmr[::-1], 1 - curve.fnmr[::-1]) == (pytest.approx(fmr), pytest.approx(tmr))
    assert 1 - curve.fnmr[curve.find_fmr_index(0.25)] == pytest.approx(tmr[fmr <= 0.25].max())


@pytest.mark.parametrize("with_references", [False, True])
@pytest.mark.parametrize("block_size", [7, 1024])
def test_blockwise_rates_match_brute_force(with_references, block_size, monkeypatch):
    monkeypatch.setattr(pairs, "_BLOCK_SIZE", block_size)
    rng = np.random.default_rng(block_size)
    image = np.arange(120) // 2
    subject, right = rng.integers(9, size=60)[image], np.arange(120) % 2 == 1
    class_id, capture, duplicate_group = (
        2 * subject + right,
        subject * 9 + rng.integers(5, size=60)[image],
        rng.integers(-20, 3, 60).clip(-1)[image],
    )
    # Quarters multiply exactly and tie often.
    vectors = (np.sign(rng.normal(size=(18, 16))[class_id] + 1.3 * rng.normal(size=(120, 16))) / 4).astype(np.float32)
    probe, weights = (capture % 2 == 0) | (not with_references), rng.choice([1, 3], 120).astype(np.float32)
    labels = pairs.PairLabels(subject, class_id, (capture, duplicate_group))
    metrics = summarize_performance(
        PerformanceStatistics(
            ComparisonSet(
                replace(EyeEmbeddings.from_vectors(vectors), weights=weights), labels, right, probe, image, capture
            )
        )
    )

    scores = vectors @ vectors.T
    compared_pairs = [
        *(
            itertools.product(np.flatnonzero(probe), np.flatnonzero(~probe))
            if with_references
            else itertools.combinations(range(120), 2)
        )
    ]
    genuine = [
        (a, b)
        for a, b in compared_pairs
        if class_id[a] == class_id[b] and capture[a] != capture[b] and not duplicate_group[a] == duplicate_group[b] >= 0
    ]
    impostor = [(a, b) for a, b in compared_pairs if class_id[a] != class_id[b]]

    def compute_fused_score(a, b):
        return round(
            np.average(
                [scores[a, b], scores[a + 1, b + 1]], weights=weights[a : a + 2].astype(float) * weights[b : b + 2]
            ),
            6,
        )

    for key_suffix, is_included, score in (
        ("", lambda a, b: True, lambda a, b: scores[a, b]),
        ("_same_side", lambda a, b: right[a] == right[b], lambda a, b: scores[a, b]),
        ("_fused", lambda a, b: not (right[a] or right[b]), compute_fused_score),
    ):
        mated, non_mated = ([score(*pair) for pair in item if is_included(*pair)] for item in (genuine, impostor))
        counts = metrics[f"counts{key_suffix}"]
        assert (counts["genuine_pairs"], counts["impostor_pairs"]) == (len(mated), len(non_mated))
        assert metrics[f"eer{key_suffix}"] == pytest.approx(
            compute_reference_eer(mated, non_mated), abs=1e-3 if key_suffix == "_fused" else 1e-12
        )
    ranks = []
    for row in np.flatnonzero(probe):
        if mated := [scores[pair] for pair in genuine if row in pair]:
            ranks.append(
                1 + len({class_id[sum(pair) - row] for pair in impostor if row in pair and scores[pair] >= max(mated)})
            )
    assert metrics["cmc"] == pytest.approx([np.less_equal(ranks, rank).mean() for rank in range(1, 51)])
    other_eye = [scores[a, b] for a, b in impostor if subject[a] == subject[b]]
    assert metrics["scores"]["own_other_eye"] == {"mean": pytest.approx(np.mean(other_eye)), "pairs": len(other_eye)}


def test_bootstrap_weights_impostor_pairs_by_product_of_counts():
    comparisons = simulate_comparisons(20, 6, np.random.default_rng(0))
    replicates, labels = PerformanceStatistics(comparisons).same_side.accumulator.resample_eer(), comparisons.labels
    first, second = np.nonzero(np.triu(comparisons.is_right[:, None] == comparisons.is_right, 1))
    scores, bootstrap = (
        (comparisons.eyes.embeddings @ comparisons.eyes.embeddings.T)[first, second],
        SubjectBootstrap(labels.subject),
    )
    genuine = labels.class_id[first] == labels.class_id[second]
    for replicate, counts in zip(replicates[:10], bootstrap.weights.astype(int)[:, bootstrap.clusters], strict=False):
        weights = counts[first] * np.where(genuine, 1, counts[second])
        expected = periprep.eer(*(scores[mask].repeat(weights[mask]) for mask in (genuine, ~genuine)))
        assert replicate == pytest.approx(expected, abs=0.003)


def test_interval_covers_population_eer():
    assert 0.9 <= measure_coverage(subject_count=30, trials=100) < 1


def test_intervals_require_five_subjects_with_genuine_pairs():
    comparisons = simulate_comparisons(100, 2, np.random.default_rng(0))
    subjects = comparisons.labels.subject
    sessions = np.where(subjects < 2, comparisons.image, 0)
    comparisons = replace(comparisons, labels=replace(comparisons.labels, exclusion_groups=(sessions,)))
    metrics = summarize_performance(PerformanceStatistics(comparisons))
    assert metrics["counts"]["genuine_subjects"] == 2
    assert [metrics[key] for key in ("eer_ci95", "eer_fused_ci95", "rank1_ci95")] == [None] * 3
    assert "subjects with genuine pairs" in metrics["missing"]["intervals"]


def test_insufficient_pairs_yield_null_with_reason():
    metrics = summarize_performance(PerformanceStatistics(simulate_comparisons(3, 1, np.random.default_rng(0))))
    assert [metrics[key] for key in ("eer", "eer_ci95", "eer_fused", "rank1")] == [None] * 4
    assert "no genuine pair" in metrics["missing"]["eer"]
    metrics = summarize_performance(PerformanceStatistics(simulate_comparisons(12, 5, np.random.default_rng(0))))
    assert metrics["at_fmr"]["0.01"]["fmr"] <= 0.01
    assert metrics["at_fmr"]["0.001"] is None
    assert "30,000 impostor pairs" in metrics["missing"]["at_fmr.0.001"]


def test_paired_interval_includes_seed_variance():
    replicates = np.zeros((3, 10))
    assert compute_mean_interval(np.array([1.0, 2, 3]), replicates, 40) == pytest.approx((2, -0.484, 4.484), abs=0.001)


def test_sampled_thresholds_give_exact_rates(monkeypatch):
    comparisons = simulate_comparisons(60, 6, np.random.default_rng(0))
    expected = summarize_performance(PerformanceStatistics(comparisons))
    monkeypatch.setattr(performance, "_SAMPLED_PAIR_COUNT", 30_000)
    monkeypatch.setattr(pairs, "_BLOCK_SIZE", 100)
    metrics = summarize_performance(PerformanceStatistics(comparisons))
    for key in ("counts", "counts_same_side", "counts_fused", "cmc"):
        assert metrics[key] == expected[key]
    assert [metrics["auc"], metrics["d_prime"]] == pytest.approx([expected["auc"], expected["d_prime"]], abs=1e-5)
    assert metrics["eer_same_side_ci95"] == pytest.approx(expected["eer_same_side_ci95"], abs=0.001)


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 3, 4, 10, 250])
def test_t_critical_matches_scipy(degrees_of_freedom):
    assert compute_t_critical(degrees_of_freedom) == pytest.approx(stdtrit(degrees_of_freedom, 0.975), rel=1e-6)
