"""`crop` from MUCT to ten times MUCT, and where the time for one image goes."""

import cProfile
import pstats

import cv2

from benchmarks.cropping import generate_12_megapixel_images
from benchmarks.harness import MUCT, PERIPREP, WORK_DIRECTORY, measure_process, reset_directory
from periprep import __version__
from periprep.cropping.job import CropJob, CropTask
from periprep.formats.crop_config import CropConfig
from periprep.sources.listing import list_inputs
from tests.support import read_dataframe, write_file

STAGES = {
    "decode_image": "decoding",
    "detect_upright_faces": "detector",
    "find_faces": "mesh, confidence and further search",
    "assess_eyes": "occlusion and quality",
    "extract_eyes": "crops",
    "encode_crop": "PNG",
    "process_batch": "all",
}


def generate_tenfold_muct():
    """Each image in ten framings, so that none is a copy of another."""
    directory = WORK_DIRECTORY / "muct-tenfold"
    if not directory.exists():
        for image_path in sorted(MUCT.glob("*/*.jpg")):
            padded = cv2.copyMakeBorder(cv2.imread(str(image_path)), 0, 24, 0, 36, cv2.BORDER_REPLICATE)
            for number in range(10):
                framed = padded[number // 4 * 12 :, number % 4 * 12 :][:640, :480]
                content = cv2.imencode(".jpg", framed, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()
                write_file(directory / f"{image_path.parent.name}-{number}" / image_path.name, content)
    return directory


def main():
    for name, raw, roi in (
        ("MUCT", MUCT, "upper"),
        ("MUCT, wide", MUCT, "wide"),
        ("tenfold", generate_tenfold_muct(), "upper"),
    ):
        usage, table = (
            measure_process(PERIPREP, "crop", raw, reset_directory("out"), "--roi", roi),
            read_dataframe(WORK_DIRECTORY / "out"),
        )
        size = table.memory_usage(deep=True).sum() / 2**20
        print(f"{name}: {usage}; {usage.seconds / len(table) * 2000:.2f} ms per image; table: {size:.0f} MB in pandas")
    for name, raw in (("MUCT", MUCT), ("12 megapixels", generate_12_megapixel_images())):
        images = list_inputs(raw)[0][:200]
        job = CropJob(raw, reset_directory("out"), CropConfig(), __version__, "token")
        write_file(job.token_path, b"token")
        with cProfile.Profile() as profile:
            job.process_batch(list(map(CropTask, images)))
        durations = {
            call: usage[3] for (file, _, call), usage in pstats.Stats(profile).stats.items() if "periprep" in file
        }
        print(
            f"{name}, ms on one core:",
            {stage: round(durations[call] / len(images) * 1000, 2) for call, stage in STAGES.items()},
        )
