"""Synthetic faces, rendered from shaded ellipses, for the demo."""

from pathlib import Path

import cv2
import numpy as np

from periprep.types import Pixels

_SIZE = 400


def write_synthetic_dataset(directory: Path, subject_count: int, images_per_subject: int) -> None:
    for subject in range(subject_count):
        (directory / f"{subject:03}").mkdir(parents=True, exist_ok=True)
        for index in range(images_per_subject):
            bgr = _simulate_capture(
                _render_face(np.random.default_rng(subject)), np.random.default_rng([subject, index + 1])
            )
            (directory / f"{subject:03}" / f"{index}.jpg").write_bytes(cv2.imencode(".jpg", bgr)[1].data)


def _render_face(rng: np.random.Generator) -> Pixels:
    canvas = np.full((_SIZE, _SIZE, 3), 205, np.float32)

    def draw_ellipse(
        x: float, y: float, radius_x: float, radius_y: float, color: Pixels, sigma: float = 0.8, angle: float = 0
    ) -> None:
        mask = cv2.ellipse(
            np.zeros((_SIZE, _SIZE), np.uint8), ((200 + x, y), (2 * radius_x, 2 * radius_y), angle), (255,), -1
        )
        left, top, width, height = cv2.boundingRect(mask)
        padding = int(3 * sigma) + 1
        box = np.s_[max(top - padding, 0) : top + height + padding, max(left - padding, 0) : left + width + padding]
        canvas[box] += (color - canvas[box]) * cv2.GaussianBlur(mask[box] / np.float32(255), (0, 0), sigma)[..., None]

    skin = np.array([140, 170, 220]) * rng.uniform(0.6, 1.08) + rng.uniform(-8, 8, 3)
    hair, iris = rng.uniform(15, 70, 3), rng.uniform(30, 130, 3)
    eye_offset, eye_radius_x, eye_radius_y, eye_angle = rng.uniform([40, 17, 7, -8], [47, 22, 11, 8])
    brow_offset, brow_radius_x, brow_radius_y, brow_angle = rng.uniform([21, 20, 3, -6], [31, 28, 7, 12])
    draw_ellipse(0, 170, 112, 128, hair)
    draw_ellipse(0, 350, 48, 70, skin * 0.75)
    draw_ellipse(0, 205, 98, 130, skin * 0.85)
    draw_ellipse(0, 200, 78, 108, skin, sigma=9)
    for sign in (-1, 1):
        x = sign * eye_offset
        draw_ellipse(x, 177, eye_radius_x + 7, eye_radius_y + 8, skin * 0.75, sigma=4)
        draw_ellipse(x, 178.5, eye_radius_x + 1.5, eye_radius_y + 1.5, hair, angle=sign * eye_angle)
        draw_ellipse(x, 180, eye_radius_x, eye_radius_y, np.full(3, 235), angle=sign * eye_angle)
        draw_ellipse(x, 180, 8, min(8, eye_radius_y), iris)
        draw_ellipse(x, 180, 3.5, 3.5, np.full(3, 10))
        draw_ellipse(
            x + sign * 2, 180 - brow_offset, brow_radius_x, brow_radius_y, hair, sigma=1.3, angle=sign * brow_angle
        )
        for dx, dy in rng.uniform([-25, 18], [25, 40], (3, 2)):
            draw_ellipse(x + dx, 180 + dy, 1.8, 1.8, skin * 0.55)
        draw_ellipse(sign * 13, 218, 4, 24, skin * 0.82, sigma=4)
    draw_ellipse(0, 241, 21, 8, skin * 0.72, sigma=3)
    for sign in (-1, 1):
        draw_ellipse(sign * 10, 242, 5, 3, skin * 0.35)
    draw_ellipse(0, 280, 33, 11, skin * [0.65, 0.55, 0.82], sigma=1.5)
    draw_ellipse(0, 279, 31, 1.5, skin * 0.3)
    return canvas


def _simulate_capture(face: Pixels, rng: np.random.Generator) -> Pixels:
    pose = np.asarray(cv2.getRotationMatrix2D((200, 200), rng.uniform(-10, 10), rng.uniform(0.9, 1.1)), float)
    pose[:, 2] += rng.uniform(-15, 15, 2)
    warped = cv2.warpAffine(face, pose, (_SIZE, _SIZE), borderMode=cv2.BORDER_REPLICATE)
    gain = np.linspace(rng.uniform(0.8, 1.1), rng.uniform(0.8, 1.1), _SIZE, dtype=np.float32)[:, None]
    noise = 3 * rng.standard_normal((_SIZE, _SIZE, 1), np.float32)
    return np.asarray((warped * gain + noise).clip(0, 255), np.uint8)
