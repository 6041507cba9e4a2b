"""Face Mesh fits on randomly covered, cut and degraded tuning images, with their true errors."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from periprep.imaging.image_pyramid import ImagePyramid
from periprep.imaging.lazy_image import LazyImage
from periprep.landmarks.detection_passes import detect_upright_faces, iter_whole_image_passes
from periprep.landmarks.face_mesh import MeshFit, fit_eye_region, fit_whole_face, refit_eye_region
from scripts import synthetic_occluders as occluders
from scripts.reference_faces import ReferenceFace, get_cover
from scripts.synthetic_defects import degrade_image
from tests.support import DATA

DATASET_WEIGHTS = {"lfw": 0.54, "muct": 0.19, "london": 0.06, "mfr2": 0.07, "profiles": 0.11, "sunglasses": 0.03}


class Sample(NamedTuple):
    face: ReferenceFace
    image: LazyImage
    fit: MeshFit
    error: float  # of the worse eye, in inter-eye distances; infinite if no fit of the image is correct
    opacities: np.ndarray  # of what was drawn over each eye
    has_dark_glasses: bool


def select_masked_faces(faces):
    lines = (DATA / "mfr2" / "labels.csv").read_text().splitlines()
    sources = {line.split(",")[0] for line in lines if not line.endswith("no-mask")}
    return [face for face in faces["mfr2"] if face.source in sources]


def choose_item(items, rng):
    return items[rng.integers(len(items))]


def cover_face(face, donor, masked_donor, rng):
    """Return the face, the opacity over each eye, and whether the cover is a pair of dark glasses."""
    for sample_layer, probability in ((occluders.sample_faint_brows, 0.12), (occluders.sample_closed_lids, 0.05)):
        if rng.random() < probability:
            face, _ = occluders.apply_layer(face, *sample_layer(rng, face))
    if rng.random() < 0.3:
        face, _ = occluders.apply_layer(face, *occluders.sample_mask(rng, donor, masked_donor))
    if face.is_profile or get_cover(face.source):
        return face, np.full(2, float(not face.is_profile)), not face.is_profile
    layers = [
        lambda: occluders.sample_glasses(rng, donor, is_dark=True),
        lambda: occluders.sample_glasses(rng, donor, is_dark=False),
        lambda: occluders.sample_hand(rng, face),
        lambda: occluders.sample_hair(rng, donor),
        lambda: occluders.sample_object(rng, donor),
    ]
    if (index := rng.choice(len(layers) + 1, p=(0.14, 0.05, 0.07, 0.07, 0.06, 0.61))) == len(layers):
        return face, np.zeros(2), False
    return *occluders.apply_layer(face, *layers[index]()), index == 0


def vary_framing(face, rng):
    rgb, eyes_xy = face.rgb, face.eyes_xy
    if rng.random() < 0.3:
        low, high = ((0.9, 0.35, 0.9, 0.3), (1.4, 1, 1.4, 1)) if rng.random() < 0.7 else ((0.3, 0.5, 1, 0.5), (3,) * 4)
        margins = rng.uniform(low, high) * face.distance * (1 + face.is_profile)
        left, top = np.maximum(eyes_xy.mean(axis=0) - margins[:2], 0).astype(int)
        right, bottom = (eyes_xy.mean(axis=0) + margins[2:]).astype(int)
        rgb, eyes_xy = rgb[top:bottom, left:right], eyes_xy - (left, top)
    return face._replace(rgb=np.ascontiguousarray(rgb), eyes_xy=eyes_xy)


def vary_camera(face, rng):
    rgb = face.rgb
    if rng.random() < 0.15:
        rgb = cv2.merge([rgb[..., rng.integers(2)]] * 3)
    if rng.random() < 0.04:
        rgb = cv2.GaussianBlur(rgb, (0, 0), face.distance * rng.uniform(0.02, 0.06))
    if rng.random() < 0.1:
        rgb = cv2.convertScaleAbs(rgb, alpha=rng.uniform(0.08, 0.4))
    elif rng.random() < 0.35:
        rgb = degrade_image(rgb, rng, face.distance)
    return face._replace(rgb=rgb)


def sample_initial_fit(face, image, rng):
    """Start from a detection as the search does, or near the face at any rotation, or anywhere."""
    kind, center_xy, distance = rng.random(), face.eyes_xy.mean(axis=0), face.distance
    if kind < 0.6:
        passes = list(iter_whole_image_passes(image.coarse))
        detections = (
            choose_item(passes, rng).detect_faces(image.coarse) if kind < 0.2 else detect_upright_faces(image.coarse)
        )
        # A distant detection can be a bystander, which has no label.
        if nearby := [found for found in detections if math.dist(found.center_xy, center_xy) < 1.5 * distance]:
            detection = choose_item(nearby, rng)
            return fit_whole_face(image, detection.center_xy, detection.box_size, detection.eyes_xy)
    angle = rng.normal(0, 0.15) + (0, math.pi, rng.uniform(0, 2 * math.pi))[rng.choice(3, p=(0.55, 0.3, 0.15))]
    cos, sin, scale = math.cos(angle), math.sin(angle), math.exp(rng.normal(0, 0.2))
    eyes_xy = (face.eyes_xy - center_xy) @ [[cos, sin], [-sin, cos]] * scale + center_xy
    eyes_xy = eyes_xy + rng.normal(0, 0.12 if rng.random() < 0.7 else 1, 2) * distance
    if rng.random() < 0.5:
        return fit_eye_region(image, eyes_xy, distance * scale)
    dx, dy = eyes_xy[1] - eyes_xy[0]
    return fit_whole_face(image, eyes_xy.mean(axis=0) + np.array([-dy, dx]) * 0.45, 2.4 * distance * scale, eyes_xy)


def iter_upside_down_samples(faces, image_count):
    """The detector finds many upside-down faces as upright ones. Accepting such a fit would swap the sides."""
    rng = np.random.default_rng(1)
    for name in rng.choice(["muct", "lfw", "london"], image_count, p=(0.5, 0.4, 0.1)):
        face = choose_item(faces[name], rng)
        face = vary_camera(face._replace(rgb=vary_framing(face, rng).rgb[::-1, :: rng.choice([-1, 1])].copy()), rng)
        image = LazyImage(ImagePyramid(face.rgb))
        for detection in detect_upright_faces(image.coarse)[:1]:
            fit = fit_whole_face(image, detection.center_xy, detection.box_size, detection.eyes_xy)
            if abs(fit.face.roll) < math.pi / 4:
                yield from (
                    Sample(face, image, item, math.inf, np.zeros(2), False)
                    for item in (fit, refit_eye_region(image, fit.face))
                )


def iter_samples(faces, image_count, seed=0):
    rng, masked_faces = np.random.default_rng(seed), select_masked_faces(faces)
    sunglasses = [face for face in faces["lfw"] + faces["mfr2"] if get_cover(face.source) == "opaque"]
    faces = {name: [face for face in faces[name] if not get_cover(face.source)] for name in faces} | {
        "sunglasses": sunglasses
    }
    for name in rng.choice(list(DATASET_WEIGHTS), image_count, p=list(DATASET_WEIGHTS.values())):
        face, opacities, has_dark_glasses = cover_face(
            choose_item(faces[name], rng), choose_item(faces["lfw"], rng), choose_item(masked_faces, rng), rng
        )
        if rng.random() < 0.5:
            eyes_xy = face.eyes_xy[::-1] * (-1, 1) + (face.rgb.shape[1] - 1, 0)
            face, opacities = face._replace(rgb=face.rgb[:, ::-1], eyes_xy=eyes_xy), opacities[::-1]
        face = vary_camera(vary_framing(face, rng), rng)
        image = LazyImage(ImagePyramid(face.rgb))
        fits = [sample_initial_fit(face, image, rng)]
        fits += [refit_eye_region(image, fits[-1].face)]
        for _ in range(rng.integers(3)):
            last = fits[-1].face
            is_whole = rng.random() < 0.15
            fits.append(
                fit_whole_face(image, *last.bounding_square, last.eyes_xy)
                if is_whole
                else refit_eye_region(image, last)
            )
        for fit in fits:
            error = np.linalg.norm(fit.face.eyes_xy - face.eyes_xy, axis=1).max() / face.distance
            yield Sample(face, image, fit, math.inf if face.is_profile else error, opacities, has_dark_glasses)
