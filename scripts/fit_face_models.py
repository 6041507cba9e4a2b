"""Fit periprep/landmarks/confidence.json, and glasses.json and cover.json in periprep/quality/.

Usage: python -m scripts.fit_face_models MUCT_MANIFEST

It reads the tuning subjects of LFW, MFR2, MUCT and London, and takes about 15 minutes.
"""

import sys
from itertools import chain

import numpy as np

from periprep.landmarks.confidence import CONFIDENCE_MODEL, SCALAR_COUNT, compute_confidence_features
from periprep.quality.eye_windows import compute_window_features, extract_eye_windows
from periprep.quality.occlusion import COVER_MODEL, GLASSES_MODEL, compute_occlusion_features
from scripts.face_samples import iter_samples, iter_upside_down_samples
from scripts.reference_faces import load_reference_faces
from scripts.regression import fit_classifier, write_model

IMAGE_COUNT, UPSIDE_DOWN_COUNT = 24_000, 7000
MAX_CORRECT_ERROR, MIN_WRONG_ERROR = 0.13, 0.2  # fits in between are left out
YAW_INDEX, MIN_TURNED_YAW, TURNED_WEIGHT = 4, 0.5, 6  # three-quarter views are rare beside the profiles
MAX_CLEAR_OPACITY, MIN_COVERED_OPACITY = 0.3, 0.55
OCCLUSION_THRESHOLD = -0.5  # in cross-validation, each model then rejects about 0.2% of LFW's clear eyes


def measure_sample(sample):
    fit = sample.fit
    window_features = compute_window_features(extract_eye_windows(sample.image, fit.face))
    return (
        compute_confidence_features(fit).astype(np.float32),
        compute_occlusion_features(fit.eye_activations, window_features),
        sample.error,
        sample.opacities,
        sample.has_dark_glasses,
        sample.image.coarse.contains_points(fit.face.eyes_xy),
    )


def fit_models(fit_features, eye_features, errors, opacities, has_glasses, is_in_frame):
    is_correct = errors < MAX_CORRECT_ERROR
    rows = is_correct | (errors > MIN_WRONG_ERROR)
    row_weights = np.where(is_correct & (fit_features[:, YAW_INDEX] > MIN_TURNED_YAW), TURNED_WEIGHT, 1)[rows]
    weights, bias = fit_classifier(
        fit_features[rows], is_correct[rows], 200, unpenalized_count=SCALAR_COUNT, sample_weight=row_weights
    )
    write_model(CONFIDENCE_MODEL, weights, bias)
    # The occlusion models see what the search might accept.
    is_plausible = (is_correct | (fit_features @ weights + bias > -1)) & (errors < 2 * MIN_WRONG_ERROR)
    is_clear, is_covered = opacities < MAX_CLEAR_OPACITY, opacities > MIN_COVERED_OPACITY
    rows = is_plausible & is_in_frame.all(axis=1) & np.where(has_glasses, is_covered.all(axis=1), is_clear.any(axis=1))
    weights, bias = fit_classifier(eye_features[rows].sum(axis=1), has_glasses[rows], 100)
    write_model(GLASSES_MODEL, weights, bias - OCCLUSION_THRESHOLD)
    eyes = (is_plausible & ~has_glasses)[:, None] & is_in_frame & (is_clear | is_covered)
    weights, bias = fit_classifier(eye_features[eyes], is_covered[eyes], 100)
    write_model(COVER_MODEL, weights, bias - OCCLUSION_THRESHOLD)


if __name__ == "__main__":
    faces = load_reference_faces(sys.argv[1])
    samples = chain(iter_samples(faces, IMAGE_COUNT), iter_upside_down_samples(faces, UPSIDE_DOWN_COUNT))
    fit_models(*map(np.array, zip(*map(measure_sample, samples), strict=True)))
