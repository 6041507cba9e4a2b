"""The log odds that a fit's eyes are correct: a logistic regression on Face Mesh's own activations."""

import math
from pathlib import Path

import numpy as np

from periprep.landmarks.face_mesh import MeshFit
from periprep.landmarks.linear_model import LinearModel
from periprep.types import Floats

CONFIDENCE_MODEL = LinearModel(Path(__file__).with_name("confidence.json"))  # from scripts/fit_face_models.py
SCALAR_COUNT = 8


def compute_confidence_features(fit: MeshFit) -> Floats:
    """The activations around both eyes and in the presence head, and how far the fit moved from its start."""
    face = fit.face
    displacement = face.compute_normalized_eye_error(fit.initial_eyes_xy)
    log_scale = math.log(face.inter_eye_distance_3d / fit.pixel_size / 60)
    scalars = [
        fit.presence_logit,
        fit.is_eye_region,
        math.log(displacement + 0.02),
        min(displacement, 0.5),
        abs(face.yaw),
        face.yaw**2,
        log_scale,
        log_scale**2,
    ]
    return np.concatenate([scalars, fit.eye_activations[0] + fit.eye_activations[1], fit.presence_activations])


def compute_confidence(fit: MeshFit) -> float:
    return float(CONFIDENCE_MODEL.predict(compute_confidence_features(fit))[0])
