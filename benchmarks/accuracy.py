"""The default recipe, with and without a face model, beside the paper's. Finished runs are kept, so it resumes."""

import json

import numpy as np
import torch
from scipy.spatial.distance import pdist

import periprep
from benchmarks.harness import MUCT, WORK_DIRECTORY, create_symlink_directory, list_london_images
from periprep.comparison.fusion import list_eye_pairs
from periprep.enums import Flip
from periprep.formats.crop_files import CropReader
from periprep.formats.run_directory import open_run
from periprep.models.run_networks import load_network
from tests.dlib_model import write_dlib_model
from tests.support import DATA

LFW, MFR2 = DATA / "lfw" / "photos", DATA / "mfr2" / "photos"
PIPELINES = {"paper": ("tight", "paper"), "default": ("upper", "tuned"), "dlib": ("upper", "tuned")}
SEEDS = (0, 1, 2)


def prepare_crops(photos, roi):
    out = WORK_DIRECTORY / f"{photos.parent.name}-{roi}"
    if not (out / "crops.parquet").exists():
        periprep.crop(photos, out, roi=roi)
    return out


def prepare_manifest(roi, photos=MUCT):
    if not (path := WORK_DIRECTORY / f"{photos.parent.name}-{roi}.parquet").exists():
        periprep.split(prepare_crops(photos, roi), protocol="open-set", output=path)
    return path


def prepare_run(pipeline, seed=0, photos=MUCT):
    """The face model is added to the default run, which equals training with it, because it is frozen."""
    (roi, recipe), run = PIPELINES[pipeline], WORK_DIRECTORY / "runs" / f"{photos.parent.name}-{pipeline}-{seed}"
    if not (run / "metrics.json").exists():
        options = {}
        if pipeline == "dlib":
            face_model = write_dlib_model(WORK_DIRECTORY / "dlib.onnx")
            options = {"weights": prepare_run("default", seed, photos), "epochs": 0, "face_model": face_model}
        periprep.train(prepare_manifest(roi, photos), recipe=recipe, seed=seed, output=run, **options)
    return run


def prepare_london_crops(roi):
    """The frontal and three-quarter views."""
    if not ((out := WORK_DIRECTORY / f"london-all-{roi}") / "crops.parquet").exists():
        raw = create_symlink_directory("london-all", list_london_images("front", "3quarter"))
        periprep.crop(raw, out, roi=roi, pattern="{user}_*")
    return out


def load_metrics(run, name, roi):
    directory = run if name == "own" else run / name
    if not (directory / "metrics.json").exists():
        crops = prepare_crops(MFR2, roi) if name == "mfr2" else prepare_london_crops(roi)
        periprep.evaluate(run, crops, output=directory)
    return json.loads((directory / "metrics.json").read_text())


def main():
    experiments = [(MUCT, pipeline, ["london"]) for pipeline in PIPELINES]
    for photos, pipeline, names in [*experiments, (LFW, "default", ["mfr2"]), (LFW, "dlib", ["mfr2"])]:
        for name in ("own", *names):
            results = [
                load_metrics(prepare_run(pipeline, seed, photos), name, PIPELINES[pipeline][0]) for seed in SEEDS
            ]
            for key in ("eer_same_side", "eer_fused"):
                values = np.array([metrics[key] for metrics in results]) * 100
                print(
                    f"{photos.parent.name}, {pipeline}, {name}, {key}: {values.mean():.2f}% ± {values.std(ddof=1):.2f}",
                    flush=True,
                )
    print(f"dlib alone on LFW: {measure_face_model_alone(prepare_run('dlib', photos=LFW)):.2%}")


def measure_face_model_alone(directory):
    """The two-eye EER of Euclidean distances on the run's canvas of both eyes, with nothing fitted."""
    run = open_run(directory)
    table, network = run.read_manifest().filter_by("split", "test"), load_network(run, torch.device("cpu"))
    pairs = list_eye_pairs(table.factorize("source"), table.is_right)
    batches = CropReader(table, Flip.NONE, table.config.size).iter_batches(map(np.ravel, np.array_split(pairs, 50)))
    strips = (network.network.convert_crops(np.concatenate([crops[::2], crops[1::2]], 2)) for crops in batches)
    vectors = np.concatenate([network.face_network.run_inputs(network.canvas(strip).numpy()) for strip in strips])
    is_genuine, scores = pdist(table.factorize("user_id")[pairs[:, :1]]) == 0, -pdist(vectors)
    return periprep.eer(scores[is_genuine], scores[~is_genuine])
