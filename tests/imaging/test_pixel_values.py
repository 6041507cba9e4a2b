"""Every way of storing an image decodes to the pixels of the plain file."""

import io
import struct

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image

import periprep
from periprep.acquisition import AcquisitionError
from periprep.imaging.decoding import decode_image
from periprep.imaging.sample_range import convert_to_rgb8

RGB = cv2.resize(np.random.default_rng(0).integers(40, 216, (8, 8, 3), np.uint8), (96, 96))
GRAY = RGB[..., 1].copy()
WIDE_GRAY = GRAY.astype(np.uint16) * 257


def encode_image(samples, image_format, **options):
    Image.fromarray(samples).save(file := io.BytesIO(), image_format, **options)
    return file.getvalue()


def compute_error(content, expected):
    return np.abs(decode_image(bytes(content)).resize(len(expected)).astype(int) - np.atleast_3d(expected)).mean()


def build_exif(orientation):
    (exif := Image.Exif())[0x0112] = orientation
    return exif.tobytes()


def insert_jpeg_segment(jpeg, marker, body):
    return bytes(jpeg[:2]) + struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body + bytes(jpeg[2:])


@pytest.mark.parametrize("defect", [np.s_[5, 7], np.s_[0, 0], np.s_[20:22, 30:32], np.s_[:, 0]])
@pytest.mark.parametrize(
    ("max_value", "stuck_value", "dtype"),
    [(1023, 65535, "u2"), (4095, 65535, "u2"), (1, 1.6, "f4"), (1, 1e6, "f4"), (1, -9999, "f4"), (255, 255.4, "f4")],
)
def test_stuck_pixels_do_not_change_other_pixels(max_value, stuck_value, dtype, defect):
    samples = (GRAY / 255 * max_value).astype(dtype)
    samples[defect], is_intact = stuck_value, np.ones(GRAY.shape, bool)
    is_intact[defect] = False
    for rgb in (convert_to_rgb8(samples), decode_image(encode_image(samples, "TIFF")).resize(96)):
        assert np.array_equal(rgb[is_intact][:, 0], GRAY[is_intact])


@pytest.mark.parametrize("peak", [1.6, 255.4])
def test_float_image_that_exceeds_its_nominal_range_keeps_its_contrast(peak):
    samples = GRAY / GRAY.max()
    assert np.abs(convert_to_rgb8(samples * peak)[..., 0] - samples * 255).mean() < 12


def test_small_bright_region_determines_the_range():
    frame = np.pad(WIDE_GRAY[:16, :16], ((0, 500), (0, 500)))
    assert np.array_equal(convert_to_rgb8(frame)[:16, :16, 0], GRAY[:16, :16])


def test_array_with_negative_range_is_rejected():
    with pytest.raises(periprep.InputError, match="range from -1 to 1"):
        convert_to_rgb8(np.where(RGB > 128, 1.0, -1.0))


TIFF_VARIANTS = {
    "signed 16-bit": ((WIDE_GRAY.astype(int) - 2**15).astype(np.int16), {}),
    "signed 8-bit": ((GRAY.astype(int) - 128).astype(np.int8), {}),
    "12 bits in signed 16": ((WIDE_GRAY >> 4).astype(np.int16), {}),
    "float from -1 to 1": (GRAY / np.float32(127.5) - 1, {}),
    "WhiteIsZero 16-bit": (~WIDE_GRAY, {"photometric": "miniswhite"}),
    "WhiteIsZero 12 bits in 16": (4095 - (WIDE_GRAY >> 4), {"photometric": "miniswhite"}),
    "WhiteIsZero 8-bit": (~GRAY, {"photometric": "miniswhite"}),
    "BigTIFF": (WIDE_GRAY, {"bigtiff": True}),
}


@pytest.mark.parametrize("variant", TIFF_VARIANTS)
def test_tiff_sample_formats_yield_equal_pixels(variant):
    samples, options = TIFF_VARIANTS[variant]
    assert compute_error(imagecodecs.tiff_encode(samples, **options), GRAY) < 1


@pytest.mark.parametrize("big_tiff", [False, True])
def test_tiff_thumbnail_page_is_skipped(big_tiff):
    tiff = encode_image(RGB[::4, ::4], "TIFF", save_all=True, append_images=[Image.fromarray(RGB)], big_tiff=big_tiff)
    assert compute_error(tiff, RGB) == 0


def test_12_bit_jpeg_uses_its_orientation_and_declared_range():
    jpeg = imagecodecs.jpeg_encode(np.rot90(WIDE_GRAY >> 7).copy(), level=98, bitspersample=12)
    assert compute_error(insert_jpeg_segment(jpeg, 0xE1, build_exif(6)), GRAY / 8) < 1


PROPHOTO = {"whitepoint": [0.3457, 0.3585, 1], "primaries": [0.7347, 0.2653, 1, 0.1596, 0.8404, 1, 0.0366, 0.0001, 1]}
LINEAR = {"whitepoint": [0.3127, 0.329, 1], "primaries": [0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1]}


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "16-bit TIFF"])
@pytest.mark.parametrize(
    ("color_space", "parameters"),
    [
        ("rgb", PROPHOTO | {"gamma": 1.8}),
        ("rgb", LINEAR | {"gamma": 1}),
        ("gray", {"whitepoint": [0.3457, 0.3585, 1], "gamma": 1}),
    ],
)
def test_icc_profile_is_converted_to_srgb(color_space, parameters, image_format):
    profile, is_16_bit = imagecodecs.cms_profile(color_space, **parameters), image_format == "16-bit TIFF"
    expected = RGB if color_space == "rgb" else GRAY[..., None].repeat(3, axis=2)
    options = {"colorspace": "rgb", "outcolorspace": color_space, "outdtype": "u2" if is_16_bit else "u1"}
    samples = imagecodecs.cms_transform(expected, imagecodecs.cms_profile("srgb"), profile, **options)
    if is_16_bit:
        content = imagecodecs.tiff_encode(
            samples, photometric="rgb" if samples.ndim == 3 else "minisblack", iccprofile=profile
        )
    else:
        content = encode_image(samples, image_format, icc_profile=profile, quality=100, subsampling=0)
    assert compute_error(content, expected) < 1.5


@pytest.mark.parametrize(
    "profile", [imagecodecs.cms_profile("srgb"), b"0123456789abcdefRGB garbled"], ids=["sRGB", "garbled"]
)
def test_srgb_and_invalid_profiles_leave_pixels_unchanged(profile):
    assert compute_error(encode_image(RGB, "PNG", icc_profile=profile), RGB) == 0


JPEG = encode_image(RGB, "JPEG", quality=95)
SCAN_START = JPEG.index(b"\xff\xda")
INTACT_JPEGS = {
    "no end marker": JPEG[:-2],
    "padding before the end marker": JPEG[:-2] + bytes(40) + JPEG[-2:],
    "bytes between segments": JPEG[:SCAN_START] + b"junk" + JPEG[SCAN_START:],
    "unknown JFIF version": JPEG.replace(b"JFIF\0\1", b"JFIF\0\3"),
    "zero spectral range": JPEG.replace(b"\0\x3f\0", b"\0\0\0", 1),
    "garbled EXIF": insert_jpeg_segment(JPEG, 0xE1, b"Exif\0\0garbled block"),
}


@pytest.mark.parametrize("variant", INTACT_JPEGS)
def test_jpeg_with_intact_pixels_is_read_but_does_not_hide_damage(variant):
    content = INTACT_JPEGS[variant]
    assert compute_error(content, decode_image(JPEG).resize(96)) == 0
    with pytest.raises(AcquisitionError, match="corrupt"):
        decode_image(content[:-1500] + content[-700:])


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
@pytest.mark.parametrize("damage", ["repeated block", "truncation", "stray marker"])
def test_jpeg_with_corrupt_data_is_unreadable(damage, mode):
    Image.fromarray(RGB).convert(mode).save(file := io.BytesIO(), "JPEG", quality=95)
    start, end = file.getvalue()[:-1000], file.getvalue()[-1000:]
    with pytest.raises(AcquisitionError, match="Corrupt JPEG data") as error:
        decode_image(
            start + {"repeated block": start[-500:] + end, "truncation": b"", "stray marker": b"\xff\xd3" + end}[damage]
        )
    assert error.value.status == "unreadable"


def test_progressive_jpeg_without_end_marker_requires_every_scan():
    jpeg = encode_image(RGB, "JPEG", progressive=True)
    assert compute_error(jpeg[:-2], decode_image(jpeg).resize(96)) == 0
    with pytest.raises(AcquisitionError, match="Premature end"):
        decode_image(jpeg[: jpeg.rindex(b"\xff\xda")])


@pytest.mark.parametrize("image_format", ["PNG", "WEBP"])
def test_garbled_exif_is_ignored(image_format):
    assert compute_error(encode_image(RGB, image_format, exif=b"Exif\0\0garbled block", lossless=True), RGB) == 0


def test_avif_with_generic_brand_is_read():
    avif = encode_image(RGB, "AVIF", speed=10)
    assert compute_error(avif.replace(b"ftypavif", b"ftypmif1"), decode_image(avif).resize(96)) == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("image_format", "mode"),
    [*((name, "RGB") for name in ("JPEG", "WEBP", "PNG", "TIFF")), ("JPEG", "CMYK"), ("TIFF", "CMYK"), ("TIFF", "P")],
)
def test_size_limit_is_independent_of_pillow_guard(image_format, mode, monkeypatch):
    image = Image.fromarray(np.rot90(RGB)).convert(mode)
    image.save(file := io.BytesIO(), image_format, exif=build_exif(6))
    expected = np.rot90(np.asarray(image.convert("RGB")), -1)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert compute_error(file.getvalue(), expected) < 4
    monkeypatch.setattr("periprep.imaging.decoding.MAX_PIXELS", 96 * 96 - 1)
    with pytest.raises(AcquisitionError, match="96×96 pixels") as error:
        decode_image(file.getvalue())
    assert error.value.status == "too_large"


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_orientation_is_independent_of_pillow_guard(orientation, monkeypatch):
    Image.fromarray(RGB).convert("P").save(file := io.BytesIO(), "TIFF", exif=build_exif(orientation))
    expected = decode_image(file.getvalue()).resize(96)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert compute_error(file.getvalue(), expected) == 0
