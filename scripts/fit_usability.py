"""Fit periprep/quality/usability.json.

Usage: python -m scripts.fit_usability PHOTO_DIRECTORY TABLE...

Each table holds `wide` crops of one dataset; the stored values come from LFW, MUCT's open-set manifest, London and the
demo. PHOTO_DIRECTORY holds the first table's images, which serve as textures. Only tuning subjects are used.
"""

import json
import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression

from periprep.enums import Flip
from periprep.formats.crop_files import CropReader
from periprep.formats.crop_table import read_crop_table
from periprep.quality.usability import (
    CHEEK_OFFSET_XY,
    COEFFICIENTS_PATH,
    EYE_DEFECTS,
    compute_logits,
    merge_occlusion_logits,
)
from periprep.quality.window_features import append_deviations, compute_window_features, extract_window
from scripts import synthetic_defects as defects
from scripts.tuning_subjects import select_tuning_rows

SAMPLE_COUNT, MAX_CROPS_PER_TABLE = 50_000, 3000
# For occlusion, blur and pixelation: the fraction of varied, defect-free samples that may exceed the threshold.
FALSE_ALARM_RATES, STRICT_FALSE_ALARM_RATES = (0.035, 0.003, 0.001), (0.055, 0.03, 0.002)
MASK_FALSE_ALARM_RATE = 0.02


def load_grayscale_crops(path):
    table = select_tuning_rows(read_crop_table(path))
    table = table.take(np.random.default_rng(0).permutation(len(table))[:MAX_CROPS_PER_TABLE])
    reader = CropReader(table, Flip.NONE, defects.SIZE)
    return [cv2.cvtColor(reader[index], cv2.COLOR_RGB2GRAY) for index in range(len(table))]


def load_scenes(directory, table_path):
    sources = select_tuning_rows(read_crop_table(table_path)).list_unique("source")
    return [cv2.imread(Path(directory, source), cv2.IMREAD_GRAYSCALE) for source in sources[::5]]


def sample_eye_window(scenes, crop, rng):
    draw_functions = [
        lambda crop, _: crop,
        lambda crop, rng: defects.draw_sunglasses(crop, scenes, rng),
        lambda crop, rng: defects.draw_occluder(crop, scenes, rng),
        lambda crop, rng: defects.blur_crop(crop, rng, rng.uniform(0.04, 0.1)),
        defects.pixelate_crop,
    ]
    label = rng.choice(1 + len(EYE_DEFECTS), p=(0.45, 0.2, 0.23, 0.07, 0.05))
    crop = defects.vary_subject(crop, rng)
    if rng.random() < 0.2:
        crop = defects.draw_mask(crop, rng, 0.13, 0.3)
    return extract_window(defects.degrade_image(draw_functions[label](crop, rng), rng), (0, 0)), label


def sample_cheek_window(crop, rng):
    crop, is_masked = defects.vary_subject(crop, rng), rng.random() < 0.4
    crop = defects.draw_mask(crop, rng, 0.15, 0.42) if is_masked else crop
    return extract_window(defects.degrade_image(crop, rng), CHEEK_OFFSET_XY), int(is_masked)


def fit_classifier(datasets, sample_window, sample_count, **false_alarm_rates):
    rng, weights = np.random.default_rng(0), np.sqrt([len(crops) for crops in datasets])
    samples = [
        sample_window(datasets[index][rng.integers(len(datasets[index]))].astype(np.float32), rng)
        for index in rng.choice(len(datasets), sample_count, p=weights / weights.sum())
    ]
    features = np.array([compute_window_features(window) for window, _ in samples])
    labels = np.array([label for _, label in samples])
    features = append_deviations(features, centers := np.median(features[labels == 0], axis=0).round(3))
    mean, std = features.mean(axis=0), features.std(axis=0) + 1e-3
    model = LogisticRegression(alpha=20, max_iter=1000).fit((features - mean) / std, labels)
    parameters = np.column_stack([model.coef_ / std, model.intercept_ - model.coef_ @ (mean / std)])
    parameters = (parameters[1:] - parameters[0] if len(parameters) > 1 else parameters).round(3)
    logits = features[labels == 0] @ parameters[:, :-1].T + parameters[:, -1]
    logits = merge_occlusion_logits(logits) if len(parameters) > 1 else logits
    thresholds = {
        key: [round(float(np.quantile(column, 1 - rate)), 2) for column, rate in zip(logits.T, rates, strict=True)]
        for key, rates in false_alarm_rates.items()
    }
    weights, biases = parameters[:, :-1].tolist(), parameters[:, -1].tolist()
    return {"centers": centers.tolist(), "weights": weights, "biases": biases, **thresholds}


def exclude_sunglasses(crops, classifier):
    """Some LFW subjects wear sunglasses, and would be mislabeled as defect-free."""
    return [crop for crop in crops if compute_logits(classifier, extract_window(crop, (0, 0)))[0] < 0]


if __name__ == "__main__":
    datasets = [load_grayscale_crops(path) for path in sys.argv[2:]]
    sample_window = partial(sample_eye_window, load_scenes(*sys.argv[1:3]))
    rates = {"thresholds": FALSE_ALARM_RATES, "strict_thresholds": STRICT_FALSE_ALARM_RATES}
    pilot = fit_classifier(datasets, sample_window, SAMPLE_COUNT // 5)
    datasets = [exclude_sunglasses(crops, pilot) for crops in datasets]
    coefficients = {
        "eye": fit_classifier(datasets, sample_window, SAMPLE_COUNT, **rates),
        "cheek": fit_classifier(datasets, sample_cheek_window, SAMPLE_COUNT // 3, thresholds=[MASK_FALSE_ALARM_RATE]),
    }
    COEFFICIENTS_PATH.write_text(json.dumps(coefficients).replace("], ", "],\n") + "\n")
