"""The whole `crop` process beside the stock MediaPipe script, alternately."""

from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import (
    MUCT,
    PERIPREP,
    WORK_DIRECTORY,
    compute_median_usage,
    create_symlink_directory,
    list_london_images,
    measure_median_seconds,
    measure_process,
    reset_directory,
)
from periprep.cropping.pipeline import crop_file
from periprep.formats.crop_config import CropConfig
from tests import reference
from tests.support import DATA, read_dataframe, write_file

ROUNDS = 3


@cache
def generate_sensor_noise():
    noise = np.random.default_rng(0).standard_normal((4096, 2976, 1), np.float32)
    return np.rint(noise * 3.2).astype(np.int16).repeat(3, axis=2)


def encode_12_megapixels(bgr, number):
    """A 2976×3968 JPEG of about 2 MB."""
    large = cv2.resize(bgr[:, 169:1181], (2976, 3968), interpolation=cv2.INTER_CUBIC)
    noisy = cv2.add(large, generate_sensor_noise()[number % 128 :][:3968], dtype=cv2.CV_8U)
    return cv2.imencode(".jpg", noisy, (cv2.IMWRITE_JPEG_QUALITY, 90))[1].tobytes()


def generate_12_megapixel_images():
    directory = WORK_DIRECTORY / "12mp"
    for number, image_path in enumerate(list_london_images("front", "3quarter")):
        if not (path := directory / image_path.parent.name / image_path.name).exists():
            write_file(path, encode_12_megapixels(cv2.imread(str(image_path)), number))
    return directory


def generate_faceless_images():
    """London's portraits below the chin, as 12-megapixel JPEGs."""
    directory = WORK_DIRECTORY / "12mp-faceless"
    for image_path in list_london_images("neutral_front")[1::4]:
        if not (path := directory / "none" / image_path.name).exists():
            write_file(path, encode_12_megapixels(cv2.imread(str(image_path))[1130:], 0))
    return directory


def time_stock(raw):
    script = Path(__file__).with_name("stock_crop.py")
    return measure_process(reference.PYTHON, script, raw, reset_directory("stock-out"))


def compare_with_stock(name, raw, *flags):
    stock_usages, usages = [], []
    for _ in range(ROUNDS):
        stock_usages.append(time_stock(raw))
        usages.append(measure_process(PERIPREP, "crop", raw, reset_directory("out"), *flags))
    ratios = sorted(stock.seconds / usage.seconds for stock, usage in zip(stock_usages, usages, strict=True))
    table = read_dataframe(WORK_DIRECTORY / "out")
    rerun_usage = measure_process(PERIPREP, "crop", raw, WORK_DIRECTORY / "out")
    print(
        f"{name} ({len(table) // 2} images): periprep {compute_median_usage(usages)}; "
        f"stock {compute_median_usage(stock_usages)}; {np.median(ratios):.2f}× ({ratios[0]:.2f} to {ratios[-1]:.2f}); "
        f"{(table.status == 'ok').mean():.1%} of eyes; rerun {rerun_usage}",
        flush=True,
    )


def compare_stored_landmarks():
    measure_process(PERIPREP, "crop", MUCT, first := reset_directory("first-out"))
    compare_with_stock("MUCT with --landmarks", MUCT, "--roi", "wide", "--landmarks", first)


def measure_faceless_images():
    durations = [
        measure_median_seconds(partial(crop_file, path, CropConfig()), 3)
        for path in generate_faceless_images().glob("*/*")
    ]
    print(f"12 megapixels without a face, on one core: {np.mean(durations):.2f} s for each image")


def main():
    london = create_symlink_directory("london", list_london_images("front", "3quarter"))
    compare_with_stock("MUCT", MUCT, "--roi", "wide")
    compare_with_stock("MUCT, upper", MUCT)
    compare_with_stock("London", london, "--roi", "wide")
    compare_with_stock("12 megapixels", generate_12_megapixel_images(), "--roi", "wide")
    for name in ("lfw", "mfr2"):
        compare_with_stock(name.upper(), DATA / name / "photos", "--roi", "wide", "--faces", "center")
    compare_stored_landmarks()
    measure_faceless_images()
