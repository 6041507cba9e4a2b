"""Detection of covered eyes: logistic regressions on Face Mesh's activations and on the eye's window."""

from pathlib import Path

import numpy as np

from periprep.landmarks.linear_model import LinearModel
from periprep.types import Vectors

# From scripts/fit_face_models.py. The thresholds are part of the biases.
GLASSES_MODEL = LinearModel(Path(__file__).with_name("glasses.json"))
COVER_MODEL = LinearModel(Path(__file__).with_name("cover.json"))
_SECOND_EYE_THRESHOLD = -2.5  # what covers one eye often reaches the other


def compute_occlusion_features(eye_activations: Vectors, window_features: Vectors) -> Vectors:
    return np.concatenate([eye_activations, window_features], axis=-1)


def detect_occlusions(features: Vectors) -> list[str | None]:
    """`features` has one row for each eye. Glasses cover both, so they are judged on the sum."""
    if GLASSES_MODEL.predict(features[0] + features[1])[0] > 0:
        return ["unusable because of sunglasses"] * 2
    logits = COVER_MODEL.predict(features)[:, 0]
    is_covered = logits > (_SECOND_EYE_THRESHOLD if logits.max() > 0 else 0)
    return [
        "unusable because of occlusion by a hand, hair or an object" if value else None for value in is_covered.tolist()
    ]
