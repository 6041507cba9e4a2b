"""The `quality` column: an estimate of the probability that a crop matches another image of its eye."""

import math
from pathlib import Path

import cv2
import numpy as np

from periprep.landmarks.face_landmarks import FaceLandmarks
from periprep.landmarks.linear_model import LinearModel
from periprep.quality.eye_windows import SUMMARY_COUNT, WINDOW_SIZE, compute_window_features
from periprep.types import Floats, Pixels, Vectors

# From scripts/fit_quality.py.
FACE_MODEL = LinearModel(Path(__file__).with_name("face_quality.json"))
SINGLE_EYE_MODEL = LinearModel(Path(__file__).with_name("single_eye_quality.json"))


def compute_quality_features(face: FaceLandmarks, eye_activations: Vectors, window_features: Vectors) -> Floats:
    dx, dy, dz = face.chin_direction.tolist()
    pitch, resolution = math.atan2(dz, math.hypot(dx, dy)), math.log(min(face.inter_eye_distance, WINDOW_SIZE))
    pose = [[yaw, abs(yaw), yaw**2, pitch, pitch**2, resolution] for yaw in (-face.yaw, face.yaw)]
    return np.concatenate([pose, _expand_summaries(window_features), eye_activations], axis=1)


def estimate_face_quality(features: Floats) -> list[float]:
    return list(map(_to_probability, FACE_MODEL.predict(features)[:, 0].tolist()))


def estimate_single_eye_quality(rgb: Pixels) -> float:
    """Without a face, only exposure, contrast, blur and noise are known."""
    window = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (WINDOW_SIZE,) * 2, interpolation=cv2.INTER_AREA)
    return _to_probability(SINGLE_EYE_MODEL.predict(_expand_summaries(compute_window_features(window[None])))[0, 0])


def _expand_summaries(window_features: Vectors) -> Vectors:
    """With the squares, both too little fine detail (blur) and too much (noise) can lower the quality."""
    summaries = window_features[:, -SUMMARY_COUNT:]
    return np.concatenate([summaries, summaries**2], axis=1)


def _to_probability(logit: float) -> float:
    return round((1 + math.tanh(logit / 2)) / 2, 4)
