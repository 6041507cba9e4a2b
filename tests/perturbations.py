"""Image perturbations that also transform the pupil annotations."""

import csv

import cv2
import numpy as np

PERTURBATIONS = ("upper face", "eye band", "far", "masked", "sideways", "upside down", "dark")
MAX_CORRECT_ERROR, MIN_GROSS_ERROR = 0.15, 0.25


def read_pupils(path):
    """Maps each image to its two pupils, the viewer's left first."""
    with path.open() as file:
        return {row.pop("source"): np.array([*row.values()], float).reshape(2, 2) for row in csv.DictReader(file)}


def compute_eye_distance(pupils):
    return np.linalg.norm(pupils[1] - pupils[0])


def compute_eye_errors(get_eye_centers, pupils):
    return np.linalg.norm(get_eye_centers - pupils, axis=1) / compute_eye_distance(pupils)


def crop_around_eyes(image, pupils, half_width, above, below):
    midpoint, d = pupils.mean(axis=0), compute_eye_distance(pupils)
    left, top = np.maximum(midpoint - [half_width * d, above * d], 0).astype(int)
    right, bottom = (midpoint + np.array([half_width * d, below * d])).astype(int)
    return image[top:bottom, left:right], pupils - [left, top]


def rotate_clockwise(image, pupils, count):
    for _ in range(count):
        pupils = np.column_stack([len(image) - 1 - pupils[:, 1], pupils[:, 0]])
        image = np.rot90(image, -1)
    return image, pupils


def perturb_image(variant, rgb, pupils, rng):
    image, pupils = _apply_perturbation(variant, rgb, pupils, rng)
    return np.ascontiguousarray(image), pupils


def _apply_perturbation(variant, rgb, pupils, rng):
    d = compute_eye_distance(pupils)
    if variant == "upper face":
        return crop_around_eyes(rgb[..., [0, 0, 0]], pupils, 1.15, 0.8, 0.9)
    if variant == "eye band":
        return crop_around_eyes(rgb, pupils, 1.1, 0.45, 0.4)
    if variant == "far":
        small = cv2.resize(rgb, None, fx=40 / d, fy=40 / d, interpolation=cv2.INTER_AREA)
        frame = np.full((1500, 2000, 3), rng.integers(40, 220), np.uint8)
        top, left = rng.integers(1500 - small.shape[0]), rng.integers(2000 - small.shape[1])
        frame[top : top + small.shape[0], left : left + small.shape[1]] = small
        return frame, (pupils + 0.5) * 40 / d - 0.5 + [left, top]
    if variant == "masked":
        polygon = np.array([[0, 0.2], [1.05, 0.45], [0.9, 1.5], [0, 2], [-0.9, 1.5], [-1.05, 0.45]])
        color = [(150, 190, 230), (240, 240, 240), (25, 25, 25)][rng.integers(3)]
        return cv2.fillPoly(rgb.copy(), [(pupils.mean(axis=0) + polygon * d).astype(np.int32)], color), pupils
    if variant == "sideways":
        return rotate_clockwise(rgb, pupils, rng.choice([1, 3]))
    if variant == "upside down":
        return rotate_clockwise(rgb, pupils, 2)
    assert variant == "dark"
    return (rgb * 0.12).astype(np.uint8), pupils


def build_profile_variants(rgb):
    """One of London's profiles as other cameras might have taken it."""

    def rotate_image(degrees):
        rotation = cv2.getRotationMatrix2D((675, 675), degrees, 1)
        return cv2.warpAffine(rgb, rotation, (1350, 1350), borderMode=cv2.BORDER_REPLICATE)

    return {
        "unchanged": rgb,
        **{f"tilted {degrees}": rotate_image(degrees) for degrees in (-25, -18, -12, -6, 6, 12, 18, 25)},
        **{f"{side} pixels": cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA) for side in (480, 700)},
        "top": rgb[:850],
        "middle": rgb[100:950],
        "narrow": rgb[:, 170:-170],
        "close": rgb[150:1200, 200:-200],
        "red": rgb[..., [0, 0, 0]],
        "green": rgb[..., [1, 1, 1]],
        "dim": (rgb * 0.55).astype(np.uint8),
        "dark": (rgb * 0.3).astype(np.uint8),
        "blurred": cv2.GaussianBlur(rgb, (0, 0), 3),
    }
