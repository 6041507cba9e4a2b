"""Perturbed images of subjects that the face search was not tuned on, and what reduced decoding costs in accuracy."""

from collections import Counter

import cv2
import numpy as np

import periprep
from benchmarks.accuracy import prepare_london_crops, prepare_run
from benchmarks.harness import LONDON, MUCT, WORK_DIRECTORY, list_london_images, reset_directory
from periprep.cropping.pipeline import crop_file
from periprep.formats.crop_config import CropConfig
from periprep.formatting import format_percent
from scripts.tuning_subjects import list_images
from tests import perturbations
from tests.support import read_dataframe, read_rgb, write_file


def locate_eyes(path):
    eyes = crop_file(path, CropConfig()).crops
    return np.array(
        [
            [
                getattr(eye.metadata, axis) if eye.metadata.status == "ok" else np.nan
                for axis in ("center_x", "center_y")
            ]
            for eye in eyes
        ]
    )


def list_report_sets():
    """Every second subject; the others were used for tuning."""
    pupils = {
        root / source: both
        for root in (MUCT, LONDON)
        for source, both in perturbations.read_pupils(root.parent / "pupils.csv").items()
    }
    muct = [
        image_path
        for subject in sorted(MUCT.iterdir())[1::2]
        for image_path in sorted(subject.iterdir())
        if image_path in pupils
    ]
    subjects = sorted({image_path.name[:3] for image_path in list_london_images("front")})[1::2]
    front, rotated = (
        [image_path for image_path in list_london_images(view) if image_path.name[:3] in subjects]
        for view in ("neutral_front", "3quarter")
    )
    return {
        "MUCT": [(image_path, pupils[image_path]) for image_path in muct[::7]],
        "London, frontal": [(image_path, pupils[image_path]) for image_path in front],
        # These have no published pupils, so the mesh on the unchanged image stands in.
        "London, three-quarter": [(image_path, locate_eyes(image_path)) for image_path in rotated],
    }


def measure_perturbations():
    for name, image_paths in list_report_sets().items():
        for variant in perturbations.PERTURBATIONS:
            rng, counts = np.random.default_rng(0), Counter()
            for image_path, pupils in image_paths:
                rgb, expected_pupils = perturbations.perturb_image(variant, read_rgb(image_path), pupils, rng)
                compute_eye_errors = perturbations.compute_eye_errors(
                    locate_eyes(write_file(WORK_DIRECTORY / "awkward.jpg", rgb, quality=92)), expected_pupils
                )
                counts.update(
                    placed=int((compute_eye_errors <= perturbations.MAX_CORRECT_ERROR).sum()),
                    wrong=int((compute_eye_errors > perturbations.MIN_GROSS_ERROR).sum()),
                )
            print(
                f"{name}, {variant}: {counts['placed']} of {2 * len(image_paths)} eyes placed, {counts['wrong']} wrong",
                flush=True,
            )


def measure_profiles():
    """Every second subject's profiles, as they are and with a quarter of the alterations."""
    cropped = [
        np.isfinite(
            locate_eyes(write_file(WORK_DIRECTORY / "profile.jpg", np.ascontiguousarray(view), quality=92))
        ).any()
        for index, image_path in enumerate(list_images(LONDON, 1, "*profile/*"))
        for number, view in enumerate(perturbations.build_profile_variants(read_rgb(image_path)).values())
        if number == 0 or number % 4 == index % 4
    ]
    print(f"Altered profiles: {sum(cropped)} of {len(cropped)} have an eye that is ok", flush=True)


def measure_reduced_decoding():
    raw = reset_directory("london-lossless")
    for image_path in list_london_images("front", "3quarter"):
        write_file(raw / image_path.parent.name / f"{image_path.stem}.bmp", cv2.imread(str(image_path))[..., ::-1])
    periprep.crop(raw, reset_directory("london-full"), pattern="{user}_*")
    for name, out in (
        ("reduced", prepare_london_crops("upper")),
        ("full", WORK_DIRECTORY / "london-full"),
    ):
        metrics = periprep.evaluate(prepare_run("default"), out, output=reset_directory("evaluated")).metrics
        eer = format_percent(metrics["eer_same_side"], metrics["eer_same_side_ci95"])
        print(f"London, {name} decode, {len(read_dataframe(out))} eyes: same-side EER {eer}")


def main():
    measure_perturbations()
    measure_profiles()
    measure_reduced_decoding()
