"""Regularized linear fits on standardized features, and the files that hold their coefficients."""

import json

import numpy as np
from sklearn.linear_model import LogisticRegression


def fit_coefficients(estimator, features, targets, unpenalized_count=0, sample_weight=None):
    """Return weights and a bias for the raw features. The first `unpenalized_count` are only weakly regularized."""
    mean, std = features.mean(axis=0), features.std(axis=0) + 0.01
    std[:unpenalized_count] /= 10
    estimator.fit((features - mean) / std, targets, sample_weight=sample_weight)
    weights = np.array([float(f"{weight:.3g}") for weight in estimator.coef_.ravel() / std])
    return weights, float(np.ravel(estimator.intercept_)[0] - weights @ mean)


def fit_classifier(features, labels, alpha, **options):
    return fit_coefficients(LogisticRegression(alpha=alpha, max_iter=400), features, labels, **options)


def write_model(model, weights, bias):
    document = {"weights": [[float(f"{weight:.4g}") for weight in weights]], "biases": [round(bias, 3)]}
    model.path.write_text(json.dumps(document, separators=(",", ":")) + "\n")
