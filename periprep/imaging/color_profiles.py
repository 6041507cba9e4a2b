"""Conversion from an embedded ICC profile to sRGB."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

from periprep.imaging.optional_codecs import import_imagecodecs
from periprep.imaging.sample_range import select_color_channels
from periprep.types import Pixels

_COLOR_SPACES = {b"RGB ": ("rgb", 3), b"GRAY": ("gray", 1), b"CMYK": ("cmyk", 4)}
_PROBE_LEVELS = (32, 96, 160, 224)
_MAX_SRGB_DIFFERENCE = 3  # covers the many variants of sRGB, and gamma 2.2 outside the shadows


@lru_cache(maxsize=16)
def requires_conversion(profile: bytes | None, channel_count: int) -> bool:
    """False for a profile that is absent, invalid, for another color space, or equivalent to sRGB."""
    if not profile or _COLOR_SPACES.get(profile[16:20], ("", 0))[1] != channel_count:
        return False
    probe = np.array([list(product(_PROBE_LEVELS, repeat=channel_count))], np.uint8)
    try:
        converted = _transform_colors(probe, profile)
    except OSError, ImageCms.PyCMSError:
        return False
    return channel_count == 4 or bool(np.abs(converted.astype(int) - probe).max() > _MAX_SRGB_DIFFERENCE)


def convert_to_srgb(samples: Pixels, profile: bytes | None) -> Pixels | None:
    """Return None if the samples need no conversion. A profile declares that they span their type's range."""
    samples = select_color_channels(samples)
    if not (profile and samples.dtype.kind in "uf" and requires_conversion(profile, samples.shape[2])):
        return None
    if samples.dtype != np.uint8:  # Little CMS approximates 16-bit transforms too coarsely for linear shadows
        samples = samples.astype(np.float32) / (np.iinfo(samples.dtype).max if samples.dtype.kind == "u" else 1)
    return _transform_colors(samples, profile)


def convert_cmyk_to_srgb(samples: Pixels, profile: bytes | None) -> Pixels | None:
    return _transform_colors(samples, profile) if profile and requires_conversion(profile, 4) else None


def _transform_colors(samples: Pixels, profile: bytes) -> Pixels:
    color_space, channel_count = _COLOR_SPACES[profile[16:20]]
    samples = np.ascontiguousarray(samples[..., 0] if channel_count == 1 else samples)
    if samples.dtype == np.uint8:
        transform = _build_transform(profile)
        image = Image.frombuffer(mode := transform.input_mode, samples.shape[1::-1], samples, "raw", mode, 0, 1)
        return np.asarray(transform.apply(image))
    imagecodecs = import_imagecodecs()
    options = {"colorspace": color_space, "outcolorspace": "rgb", "outdtype": np.uint8}
    return np.asarray(imagecodecs.cms_transform(samples, profile, imagecodecs.cms_profile("srgb"), **options))


@lru_cache(maxsize=16)
def _build_transform(profile: bytes) -> ImageCms.ImageCmsTransform:
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[_COLOR_SPACES[profile[16:20]][1]]
    flags = ImageCms.Flags.NOCACHE  # threads share the transform
    return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags)
