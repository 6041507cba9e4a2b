"""Simulated subjects with known error rates."""

from collections import Counter

import numpy as np

import periprep
from periprep.comparison.comparison_set import ComparisonSet
from periprep.comparison.fusion import EyeEmbeddings
from periprep.comparison.pairs import PairLabels, PairSet, TemplateSet
from periprep.comparison.similarity import Templates
from periprep.evaluation.listed_pairs import generate_folds
from periprep.evaluation.pair_list_evaluator import evaluate_pair_scores
from periprep.evaluation.stored_results import StoredResult, compute_paired_difference
from periprep.metrics.bootstrap import SubjectBootstrap
from periprep.metrics.pair_scores import PairScores
from periprep.metrics.performance import measure_pairs
from periprep.metrics.summary import summarize_rates


def simulate_comparisons(subject_count, image_count, rng, embedding_dim=24, noise=0.8):
    """Some subjects' images vary much more than others', as real subjects' do."""
    image = np.arange(subject_count * image_count * 2) // 2
    subject, is_right = image // image_count, np.arange(len(image)) % 2 == 1
    class_id = 2 * subject + is_right
    vectors = rng.standard_normal((len(image), embedding_dim), np.float32)
    vectors *= (noise * rng.lognormal(0, 0.25, subject_count))[subject, None]
    vectors += rng.standard_normal((2 * subject_count, embedding_dim), np.float32)[class_id]
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    is_probe = np.ones(len(image), bool)
    return ComparisonSet(
        EyeEmbeddings.from_vectors(vectors), PairLabels(subject, class_id, (image,)), is_right, is_probe, image, image
    )


def measure_coverage(subject_count, trials, image_count=6, noise=0.8):
    """How often the 95% interval of the same-side EER holds the EER of the whole population."""
    rng = np.random.default_rng(subject_count)
    left = simulate_comparisons(200_000, 2, rng, noise=noise).eyes.embeddings[::2]
    expected = periprep.eer((left[::2] * left[1::2]).sum(axis=1), (left[1:-1:2] * left[2::2]).sum(axis=1))
    covered_count = 0
    for _ in range(trials):
        comparisons = simulate_comparisons(subject_count, image_count, rng, noise=noise)
        bootstrap = SubjectBootstrap(comparisons.labels.subject)
        rates = measure_pairs(comparisons.build_same_side_pairs(), bootstrap)
        low, high = summarize_rates(rates, bootstrap, "")["eer_ci95"]
        covered_count += low <= expected <= high
    return covered_count / trials


def simulate_model_pair(subject_count, image_count, rng):
    """Two models of the same images. They share the subjects and half of the noise, and the second has more noise."""
    shape = (subject_count, image_count, 24)
    centers, shared = rng.standard_normal((subject_count, 1, 24)), rng.standard_normal(shape)
    difficulty = rng.lognormal(0, 0.25, (subject_count, 1, 1))
    models = (centers + noise * difficulty * (shared + rng.standard_normal(shape)) for noise in (0.6, 0.7))
    return [(vectors / np.linalg.norm(vectors, axis=2, keepdims=True)).reshape(-1, 24) for vectors in models]


def simulate_pair_list(subject_count, image_count, pair_count, rng):
    """Return image indices, alternately of a genuine and an impostor pair. Some subjects occur much more often."""
    weights = rng.lognormal(0, 0.5, subject_count)
    first = rng.choice(subject_count, pair_count, p=weights / weights.sum())
    second = (first + np.arange(pair_count) % 2 * rng.integers(1, subject_count, pair_count)) % subject_count
    images = rng.integers(image_count, size=pair_count)
    images = np.column_stack([images, (images + rng.integers(1, image_count, pair_count)) % image_count])
    return np.column_stack([first, second]) * image_count + images


def score_listed_pairs(vectors, images, image_count):
    subjects = images // image_count
    return PairScores(np.vecdot(*vectors[images.T]), subjects[:, 0] == subjects[:, 1], subjects)


def measure_difference_coverage(subject_count, pair_count, trials, image_count=5):
    """How often `compare`'s intervals hold the population's difference. Without `pair_count`, all pairs are used."""
    rng, population_size = np.random.default_rng(subject_count), 100_000
    images = simulate_pair_list(population_size, 2, 4 * population_size, rng)
    curves = [score_listed_pairs(model, images, 2).curve for model in simulate_model_pair(population_size, 2, rng)]
    values = {"eer": [curve.eer for curve in curves], "accuracy": [1 - (c.fmr + c.fnmr).min() / 2 for c in curves]}
    covered_counts = Counter()
    for _ in range(trials):
        models = simulate_model_pair(subject_count, image_count, rng)
        images = simulate_pair_list(subject_count, image_count, pair_count, rng) if pair_count else None
        baseline, result = (simulate_result(vectors, images, image_count) for vectors in models)
        for key in values if pair_count else ["eer"]:
            _, low, high = compute_paired_difference([result], [baseline], key)
            covered_counts[key] += low <= values[key][1] - values[key][0] <= high
    return {key: count / trials for key, count in covered_counts.items()}


def simulate_result(vectors, images, image_count):
    """What `evaluate` would store, without the files."""
    result = object.__new__(StoredResult)
    if images is None:
        rows = np.arange(len(vectors))
        labels = PairLabels(rows // image_count, rows // image_count, ())
        pair_set = PairSet(labels, TemplateSet(rows, Templates(vectors.astype(np.float32))))
        rates = measure_pairs([pair_set], SubjectBootstrap(labels.subject))
        result.metrics = {"eer": rates.curve.eer, "counts": {"genuine_subjects": rates.mated_subject_count}}
        result.curves = {"eer": rates.export_curve()}
    else:
        pairs = score_listed_pairs(vectors, images, image_count)
        result.metrics, _, result.pair_scores = vars(
            evaluate_pair_scores({}, pairs, generate_folds(pairs.is_genuine), None)
        ).values()
    return result
