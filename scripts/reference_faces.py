"""The tuning images with model-labelled eye positions, which come from Face Mesh on the unchanged image."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from periprep.formats.crop_table import read_crop_table
from periprep.imaging.image_pyramid import ImagePyramid
from periprep.imaging.lazy_image import LazyImage
from periprep.landmarks.detection_passes import detect_upright_faces
from periprep.landmarks.face_mesh import fit_eye_region, fit_whole_face, refit_eye_region
from scripts.tuning_subjects import list_images, select_tuning_rows
from tests.support import DATA, read_rgb

MAX_DISAGREEMENT = 0.08
MASKED_PROFILES = ["CharlieBaker_0006"]
# Where an aligned image has its eyes, as fractions of its size.
DEFAULT_EYES_XY = np.array([[0.38, 0.42], [0.62, 0.42]])
# Model-labelled: the images of LFW and MFR2 with opaque glasses, tinted glasses, or another cover over an eye.
COVERS = dict(line.split(",") for line in Path(__file__).with_name("covered_eyes.csv").read_text().splitlines()[1:])


def get_cover(source):
    return COVERS.get(Path(source).stem)


class ReferenceFace(NamedTuple):
    source: str
    rgb: np.ndarray
    eyes_xy: np.ndarray  # for a profile, only an approximate position at which to draw
    distance: float  # between the eyes, in three dimensions
    is_profile: bool


def locate_eyes(image, detection, rng):
    """Return landmarks on which the two kinds of fit agree, or else most jittered fits of the eye region."""
    if detection:
        face = fit_whole_face(image, detection.center_xy, detection.box_size, detection.eyes_xy).face
        fit = fit_whole_face(image, *face.bounding_square, face.eyes_xy)
        error = fit.face.compute_normalized_eye_error(refit_eye_region(image, fit.face).face.eyes_xy)
        if fit.presence_logit > 10 and error < MAX_DISAGREEMENT:
            return fit.face
    eyes_xy, faces = detection.eyes_xy if detection else DEFAULT_EYES_XY * image.coarse.size_wh, []
    distance = 0.42 * detection.box_size if detection else np.ptp(eyes_xy[:, 0])
    for _ in range(7):
        fit = fit_eye_region(image, eyes_xy + rng.normal(0, 0.12, (2, 2)) * distance, distance)
        for _ in range(3):
            fit = refit_eye_region(image, fit.face)
        faces.append(fit.face)
    errors = np.median([[a.compute_normalized_eye_error(b.eyes_xy) for b in faces] for a in faces], axis=1)
    return faces[errors.argmin()] if errors.min() < MAX_DISAGREEMENT else None


def load_reference_face(path, rng):
    rgb = read_rgb(path)
    scale = min(1, 440 / max(rgb.shape))
    rgb = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    image, source = LazyImage(ImagePyramid(rgb)), f"{path.parent.name}/{path.name}"
    offsets = {
        np.linalg.norm(detection.center_xy - image.coarse.center_xy) / detection.box_size: detection
        for detection in detect_upright_faces(image.coarse)
    }
    detection = offsets[min(offsets)] if offsets and min(offsets) < 0.6 else None
    if "profile" in path.parent.name or path.stem in MASKED_PROFILES:
        distance = len(rgb) * 0.14
        center_xy = detection.eyes_xy.mean(axis=0) if detection else image.coarse.center_xy
        return ReferenceFace(source, rgb, center_xy + np.outer([-0.4, 0.4], [distance, 0]), distance, True)
    face = locate_eyes(image, detection, rng)
    if face and abs(face.yaw) < np.radians(52) and abs(face.roll) < 0.7:
        return ReferenceFace(source, rgb, face.eyes_xy, face.inter_eye_distance_3d, False)
    return None


def load_reference_faces(muct_manifest):
    """Return the faces by dataset. MUCT's subjects are also in the train part of its manifest."""
    subjects, rng = select_tuning_rows(read_crop_table(muct_manifest)).list_unique("user_id"), np.random.default_rng(0)
    paths = {name: list_images(DATA / name / "photos", 0) for name in ("lfw", "mfr2", "muct", "london")}
    paths["muct"] = [path for path in paths["muct"] if path.parent.name in subjects]
    paths["profiles"] = [path for path in paths["london"] if "profile" in path.parent.name]
    paths["london"] = [path for path in paths["london"] if path not in paths["profiles"]]
    return {name: list(filter(None, (load_reference_face(path, rng) for path in paths[name]))) for name in paths}
