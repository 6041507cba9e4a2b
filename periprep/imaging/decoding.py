"""Decoding of image files to 8-bit RGB."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from periprep.acquisition import AcquisitionError, Status
from periprep.errors import build_missing_extra_error
from periprep.imaging import jpeg_stream
from periprep.imaging.color_profiles import convert_cmyk_to_srgb, convert_to_srgb, requires_conversion
from periprep.imaging.containers import Tag, read_webp_chunks, read_webp_size, select_tiff_page
from periprep.imaging.file_types import detect_format
from periprep.imaging.image_pyramid import ImagePyramid
from periprep.imaging.optional_codecs import import_imagecodecs
from periprep.imaging.sample_range import convert_to_rgb8, scale_samples
from periprep.types import Pixels

MAX_PIXELS = 260_000_000
MAX_SIDE_LENGTH = 32_000
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2  # values of TIFF tags
_SIGNED_INTEGER = _SEPARATE_PLANES = 2


@contextmanager
def translate_memory_errors() -> Iterator[None]:
    """Re-raise a failed allocation as AcquisitionError. Also usable as a decorator."""
    try:
        yield
    except (MemoryError, cv2.error) as error:
        if isinstance(error, cv2.error) and error.code != cv2.Error.StsNoMem:
            raise
        raise AcquisitionError(Status.TOO_LARGE, "not enough memory; raise the limit or lower --jobs") from None


@translate_memory_errors()
def decode_image(content: bytes, min_short_side: float = np.inf) -> ImagePyramid:
    """A JPEG is decoded at the lowest resolution that keeps `min_short_side` pixels on its shorter side."""
    image_format = detect_format(content)
    if image_format is None:
        raise AcquisitionError(Status.UNREADABLE, "unknown image format" if content else "the file is empty")
    try:
        if image_format == "JPEG":
            return _decode_jpeg(content, min_short_side)
        if image_format == "TIFF":
            return _decode_tiff(content)
        if image_format == "WEBP":
            return _decode_webp(content)
        return _decode_with_pillow(content, image_format)
    except AcquisitionError, MemoryError:
        raise
    except Exception as error:  # decoders raise arbitrary exception types for corrupt files
        if isinstance(error, cv2.error) and error.code == cv2.Error.StsNoMem:
            raise
        raise AcquisitionError(Status.UNREADABLE, f"corrupt or truncated {image_format} file: {error}") from None


def convert_pillow_image(image: Image.Image) -> ImagePyramid:
    profile = image.info.get("icc_profile")
    if image.mode in ("I", "F") and image.format is None:  # made from an array
        rgb = convert_to_rgb8(np.asarray(image))
    elif image.mode in ("RGB", "L", "I", "F") or image.mode.startswith("I;16"):
        is_inverted = (
            image.mode != "L" and getattr(image, "tag_v2", {}).get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO
        )
        rgb = _convert_samples(np.asarray(image), profile, is_inverted=is_inverted)
    elif image.mode == "CMYK" and (converted := convert_cmyk_to_srgb(np.asarray(image), profile)) is not None:
        rgb = converted
    else:
        opaque = (image.convert("RGBA") if image.mode in ("P", "PA") else image).convert(
            "L" if image.mode == "LA" else "RGB"
        )
        rgb = _convert_samples(np.asarray(opaque), profile)
    # Read after the pixels: Pillow applies a TIFF's orientation while loading, and then removes the tag.
    return ImagePyramid(rgb, _read_orientation(image))


def _convert_samples(
    samples: Pixels, profile: bytes | None, max_value: int | None = None, *, is_inverted: bool = False
) -> Pixels:
    if profile and (max_value or is_inverted):
        samples, max_value, is_inverted = scale_samples(samples, max_value, is_inverted=is_inverted), None, False
    converted = convert_to_srgb(samples, profile)
    return scale_samples(samples, max_value, is_inverted=is_inverted) if converted is None else converted


def _open_with_pillow(content: bytes, image_format: str) -> Image.Image:
    """Bypass Image.open, whose process-wide size guard is below MAX_PIXELS."""
    name = "WebP" if image_format == "WEBP" else image_format.title()
    try:
        plugin = import_module("pillow_heif" if image_format == "HEIF" else f"PIL.{name}ImagePlugin")
    except ImportError:
        raise AcquisitionError(Status.UNREADABLE, str(build_missing_extra_error("HEIC", "heic"))) from None
    image: Image.Image = getattr(plugin, f"{name}ImageFile")(io.BytesIO(content))
    check_image_size(*image.size)
    return image


def _exceeds_pillow_guard(width: int, height: int) -> bool:
    """The JPEG, TIFF and WebP plugins apply the guard themselves, so other decoders read such images."""
    return width * height > (Image.MAX_IMAGE_PIXELS or MAX_PIXELS)


def _decode_with_pillow(content: bytes, image_format: str) -> ImagePyramid:
    image = _open_with_pillow(content, image_format)
    # Pillow keeps only the high byte of 16-bit color samples, which makes a 12-bit image black.
    raw_modes = str([tile.args for tile in getattr(image, "tile", ())])
    if image.mode not in ("RGB", "RGBA") or not (";16B" in raw_modes or "65535" in raw_modes) or image_format == "BMP":
        return convert_pillow_image(image)
    samples = (
        import_imagecodecs().png_decode(content)
        if image_format == "PNG"
        else _decode_with_opencv(content, cv2.IMREAD_ANYDEPTH)
    )
    return ImagePyramid(_convert_samples(samples, image.info.get("icc_profile")), _read_orientation(image))


def _decode_with_opencv(content: bytes, flags: int) -> Pixels:
    return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB | flags))


def _decode_tiff(content: bytes) -> ImagePyramid:
    content, tags = select_tiff_page(content)
    check_image_size(*(size_wh := (tags[Tag.ImageWidth], tags[Tag.ImageLength])))
    bit_depth, photometric = tags.get(Tag.BitsPerSample, [1])[0], tags.get(Tag.PhotometricInterpretation)
    is_signed = tags.get(Tag.SampleFormat, [1])[0] == _SIGNED_INTEGER
    has_raw_samples = photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) and bit_depth >= 8
    if not (_exceeds_pillow_guard(*size_wh) or (has_raw_samples and (bit_depth > 8 or is_signed))):
        with suppress(SyntaxError):  # Pillow rejects some layouts, such as CMYK with alpha
            return convert_pillow_image(_open_with_pillow(content, "TIFF"))
    samples = import_imagecodecs().tiff_decode(content, asrgb=not has_raw_samples)
    if has_raw_samples and samples.ndim == 3 and tags.get(Tag.PlanarConfiguration) == _SEPARATE_PLANES:
        samples = samples.transpose(1, 2, 0)
    max_value = 2**bit_depth - 1 if has_raw_samples and bit_depth % 8 else None
    is_inverted = has_raw_samples and photometric == _WHITE_IS_ZERO
    rgb = _convert_samples(samples, tags.get(Tag.InterColorProfile), max_value, is_inverted=is_inverted)
    orientation = tags.get(Tag.Orientation, 1)
    # libtiff's conversion to RGB applies an orientation's flips, but never its transposition.
    return ImagePyramid(rgb, orientation if has_raw_samples else {5: 5, 6: 7, 7: 5, 8: 7}.get(orientation, 1))


def _decode_webp(content: bytes) -> ImagePyramid:
    chunks = read_webp_chunks(content)
    check_image_size(*(size_wh := read_webp_size(chunks)))
    if not _exceeds_pillow_guard(*size_wh):
        return convert_pillow_image(_open_with_pillow(content, "WEBP"))
    rgb = _convert_samples(import_imagecodecs().webp_decode(content, index=0), bytes(chunks.get(b"ICCP", b"")))
    return ImagePyramid(rgb, _read_orientation(bytes(chunks.get(b"EXIF", b""))))


def _decode_jpeg(content: bytes, min_short_side: float) -> ImagePyramid:
    header = jpeg_stream.read_header(content)
    check_image_size(*(size_wh := (header.width, header.height)))
    orientation, profile = _read_orientation(header.exif), header.icc_profile
    if header.bit_depth != 8:
        max_value = 2**header.bit_depth - 1 if header.bit_depth < 16 else None
        return ImagePyramid(
            _convert_samples(import_imagecodecs().jpeg_decode(content), profile, max_value), orientation
        )
    reduction = next((factor for factor in (8, 4, 2) if min(size_wh) / factor >= max(min_short_side, 16)), 1)
    is_cmyk = header.channel_count == 4
    color_space = (
        "cmyk" if is_cmyk else "gray" if header.channel_count == 1 and requires_conversion(profile, 1) else "rgb"
    )
    options = {"min_width": -(-header.width // reduction), "min_height": -(-header.height // reduction)}
    samples = _decode_jpeg_strictly(content, colorspace=color_space, min_factor=reduction, **options)
    if samples is not None and not is_cmyk:
        return ImagePyramid(_convert_samples(samples, profile), orientation, reduction, size_wh)
    if _exceeds_pillow_guard(*size_wh):
        return ImagePyramid(
            _convert_samples(_decode_with_opencv(content, cv2.IMREAD_IGNORE_ORIENTATION), profile), orientation
        )
    return convert_pillow_image(_open_with_pillow(content, "JPEG"))


def _decode_jpeg_strictly(content: bytes, **options: Any) -> Pixels | None:
    """Raise if libjpeg finds the compressed pixels damaged. Return None for an unsupported chroma subsampling."""
    with suppress(ValueError):
        return np.asarray(simplejpeg.decode_jpeg(content, **options))
    repaired = jpeg_stream.repair_stream(content)
    try:
        return np.asarray(simplejpeg.decode_jpeg(repaired, **options))
    except ValueError as error:
        if jpeg_stream.is_padding_warning(str(error), repaired):
            return np.asarray(simplejpeg.decode_jpeg(repaired, strict=False, **options))
        if re.search("corrupt|premature|inconsistent", str(error), re.IGNORECASE):
            raise
    return None


def _read_orientation(source: Image.Image | bytes) -> int:
    """`source` is an image or an EXIF block. A garbled block means no orientation."""
    if not source:
        return 1
    with suppress(SyntaxError, ValueError, TypeError, OSError, struct.error):
        if isinstance(source, bytes):
            (tags := Image.Exif()).load(source)
        else:
            tags = source.getexif()
        if isinstance(orientation := tags.get(Tag.Orientation), int):
            return orientation
    return 1


def check_image_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE_LENGTH:
        limits = f"{MAX_PIXELS // 10**6} megapixels and {MAX_SIDE_LENGTH:,} pixels per side"
        raise AcquisitionError(Status.TOO_LARGE, f"{width}×{height} pixels; the limits are {limits}")
