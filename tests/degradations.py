"""Masks, occlusions and degradations of whole images. They share no code with training or with the fitted checks.

Lengths are inter-eye distances. Face coordinates have their origin between the eyes, with x toward the viewer's right
and y toward the chin. Each function takes an RGB image and its two eye centers, the viewer's left first.
"""

from functools import partial

import cv2
import numpy as np

from tests.perturbations import compute_eye_distance


def compute_face_coordinates(image, eyes_xy):
    rows, columns = np.indices(image.shape[:2], np.float32)
    center_x, center_y = eyes_xy.mean(axis=0).tolist()
    cos, sin = ((eyes_xy[1] - eyes_xy[0]) / compute_eye_distance(eyes_xy) ** 2).tolist()
    return (columns - center_x) * cos + (rows - center_y) * sin, (rows - center_y) * cos - (columns - center_x) * sin


def quantize_pixels(values):
    return np.asarray(values.round().clip(0, 255), np.uint8)


def blend_layer(image, layer, region, opacity=1):
    alpha = np.asarray(cv2.GaussianBlur(region.astype(np.float32), (3, 3), 0.6), np.float32)[..., None] * opacity
    return quantize_pixels(image * (1 - alpha) + np.asarray(layer, np.float32) * alpha)


def draw_mask(image, eyes_xy, color, top=0.22, pattern=None):
    """`top` is the height of the mask's edge on the nose; below each eye, the edge is 0.12 lower."""
    x, y = compute_face_coordinates(image, eyes_xy)
    layer = np.array(color, np.float32) * (0.93 + 0.07 * np.sin(y * 28))[..., None]
    if pattern == "checks":
        layer[(np.floor(x / 0.11) + np.floor(y / 0.11)) % 2 == 0] = (235, 230, 220)
    elif pattern == "dots":
        layer[np.hypot(x % 0.14 - 0.07, y % 0.14 - 0.07) < 0.04] = (250, 210, 40)
    return blend_layer(image, layer, (y > top + 0.24 * np.abs(x)) & (np.hypot(x / 1.1, (y - 0.7) / 1.3) < 1))


def draw_sunglasses(image, eyes_xy, color, opacity=1, reflection=0):
    x, y = compute_face_coordinates(image, eyes_xy)
    radius = np.abs((np.abs(x) - 0.52) / 0.41) ** 3 + np.abs((y - 0.04) / 0.28) ** 3
    highlight = np.exp(-((((x + 0.6 * y) % 1 - 0.4) / 0.07) ** 2)) + 0.5 * np.cos(y * 7)
    image = blend_layer(image, np.array(color, np.float32) + reflection * highlight[..., None], radius < 1, opacity)
    bridge = (np.abs(y + 0.08) < 0.025) & (np.abs(x) < 1.1) & (radius > 1)
    return blend_layer(image, (30, 25, 22), bridge | (np.abs(radius - 1.1) < 0.15))


def draw_window_reflection(image, eyes_xy):
    """Dark lenses that reflect a window with four panes."""
    x, y = compute_face_coordinates(image, eyes_xy)
    offset_x, offset_y = np.abs(x % 1 - 0.42), np.abs(y + 0.02)
    panes = (np.minimum(offset_x, offset_y) > 0.015) & (offset_x < 0.13) & (offset_y < 0.1)
    return blend_layer(draw_sunglasses(image, eyes_xy, (25, 40, 35)), (215, 225, 240), panes, 0.8)


def draw_curls(image, eyes_xy):
    rng, image, distance = np.random.default_rng(0), image.copy(), compute_eye_distance(eyes_xy)
    for x, y, radius, gain in rng.uniform((-1.1, -1, 0.03, 0.4), (1.1, 0.2, 0.12, 1.6), (900, 4)):
        center = (eyes_xy.mean(axis=0) + np.array([x, y]) * distance).astype(int).tolist()
        cv2.circle(image, center, round(radius * distance), (90 * gain, 50 * gain, 30 * gain), 1, cv2.LINE_AA)
    return image


def draw_hand(image, eyes_xy, slope=0.2, eye_count=2):
    """Four shaded fingers over both eyes, or over the viewer's left eye only."""
    x, y = compute_face_coordinates(image, eyes_xy)
    axis = (y - slope * (np.abs(x) - 0.5)) / (1 + slope**2) ** 0.5
    shading = 0.5 + 0.5 * np.abs(np.sin((axis + 0.04) * np.pi / 0.21)) ** 0.4 + 0.03 * np.sin(x * 40)
    region = (np.abs(axis) < 0.42) & (x > -1.2) & (x < (1.2 if eye_count == 2 else 0))
    return blend_layer(image, np.array((205, 155, 130), np.float32) * shading[..., None], region)


def draw_hair(image, eyes_xy, color, strand_count=700):
    """A fringe of separate strands that ends below the eyes."""
    rng, image = np.random.default_rng(0), image.copy()
    axis = eyes_xy[1] - eyes_xy[0]
    axes, progress = np.array([axis, [-axis[1], axis[0]]]), np.linspace(0, 1, 6)
    thickness = max(1, round(compute_eye_distance(eyes_xy) / 70))
    for start, bend, length, gain in rng.uniform((-1.2, -0.1, 1.25, 0.5), (1.1, 0.3, 1.6, 1.5), (strand_count, 4)):
        strand = np.column_stack([start + bend * progress**2, length * progress - 1.1]) @ axes + eyes_xy.mean(axis=0)
        shade = (np.array(color) * gain).tolist()
        cv2.polylines(image, [strand.astype(np.int32)], False, shade, thickness, cv2.LINE_AA)
    return image


def apply_gaussian_blur(image, eyes_xy, sigma):
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma * compute_eye_distance(eyes_xy)), np.uint8)


def apply_motion_blur(image, eyes_xy, length):
    size = max(2, round(length * compute_eye_distance(eyes_xy) / 2**0.5))
    return np.asarray(cv2.filter2D(image, -1, np.eye(size) / size), np.uint8)


def pixelate_image(image, eyes_xy, block_size):
    scale = min(1, 1 / (block_size * compute_eye_distance(eyes_xy)))
    reduced = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(reduced, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)


def scale_exposure(image, eyes_xy, gain, noise_std=0):
    noise = np.random.default_rng(int(image.sum())).standard_normal(image.shape, np.float32) * noise_std
    return quantize_pixels(image * np.array(gain, np.float32) + noise)


def convert_to_gray(image, eyes_xy, weights=(0.299, 0.587, 0.114)):
    return quantize_pixels(image @ np.array([weights] * 3, np.float32).T)


def compress_jpeg(image, eyes_xy, quality):
    encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8)[..., ::-1].copy()


DEGRADATIONS = {
    "mask_black": partial(draw_mask, color=(22, 22, 25)),
    "mask_blue": partial(draw_mask, color=(150, 195, 235)),
    "mask_checks": partial(draw_mask, color=(160, 30, 40), top=0.15, pattern="checks"),
    "mask_high": partial(draw_mask, color=(20, 40, 110), top=0.08, pattern="dots"),
    "sunglasses_black": partial(draw_sunglasses, color=(14, 14, 16)),
    "sunglasses_mirror": partial(draw_sunglasses, color=(60, 100, 150), reflection=90),
    "sunglasses_tinted": partial(draw_sunglasses, color=(35, 22, 12), opacity=0.8),
    "sunglasses_green": partial(draw_sunglasses, color=(20, 60, 40), opacity=0.6, reflection=30),
    "sunglasses_window": draw_window_reflection,
    "hand": draw_hand,
    "hand_upright": partial(draw_hand, slope=-2.5),
    "hair_dark": partial(draw_hair, color=(50, 35, 25)),
    "hair_blond": partial(draw_hair, color=(170, 140, 90)),
    "hair_sparse": partial(draw_hair, color=(60, 40, 25), strand_count=180),
    "hair_curly": draw_curls,
    "blur_light": partial(apply_gaussian_blur, sigma=0.022),
    "blur_moderate": partial(apply_gaussian_blur, sigma=0.036),
    "blur_heavy": partial(apply_gaussian_blur, sigma=0.056),
    "blur_motion": partial(apply_motion_blur, length=0.15),
    "pixelation_light": partial(pixelate_image, block_size=0.045),
    "pixelation_heavy": partial(pixelate_image, block_size=0.1),
    "dark_third": partial(scale_exposure, gain=1 / 3),
    "dark_sixth": partial(scale_exposure, gain=1 / 6),
    "dark_noisy": partial(scale_exposure, gain=1 / 4, noise_std=4),
    "dark_extreme": partial(scale_exposure, gain=1 / 16, noise_std=1.5),
    "overexposure_moderate": partial(scale_exposure, gain=2),
    "overexposure_heavy": partial(scale_exposure, gain=3.5),
    "color_cast": partial(scale_exposure, gain=(0.7, 1, 1.35)),
    "noise": partial(scale_exposure, gain=1, noise_std=14),
    "gray": convert_to_gray,
    "gray_red": partial(convert_to_gray, weights=(1, 0, 0)),
    "jpeg_15": partial(compress_jpeg, quality=15),
    "jpeg_10": partial(compress_jpeg, quality=10),
    "jpeg_5": partial(compress_jpeg, quality=5),
}
