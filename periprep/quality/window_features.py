"""Contrast, texture and orientation features of a grayscale window around the eye."""

import cv2
import numpy as np

from periprep.types import Floats, Pixels

PIXELS_PER_EYE_DISTANCE = 64
WINDOW_WH, _ROWS_ABOVE = (52, 32), 14  # these fit inside every region in ROI_OFFSETS
_OCTAVE_SIGMAS = (0.8, 1.6, 3.2, 6.4)

# Weights of the iris, the sclera, the upper eyelid, the lower eyelid and the border. Lengths are inter-eye distances.
_X, _Y = np.meshgrid(*((np.arange(length) - (length - 1) / 2) / PIXELS_PER_EYE_DISTANCE for length in WINDOW_WH))
_ZONES = np.stack(
    [
        np.exp(-((_X / 0.1) ** 2) - (_Y / 0.06) ** 2),
        np.exp(-(((abs(_X) - 0.16) / 0.07) ** 2) - (_Y / 0.06) ** 2),
        np.exp(-((_X / 0.25) ** 4) - ((_Y + 0.19) / 0.06) ** 2),
        np.exp(-((_X / 0.25) ** 4) - ((_Y - 0.17) / 0.06) ** 2),
        abs(_X) > 0.3,
    ]
).reshape(5, -1)
_ZONE_WEIGHTS = (_ZONES / _ZONES.sum(axis=1, keepdims=True)).T.astype(np.float32)


def extract_window(gray: Pixels, offset_xy: tuple[float, float]) -> Pixels:
    """Return the window at `offset_xy` from the center of `gray`, with the rows above it, up to the forehead.

    `gray` is upright and one inter-eye distance wide.
    """
    resized = cv2.resize(gray, (PIXELS_PER_EYE_DISTANCE,) * 2, interpolation=cv2.INTER_AREA)
    x, y = (round((0.5 + offset) * PIXELS_PER_EYE_DISTANCE) - 0.5 for offset in offset_xy)
    return cv2.getRectSubPix(resized, (WINDOW_WH[0], WINDOW_WH[1] + _ROWS_ABOVE), (x, y - _ROWS_ABOVE / 2))


def compute_window_features(window: Pixels) -> Floats:
    """The features are computed on log intensities, so they barely depend on exposure or skin tone."""
    above, image = np.vsplit(np.log(window.astype(np.float32) + 4), [_ROWS_ABOVE])
    attenuation = np.median(above[:5]) - np.percentile(image[6:-4, 8:-8], 85)  # high behind tinted lenses
    std = image.std() + 0.01
    levels = np.stack([image, *(cv2.GaussianBlur(image, (0, 0), sigma) for sigma in _OCTAVE_SIGMAS)])
    bands = levels[:-1] - levels[1:]
    dx, dy = cv2.Sobel(levels[1], -1, 1, 0, scale=1 / 8), cv2.Sobel(levels[1], -1, 0, 1, scale=1 / 8)
    amplitudes = np.abs(np.stack([dx, dy, *bands[:3]]))
    zone_amplitudes = np.log(amplitudes.reshape(len(amplitudes), -1) @ _ZONE_WEIGHTS + 1e-3).ravel()
    zone_means = image.ravel() @ _ZONE_WEIGHTS
    relative_means = (zone_means[:4] - zone_means[4]).clip(-1, 1)
    lid_contrasts = np.tanh((zone_means[:3] - zone_means[3]) / std)
    blobs = (bands[2] + bands[3]) / ((bands[2] + bands[3]).std() + 0.005)
    iris_blobs, finest = blobs[10:22, 16:36], amplitudes[2]
    gradients = dx + 1j * dy
    magnitudes = abs(gradients) + 1e-4
    scalars = [
        attenuation.clip(0, 1.2),
        attenuation.clip(0.5, 1.2),
        iris_blobs.min(),
        iris_blobs.max(),
        np.log(std),
        np.log(finest + 1e-3).mean(),  # low for flat blocks
        np.log((finest.mean(axis=0).std() + finest.mean(axis=1).std()) / (finest.mean() + 1e-3) + 0.01),
        np.log(1.02 - abs((gradients**2).sum()) / (magnitudes**2).sum()),  # low for parallel strands or fingers
        (gradients**4 / magnitudes**3).real.sum() / magnitudes.sum(),  # high for axis-aligned edges
    ]
    layout = _compute_layout_features(dx, dy, levels[1] - levels[4])
    return np.concatenate([zone_amplitudes, relative_means, lid_contrasts, scalars, layout], dtype=np.float64)


def _compute_layout_features(dx: Floats, dy: Floats, bandpass: Floats) -> Floats:
    """Gradient orientations and intensities on a grid, in which an eye differs from any texture that covers it.

    Mirrored cells are summed, so that both sides give the same values.
    """
    magnitudes = np.hypot(dx, dy) + 1e-4
    moments = np.dstack([dx * dx / magnitudes, dy * dy / magnitudes, dx * dy / magnitudes, dy])
    moments /= cv2.blur(magnitudes, (27, 27))[..., None] + 0.003
    cells = cv2.resize(moments, (7, 5), interpolation=cv2.INTER_AREA)
    cells = np.dstack([np.sqrt(cells[..., :2]), np.tanh(cells[..., 2:])])
    intensities = cv2.resize(np.tanh(bandpass / (bandpass.std() + 0.01)), (9, 8), interpolation=cv2.INTER_AREA)
    return np.append((cells + cells[:, ::-1] * (1, 1, -1, 1))[:, :4], (intensities + intensities[:, ::-1])[:, :5])


def append_deviations(features: Floats, centers: Floats) -> Floats:
    """With the absolute deviations, a linear classifier can reject values on both sides of the usual range."""
    return np.concatenate([features, abs(features - centers)], axis=-1)
