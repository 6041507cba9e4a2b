"""Decoding of valid and corrupt files in every format."""

import io
import os
import struct
import sys
import zlib

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

import periprep
from periprep.cropping.pipeline import crop_file
from periprep.formats.crop_config import CropConfig
from periprep.imaging.decoding import decode_image
from periprep.sources.input_files import MAX_FILE_BYTES
from periprep.sources.listing import list_inputs
from tests.support import read_dataframe, read_rgb, run_cli, write_file

pillow_heif.register_heif_opener()


def create_encoder(image_format, mode="RGB", **options):
    def encode_image(rgb):
        Image.fromarray(rgb).convert(mode).save(file := io.BytesIO(), image_format, **options)
        return file.getvalue()

    return encode_image


def create_16_bit_encoder(extension, bits, channels):
    return lambda rgb: cv2.imencode(extension, rgb[..., channels].astype(np.uint16) << bits - 8)[1].tobytes()


ENCODERS = {
    **{
        image_format: create_encoder(image_format)
        for image_format in ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "HEIF", "AVIF")
    },
    **{f"PNG {mode}": create_encoder("PNG", mode) for mode in ("L", "P", "RGBA", "LA")},
    **{
        f"{image_format} {mode}": create_encoder(image_format, mode)
        for image_format in ("JPEG", "TIFF")
        for mode in ("L", "CMYK")
    },
    **{
        f"{image_format} {bits}-bit grey": create_16_bit_encoder(image_format, bits, 1)
        for image_format in (".png", ".tif", ".pgm")
        for bits in (10, 12, 16)
    },
    **{
        f"{image_format} {bits}-bit": create_16_bit_encoder(image_format, bits, [2, 1, 0])
        for image_format in (".png", ".tif", ".ppm")
        for bits in (12, 16)
    },
    "PGM": create_encoder("PPM", "L"),
    "progressive JPEG": create_encoder("JPEG", progressive=True),
    "12-bit JPEG": lambda rgb: imagecodecs.jpeg_encode(rgb.astype(np.uint16) << 4, bitspersample=12),
    "floating-point TIFF": lambda rgb: imagecodecs.tiff_encode(rgb / np.float32(255), photometric="rgb"),
}


def assert_same_eyes(path, original):
    eyes, expected_eyes = (crop_file(source, CropConfig("wide")).crops for source in (path, original))
    for eye, expected in zip(eyes, expected_eyes, strict=True):
        assert eye.metadata.status == "ok", eye.metadata.detail
        assert [
            getattr(eye.metadata, axis) - getattr(expected.metadata, axis) for axis in ("center_x", "center_y")
        ] == pytest.approx([0, 0], abs=4.5)
        assert eye.rgb.mean() == pytest.approx(expected.rgb.mean(), rel=0.35)
        assert np.corrcoef(eye.rgb.mean(axis=2).ravel(), expected.rgb.mean(axis=2).ravel())[0, 1] > 0.85


@pytest.mark.parametrize("encoding", ENCODERS)
def test_every_encoding_yields_equivalent_crops(encoding, face_rgb, image_path, tmp_path):
    assert_same_eyes(write_file(tmp_path / "no extension", bytes(ENCODERS[encoding](face_rgb))), image_path)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_exif_orientation_is_applied(image_format, orientation, face_rgb, image_path, tmp_path):
    inverse_image = Image.fromarray(face_rgb)
    inverse_image.getexif()[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(np.asarray(ImageOps.exif_transpose(inverse_image)))
    encoder_options = {"AVIF": {"speed": 10}, "HEIF": {"enc_params": {"preset": "ultrafast"}}}.get(image_format, {})
    assert_same_eyes(
        write_file(tmp_path / "image", stored, format=image_format, exif=exif.tobytes(), **encoder_options), image_path
    )


def read_reference_pixels(path):
    """Decode with OpenCV, except the files that it rejects or leaves multiplied by their alpha.

    The CMYK TIFF and the 12-bit JPEG have plain counterparts in the corpus.
    """
    if path.name.startswith(("hpredict", "rgb32f")):
        samples = imagecodecs.tiff_decode(path.with_name(path.name.replace("_cmyk", "")).read_bytes())
        if samples.dtype == np.uint8:  # with premultiplied alpha
            return samples[..., :3] * (255 / samples[..., 3:].clip(min=1))
        return (samples * 255).clip(0, 255)
    return cv2.imread(path.with_name(path.name.replace("testorig12", "testorig")), cv2.IMREAD_COLOR_RGB)


def test_every_valid_file_decodes_to_reference_pixels(data):
    def compute_block_means(pixels):
        return np.atleast_3d(cv2.resize(pixels.astype(np.float32), (8, 8), interpolation=cv2.INTER_AREA))

    images = list_inputs(data / "formats").images
    assert len(images) == 197
    for source, *_ in images:
        path = data / "formats" / source
        image, expected = decode_image(path.read_bytes()), read_reference_pixels(path)
        height, width = expected.shape[:2]
        assert image.size_wh == (width, height), source
        actual = image.warp_affine(np.eye(3), max(width, height))[:height, :width]
        assert np.abs(compute_block_means(actual) - compute_block_means(expected)).mean() < 2, source


def test_reduced_and_full_decoding_yield_equivalent_crops(london, tmp_path):
    large = cv2.resize(read_rgb(london / "neutral_front" / "001_03.jpg"), (3000, 3000), interpolation=cv2.INTER_CUBIC)
    jpeg = write_file(tmp_path / "a.jpg", large, quality=95)
    assert decode_image(jpeg.read_bytes(), 600).reduction == 4
    assert_same_eyes(jpeg, write_file(tmp_path / "a.bmp", large))


def build_png_header(width, height):
    def build_chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    return (
        b"\x89PNG\r\n\x1a\n"
        + build_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
        + build_chunk(b"IDAT", b"")
    )


def test_invalid_images_get_rows_and_non_images_are_counted(face_rgb, image_path, tmp_path):
    raw = tmp_path / "raw"
    corrupt_files = {"empty.jpg": b"", "text.jpg": b"hello", "cut.jpg": image_path.read_bytes()[:9000]}
    corrupt_files |= {
        f"cut.{image_format}": (complete := ENCODERS[image_format](face_rgb))[: len(complete) // 2]
        for image_format in ("PNG", "TIFF", "WEBP", "BMP")
    }
    large = {
        "bomb.png": build_png_header(20_000, 20_000),
        "vast.png": build_png_header(90_000, 90_000),
        "long.jpg": b"",
    }
    non_images = dict.fromkeys([".DS_Store", "._good.JPG", "Thumbs.db", "notes.txt"], b"junk")
    for name, content in (
        corrupt_files | large | non_images | {"good.JPG": image_path, "wrong.txt": image_path, "bare": image_path}
    ).items():
        write_file(raw / "p" / name, content)
    os.truncate(raw / "p" / "long.jpg", MAX_FILE_BYTES + 1)
    (raw / "p" / "dangling.jpg").symlink_to("nowhere")
    (raw / "p" / "loop").symlink_to(raw)
    os.mkfifo(raw / "p" / "pipe.jpg")

    process = run_cli("crop", raw, tmp_path / "out")

    table = read_dataframe(tmp_path / "out")
    assert dict(zip(table.source.str[2:], table.status, strict=True)) == {
        **dict.fromkeys([*corrupt_files, "dangling.jpg", "pipe.jpg"], "unreadable"),
        **dict.fromkeys(large, "too_large"),
        **dict.fromkeys(["good.JPG", "wrong.txt", "bare"], "ok"),
    }
    assert table.detail.notna().equals(table.status != "ok")
    assert "Ignored 4 non-image files" in process.stdout
    assert process.stderr == ""


def test_heic_error_names_missing_extra(face_rgb, tmp_path, monkeypatch):
    write_file(tmp_path / "raw" / "p" / "a.heic", ENCODERS["HEIF"](face_rgb))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pillow_heif", None)
        periprep.crop(tmp_path / "raw", tmp_path / "out")
    assert "'heic' extra" in read_dataframe(tmp_path / "out").detail[0]
    assert periprep.crop(tmp_path / "raw", tmp_path / "out").statuses == {"ok": 2}
