"""Synthetic defects and harmless variations of upright grayscale `wide` crops.

Lengths are inter-eye distances, with the origin at the eye.
"""

import cv2
import numpy as np

SIZE = 112
Y, X = (np.indices((SIZE, SIZE), np.float32) + np.float32(0.5)) / SIZE - np.float32(0.5)


def sample_direction(rng, x=X, y=Y):
    angle = rng.uniform(0, 2 * np.pi)
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    return x * cos + y * sin, y * cos - x * sin


def sample_texture(rng, x=X, y=Y):
    """Zero-mean noise with random scales on two random axes: from smooth shading to strands and folds."""
    u, v = sample_direction(rng, x, y)
    u = u + rng.uniform(-0.6, 0.6) * v**2
    scale_x, scale_y = np.exp(rng.uniform(0, (4.5, 2.5))).tolist()
    noise = rng.standard_normal((32, 160), np.float32)
    texture = np.asarray(cv2.remap(noise, u * scale_x + 80, v * scale_y + 16, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP))
    if rng.random() < 0.3:
        waves = np.abs(np.sin(u * rng.uniform(8, 40) + rng.uniform(0, 3))) ** rng.uniform(0.2, 2)
        texture = texture * rng.uniform(0, 0.5) + (waves - waves.mean()) * 4
    return np.asarray(texture, np.float32)


def blend_region(crop, layer, distance, opacity=1):
    """`distance` is signed, and positive inside the region."""
    return np.asarray(crop + (layer - crop) * (distance * 60 + 0.5).clip(0, 1) * opacity, np.float32)


def sample_lens_distance(rng):
    x, y, width, height, power = rng.uniform((-0.08, -0.03, 0.22, 0.14, 2), (0.08, 0.1, 0.48, 0.36, 5)).tolist()
    radius = (np.abs((X - x) / width) ** power + np.abs((Y - y) / height) ** power) ** (1 / power)
    return np.asarray((1 - radius) * height, np.float32)


def draw_frame(crop, distance, rng):
    return blend_region(crop, rng.random() ** 3 * 255, rng.uniform(0.003, 0.03) - np.abs(distance))


def draw_mask(crop, rng, min_top, max_top):
    layer = rng.uniform(5, 250) + sample_texture(rng) * rng.random() ** 3 * 90
    if rng.random() < 0.4:  # a printed pattern
        u, v = (axis * rng.uniform(15, 60) + rng.uniform(0, 6) for axis in sample_direction(rng))
        layer = np.where(np.sin(u) * np.sin(v) ** rng.integers(2) > rng.uniform(0, 0.6), rng.uniform(0, 255), layer)
    edge = rng.uniform(min_top, max_top) + rng.uniform(-0.4, 0.4) * X + rng.uniform(-0.2, 0.2) * X**2
    return blend_region(crop, layer, Y - edge)


def blur_crop(crop, rng, sigma):
    if rng.random() < 0.7:
        return np.asarray(cv2.GaussianBlur(crop, (0, 0), sigma * SIZE), np.float32)
    size = min(SIZE, round(0.4 / sigma))  # resampling with about the same cutoff frequency
    reduced = cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(reduced, (SIZE, SIZE), interpolation=cv2.INTER_LINEAR), np.float32)


def pixelate_crop(crop, rng):
    block, x, y, shear = rng.uniform((0.07, 0, 0, -0.15), (0.25, 1, 1, 0.15)).tolist()
    columns, rows = (np.floor(values / block) * block for values in (X + shear * Y + x, Y - shear * X + y))
    columns, rows = columns - x + block / 2, rows - y + block / 2
    map_x, map_y = ((values + 0.5) * SIZE for values in (columns - shear * rows, rows + shear * columns))
    averaged = cv2.blur(crop, (round(block * SIZE),) * 2)
    return np.asarray(cv2.remap(averaged, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), np.float32)


def vary_subject(crop, rng):
    """Changes that leave an eye usable: mirroring, misalignment, narrowed or closed lids, glare and clear glasses."""
    x, y, zoom, shear = rng.uniform((-0.04, -0.03, 0.88, -0.1), (0.04, 0.03, 1.12, 0.1)).tolist()
    map_x, map_y = (X * zoom + shear * Y + x) * (1 if rng.random() < 0.5 else -1), Y * zoom - shear * X + y
    if rng.random() < 0.1:
        closure = rng.uniform(0.02, 0.06) * np.exp(-((map_x / 0.2) ** 4) - (map_y / 0.15) ** 2)
        map_y = map_y + closure * np.tanh(map_y * 100)
    map_x, map_y = (map_x + 0.5) * SIZE, (map_y + 0.5) * SIZE
    crop = np.asarray(cv2.remap(crop, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))
    if rng.random() < 0.06:
        x, y, radius = rng.uniform((-0.2, -0.15, 0.02), (0.2, 0.2, 0.08)).tolist()
        crop = blend_region(crop * rng.uniform(0.3, 1), 255, radius - np.hypot((X - x) * 0.7, Y - y))
    return draw_frame(crop, sample_lens_distance(rng), rng) if rng.random() < 0.08 else crop


def sample_scene(scenes, rng):
    """A part of a photograph at a random angle and scale, as a reflection or as the surface of an object."""
    (u, v), scene = sample_direction(rng), scenes[rng.integers(len(scenes))]
    scale, (y, x) = float(np.exp(rng.uniform(3.3, 6))), rng.uniform(0, scene.shape).tolist()
    patch = cv2.remap(scene, u * scale + x, v * scale + y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return patch.astype(np.float32)


def draw_sunglasses(crop, scenes, rng):
    distance = sample_lens_distance(rng)
    level = rng.uniform(0, 45) if rng.random() < 0.7 else rng.uniform(45, 200)
    lens = level + sample_texture(rng) * rng.random() ** 2 * (5 + level / 2)
    if rng.random() < 0.3:
        lens = sample_scene(scenes, rng) * rng.uniform(0.3, 1)
    elif rng.random() < 0.3:
        lens = lens * (1 + Y * rng.uniform(-3, 3))
    if rng.random() < 0.5:
        u, v = sample_direction(rng)
        x, y, width, length = rng.uniform((-0.2, -0.1, 0.005, 0.03), (0.2, 0.1, 0.05, 0.4)).tolist()
        highlight = np.minimum(width - np.abs(u - x), length - np.abs(v - y))
        lens = blend_region(lens, 255, highlight, rng.uniform(0.1, 0.8))
    crop = blend_region(crop, lens, distance, min(1, rng.uniform(0.45 if level < 45 else 0.65, 1.15)))
    return draw_frame(crop, distance, rng) if rng.random() < 0.5 else crop


def draw_occluder(crop, scenes, rng):
    level = rng.uniform(15, 230) if rng.random() < 0.6 else float(crop.mean()) * rng.uniform(0.8, 1.3)
    layer = level * (1 + sample_texture(rng) * rng.random() ** 2 * 0.5 + sample_texture(rng) * rng.uniform(0, 0.08))
    if rng.random() < 0.3:
        layer = sample_scene(scenes, rng)
    elif rng.random() < 0.3:  # curls or fabric
        layer = level * np.exp((sample_texture(rng) + sample_texture(rng) + sample_texture(rng)) * rng.uniform(0, 0.4))
    u, v = sample_direction(rng)
    distance = rng.uniform(0.14, 0.6) - (np.abs(u) if rng.random() < 0.3 else u) - rng.random() * v**2
    if rng.random() < 0.3:
        distance = np.minimum(distance, sample_strand_distance(rng))
    return blend_region(crop, layer, distance)


def sample_strand_distance(rng):
    slope, density, coverage = rng.uniform((-0.7, 15, -0.2), (0.7, 70, 0.9)).tolist()
    noise = rng.standard_normal((32, 160), np.float32)
    return (cv2.remap(noise, (X + slope * Y) * density + 80, Y * 2 + 16, cv2.INTER_LINEAR) + coverage) / 10


def degrade_image(crop, rng, inter_eye_distance=SIZE):
    """Slight blur, another exposure, noise and compression."""
    crop = crop.astype(np.float32)
    if rng.random() < 0.3:
        crop = cv2.GaussianBlur(crop, (0, 0), rng.uniform(0.004, 0.016) * inter_eye_distance)
    gamma, gain = np.exp(rng.uniform((-0.4, -1.2), (0.4, 0.5))).tolist()
    crop = (crop.clip(0, 255) / 255) ** gamma * (255 * gain)
    if rng.random() < 0.4:
        crop = crop + rng.standard_normal(crop.shape, np.float32) * (rng.random() ** 2 * 10 * gain)
    pixels = crop.round().clip(0, 255).astype(np.uint8)
    if rng.random() < 0.3:
        encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))])[1]
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED), np.uint8)
    return np.asarray(pixels, np.uint8)
