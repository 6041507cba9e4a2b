"""Masks, glasses, hands and hair as layers in face coordinates.

The origin is between the eyes, which are at x = ±0.5, and y points to the chin. A layer is a color and an opacity.
"""

import cv2
import numpy as np

from scripts.synthetic_defects import sample_direction, sample_texture

SIZE, PIXELS_PER_UNIT, ORIGIN_XY = 168, 56, np.array([84, 56])
X, Y = ((np.indices((SIZE, SIZE))[::-1] - ORIGIN_XY[:, None, None]) / PIXELS_PER_UNIT).astype(np.float32)
_EYE_WEIGHTS = [np.exp(-(((X - x) / 0.16) ** 2) - (Y / 0.06) ** 2) for x in (-0.5, 0.5)]


def build_layer_transform(face, offset_y=0):
    """Map a layer's pixels to those of the face's image."""
    x_axis = face.eyes_xy[1] - face.eyes_xy[0]
    y_axis = np.array([-x_axis[1], x_axis[0]]) / np.linalg.norm(x_axis) * face.distance
    axes = np.column_stack([x_axis, y_axis]) / PIXELS_PER_UNIT
    return np.column_stack([axes, face.eyes_xy.mean(axis=0) + y_axis * offset_y - axes @ ORIGIN_XY])


def extract_layer(face, offset_y=0):
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    matrix = build_layer_transform(face, offset_y)
    return cv2.warpAffine(face.rgb, matrix, (SIZE, SIZE), None, flags, cv2.BORDER_REFLECT).astype(np.float32)


def apply_layer(face, color, opacity):
    """Return the covered face, and the opacity over each eye."""
    rgba = np.dstack([np.broadcast_to(color, (SIZE, SIZE, 3)).clip(0, 255), opacity * 255]).astype(np.uint8)
    rgba = cv2.GaussianBlur(rgba, (0, 0), 0.45 * max(1, PIXELS_PER_UNIT / face.distance))
    warped = cv2.warpAffine(rgba, build_layer_transform(face), face.rgb.shape[1::-1])
    alpha = warped[..., 3].astype(np.float32) / 255
    rgb = cv2.blendLinear(warped[..., :3].copy(), face.rgb, alpha, 1 - alpha)
    return face._replace(rgb=rgb), np.array([np.average(opacity, weights=weights) for weights in _EYE_WEIGHTS])


def to_opacity(distance):
    """`distance` is signed, and positive inside the region."""
    return (distance * PIXELS_PER_UNIT + 0.5).clip(0, 1)


def mix_layers(first, second, opacity):
    return first + (second - first) * opacity[..., None]


def sample_color(rng, low=0, high=255):
    return (rng.uniform(low, high) * np.exp(rng.normal(0, 0.5 * rng.random() ** 2, 3))).astype(np.float32)


def sample_shading(rng, strength):
    return np.exp(sample_texture(rng, X, Y) * strength)[..., None]


def sample_scene(donor, rng, x=X):
    """A part of a photograph at a random angle and scale, as a reflection or as the surface of an object."""
    (u, v), scale = sample_direction(rng, x, Y), float(np.exp(rng.uniform(3, 5.8)))
    top, left = rng.uniform(0, donor.rgb.shape[:2]).tolist()
    patch = cv2.remap(donor.rgb, u * scale + left, v * scale + top, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
    return patch.astype(np.float32)


def sample_mask(rng, donor, masked_donor):
    color, kind = sample_color(rng) * sample_shading(rng, 0.3 * rng.random() ** 2), rng.random()
    top, slope, width = rng.uniform((0.08, 0.05, 1), (0.5, 0.35, 1.25)).tolist()
    if kind < 0.3:  # a real mask
        color = extract_layer(masked_donor, rng.uniform(0, 0.3))[:, :: rng.choice([-1, 1]), rng.permutation(3)]
        top = max(top, 0.25)
    elif kind < 0.4:
        color = sample_scene(donor, rng)
    elif kind < 0.75:  # stripes, checks or dots
        frequency = rng.uniform(8, 55)
        u, v = (np.sin(axis * frequency + rng.uniform(0, 6)) for axis in sample_direction(rng, X, Y))
        pattern = (u, u * v, (u + v) / 2)[rng.integers(3)] > rng.uniform(0, 0.6)
        color = mix_layers(color, rng.uniform(0, 255, 3).astype(np.float32), pattern)
    outline = 1 - np.hypot(X / width, (Y - 0.7) / 1.2)
    return color, to_opacity(np.minimum(Y - top - slope * np.abs(X), outline))


def sample_glasses(rng, donor, is_dark):
    x, y, width, height, power, taper = rng.uniform((0.48, -0.03, 0.3, 0.15, 2, 0), (0.58, 0.1, 0.5, 0.38, 5, 1))
    shifted_x = X - np.float32(rng.normal(0, 0.04))
    u, v = (np.abs(shifted_x) - float(x)) / float(width), (Y - float(y)) / float(height)
    distance = (
        1 - (np.abs(u) ** float(power) + np.abs(v * (1 - 0.2 * float(taper) * u)) ** float(power)) ** float(1 / power)
    ) * float(height)
    lens_x, is_mirror = (shifted_x % 1 if rng.random() < 0.7 else shifted_x) - 0.5, rng.random() < 0.35
    color = sample_color(rng, *((45, 190) if is_mirror else (0, 45))) * sample_shading(rng, 0.5 * rng.random() ** 2)
    color = color * (1 + Y[..., None] * rng.uniform(-1.5, 2.5))
    if rng.random() < 0.35:
        color = color * rng.random() + sample_scene(donor, rng, lens_x) * rng.uniform(0.1, 1 if is_mirror else 0.4)
    opacity = min(1, rng.uniform(0.75 if is_mirror else 0.58, 1.2)) if is_dark else rng.uniform(0, 0.55) ** 2
    opacity = np.full_like(X, opacity)
    for _ in range(rng.choice([0, 1, 2, 4], p=(0.45, 0.25, 0.15, 0.15))):  # highlights
        s, t = sample_direction(rng, lens_x - rng.uniform(-0.2, 0.2), Y - rng.uniform(-0.15, 0.15))
        half_width, half_length = rng.uniform((0.005, 0.02), (0.1, 0.3) if is_dark else (0.04, 0.08)).tolist()
        highlight = to_opacity(np.minimum(half_width - np.abs(s), half_length - np.abs(t))) * rng.uniform(0.1, 1)
        color, opacity = mix_layers(color, sample_color(rng, 170, 255), highlight), np.maximum(opacity, highlight)
    thickness = 0.004 + 0.05 * rng.random() ** 2
    bars = np.minimum(thickness - np.abs(Y + 0.08), np.minimum(-distance, 1.1 - np.abs(X)))
    frame = to_opacity(np.maximum(thickness - np.abs(distance), bars))
    color = mix_layers(color, sample_color(rng, 0, 255 * rng.random() ** 2), frame)
    return color, np.maximum(to_opacity(distance) * opacity, frame)


def sample_hand(rng, face):
    skin = np.median(extract_layer(face)[(np.abs(Y - 0.4) < 0.1) & (np.abs(X) < 0.6)], axis=0)
    skin = (
        skin * sample_color(rng, 0.75, 1.25)
        if rng.random() < 0.8
        else np.float32([220, 170, 140]) * rng.uniform(0.3, 1.1)
    )
    opacity, color = np.zeros_like(X), np.zeros((SIZE, SIZE, 3), np.float32)
    for x in rng.permutation([-0.5, 0.5])[: rng.integers(1, 3)].tolist():
        u, v = sample_direction(rng, X - x - rng.normal(0, 0.12), Y - rng.normal(0, 0.12))
        spacing, phase, depth, power = rng.uniform((0.17, 0, 0, 0.2), (0.32, 3, 0.7, 1)).tolist()
        fingers = np.abs(np.sin(u * (np.pi / spacing) + phase)) ** power
        region = to_opacity(np.minimum(2 * spacing - np.abs(u), rng.uniform(0.1, 0.7) + 0.1 * fingers - v))
        surface = skin * (1 - depth + depth * fingers)[..., None] * sample_shading(rng, 0.1 * rng.random())
        color, opacity = mix_layers(color, surface, region), np.maximum(opacity, region)
    return color, opacity


def sample_hair(rng, donor):
    color = np.float32([1, rng.uniform(0.6, 0.9), rng.uniform(0.35, 0.6)]) ** rng.random() * rng.uniform(15, 210)
    slope, bend, density, coverage = rng.uniform((-0.7, -0.4, 15, -0.1), (0.7, 0.4, 60, 2.5)).tolist()
    columns, rows = (X + slope * Y + bend * Y**2) * density, Y * 2
    if rng.random() < 0.25:  # curls
        columns, rows = columns + sample_texture(rng, X, Y) * 3, Y * rng.uniform(2, density)
    noise = rng.standard_normal((32, 160, 2), np.float32)
    strands = cv2.remap(noise, columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
    color = color * np.exp(strands[..., :1] * rng.uniform(0.05, 0.6)) * sample_shading(rng, 0.2 * rng.random())
    if rng.random() < 0.25:  # the top of another head
        color = extract_layer(donor, rng.uniform(-1.7, -1.3))
    edge = rng.uniform(0.15, 0.8) - Y - X * rng.choice([0, rng.uniform(-3, 3)]).item()
    return color, to_opacity(np.minimum(np.minimum(edge, 1.2 - np.abs(X)), (strands[..., 1] + coverage) / 10))


def sample_object(rng, donor):
    """It covers any part of the face, or one eye like a patch."""
    color = (
        sample_scene(donor, rng) if rng.random() < 0.5 else sample_color(rng) * sample_shading(rng, rng.random() ** 3)
    )
    if rng.random() < 0.3:
        return color, to_opacity(rng.uniform(0.2, 0.45) - np.hypot(X - rng.choice([-0.5, 0.5]).item(), Y))
    u, v = sample_direction(rng, X, Y)
    u = np.abs(u) if rng.random() < 0.3 else u
    return color, to_opacity(rng.uniform(-0.6, 0.5) - u - 0.5 * rng.random() * v**2)


def sample_closed_lids(rng, face):
    """The skin of the upper lid is stretched down to a line of lashes."""
    u = np.abs(X) - 0.5
    line = rng.uniform(0.01, 0.06) - rng.uniform(0.3, 1.3) * u**2
    rows = (-0.11 + (Y + 0.11) * 0.15) * PIXELS_PER_UNIT + int(ORIGIN_XY[1])
    rows = np.where(line < Y, np.float32(0.15 * PIXELS_PER_UNIT + ORIGIN_XY[1]), rows)
    skin = cv2.remap(extract_layer(face), X * PIXELS_PER_UNIT + int(ORIGIN_XY[0]), rows, cv2.INTER_LINEAR)
    lashes = rng.uniform(0.4, 0.85) * np.exp(-(((Y - line) / rng.uniform(0.012, 0.03)) ** 2) - (u / 0.2) ** 6)
    return skin * (1 - lashes)[..., None], ((1 - np.hypot(u / 0.3, Y / 0.14)) * 4).clip(0, 1)


def sample_faint_brows(rng, face):
    """Dilation removes the dark hair."""
    skin = cv2.GaussianBlur(cv2.dilate(extract_layer(face), np.ones((13, 5), np.uint8)), (0, 0), 2) * 0.95
    return skin, ((1 - np.hypot((np.abs(X) - 0.55) / 0.55, (Y + 0.31) / 0.2)) * 4).clip(0, 1) * rng.uniform(0.7, 1)
