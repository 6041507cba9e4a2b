"""Fit face_quality.json and single_eye_quality.json in periprep/quality/.

Usage: python -m scripts.fit_quality RUN

RUN is a default run that has not seen LFW; the stored values come from one trained on MUCT. The target is an eye's
match rate against the unchanged images of the same eye, for the tuning subjects of LFW and MUCT, and for degraded
copies of their images.
"""

import sys
from collections import defaultdict
from contextlib import suppress
from itertools import starmap

import cv2
import numpy as np
from sklearn.linear_model import Ridge

from periprep.acquisition import AcquisitionError
from periprep.cropping.roi import extract_eyes
from periprep.enums import FaceSelection
from periprep.formats.face_records import FaceRecord
from periprep.formats.run_directory import open_run
from periprep.imaging.image_pyramid import ImagePyramid
from periprep.imaging.lazy_image import LazyImage
from periprep.landmarks.detection_passes import detect_upright_faces
from periprep.landmarks.search import find_faces
from periprep.landmarks.selection import select_face
from periprep.models.runtimes import load_runtime
from periprep.quality.eye_windows import SUMMARY_COUNT, compute_window_features, extract_eye_windows
from periprep.quality.utility import FACE_MODEL, SINGLE_EYE_MODEL, compute_quality_features
from scripts.regression import fit_classifier, fit_coefficients, write_model
from scripts.synthetic_defects import degrade_image
from scripts.tuning_subjects import list_images
from tests.support import DATA, read_rgb

# The images, their maximum number for one subject, and their typical inter-eye distance. LFW alone is too blurred to
# show the cost of blur.
DATASETS = {"lfw": ("*/*", 12, 45), "muct": ("*/i????[ade]*", 6, 90)}
FNMR = 0.2  # sets each dataset's threshold; it is about the one-eye EER on LFW
POSE_COUNT, RIDGE_ALPHA = 6, 20_000
DEGRADED_WEIGHT, SCORE_SCALE = 0.3, 0.05


def degrade_strongly(rgb, eye_distance, rng):
    """Any combination of defocus, noise and a wrong exposure."""
    if rng.random() < 0.6:
        rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.01, 0.065) * eye_distance)
    noise = rng.standard_normal(rgb.shape[: rng.integers(2, 4)], np.float32) * rng.uniform(0, 20) * (rng.random() < 0.5)
    rgb = (rgb + np.atleast_3d(noise)).clip(0, 255).astype(np.uint8)
    return degrade_image(rgb, rng, eye_distance) if rng.random() < 0.5 else rgb


def measure_image(rgb, config, runtime):
    """Return the features and the embedding of each eye."""
    image = LazyImage(ImagePyramid(rgb))
    face, fit = select_face(find_faces(image, detect_upright_faces(image.coarse)), image.coarse, FaceSelection.CENTER)
    windows = compute_window_features(extract_eye_windows(image, face))
    crops = extract_eyes(image.coarse, face, FaceRecord("ok", occlusions=(None, None), qualities=(0, 0)), config)
    return compute_quality_features(face, fit.eye_activations, windows), runtime(np.stack([rgb for _, rgb in crops]))


def collect_samples(run, name):
    """Return arrays of subjects, images, whether each is degraded, features and embeddings."""
    paths_by_subject, rng, runtime, rows = defaultdict(list), np.random.default_rng(0), load_runtime(run, "cpu"), []
    pattern, max_count, eye_distance = DATASETS[name]
    for path in list_images(DATA / name / "photos", 0, pattern):
        paths_by_subject[path.parent.name].append(path)
    for subject, paths in paths_by_subject.items():
        for path in paths[:max_count] if len(paths) > 1 else []:
            for is_degraded, rgb in enumerate((read_rgb(path), degrade_strongly(read_rgb(path), eye_distance, rng))):
                with suppress(AcquisitionError):
                    rows.append((subject, path.name, bool(is_degraded), *measure_image(rgb, run.config.crop, runtime)))
    return [np.array(column) for column in zip(*rows, strict=True)]


def compute_targets(subjects, images, is_degraded, features, embeddings):
    """Return each eye's features, its match rate and its weight."""
    scores = np.stack([embeddings[:, side] @ embeddings[:, side].T for side in (0, 1)], axis=-1)
    is_mated = (subjects[:, None] == subjects) & (images[:, None] != images) & ~is_degraded
    threshold, counts = np.quantile(scores[is_mated & ~is_degraded[:, None]], FNMR), is_mated.sum(axis=1)
    matches = 1 / (1 + np.exp((threshold - scores) / SCORE_SCALE))  # a smooth step has less variance
    rates = (matches * is_mated[..., None]).sum(axis=1) / counts.clip(min=1)[:, None]
    weights = np.sqrt(counts.clip(max=4)) * np.where(is_degraded, DEGRADED_WEIGHT, 1)
    return features.reshape(rates.size, -1), rates.ravel(), weights.repeat(2)


def fit_models(datasets):
    features, rates, weights = map(np.concatenate, zip(*starmap(compute_targets, datasets), strict=True))
    scalar_count = POSE_COUNT + 2 * SUMMARY_COUNT
    for model, inputs in ((FACE_MODEL, features), (SINGLE_EYE_MODEL, features[:, POSE_COUNT:scalar_count])):
        slopes, bias = fit_coefficients(Ridge(RIDGE_ALPHA), inputs, rates, scalar_count, weights)
        # A second regression turns the prediction into log odds. Each eye is both a match and a non-match.
        predictions, labels = np.tile(inputs @ slopes + bias, 2)[:, None], np.repeat([True, False], len(rates))
        label_weights = np.concatenate([rates * weights, (1 - rates) * weights])
        [scale], offset = fit_classifier(predictions, labels, alpha=1, sample_weight=label_weights)
        write_model(model, slopes * scale, bias * scale + offset)


if __name__ == "__main__":
    fit_models([collect_samples(open_run(sys.argv[1]), name) for name in DATASETS])
