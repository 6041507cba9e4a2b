"""`train --face-model`, with dlib's network."""

import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import periprep
from periprep.formats.crop_config import CropConfig
from periprep.formats.run_directory import open_run
from periprep.models.face_canvas import FaceCanvas
from periprep.models.face_model_files import load_face_model_file
from periprep.models.onnx_export import convert_to_onnx
from periprep.models.run_networks import load_network
from periprep.models.runtimes import load_onnx_runtime
from periprep.training.recipes import RECIPES
from tests import dlib_model
from tests.evaluation.test_models import write_flatten_model
from tests.support import copy_subjects, require_dependency

CROPS = np.random.default_rng(0).integers(256, size=(2, 48, 48, 3), dtype=np.uint8)
IS_RIGHT, PAIRS = np.array([False, True]), np.array([[0, 1]])


@pytest.fixture(scope="module")
def face_run(muct, tmp_path_factory):
    """It has its own joint embedding too. The face model's file is deleted after training."""
    require_dependency(dlib_model.find_weights(), "the face_recognition_models package")
    directory = tmp_path_factory.mktemp("face")
    periprep.crop(copy_subjects(muct, directory / "raw", slice(120, 160), 3), directory / "out", size=48)
    periprep.split(directory / "out", output=directory / "manifest.parquet", test_fraction=0.12)
    path = dlib_model.write_dlib_model(directory / "dlib_resnet.onnx")
    options = {"backbone": "test_resnet", "weights": "none", "epochs": 0, "pictures": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(RECIPES, "tuned", replace(RECIPES["tuned"], min_large_set_subjects=2))
        periprep.train(directory / "manifest.parquet", face_model=path, output=directory / "run", **options)
    path.unlink()
    return directory / "run"


def test_face_model_separates_subjects_without_training(face_run):
    metrics = json.loads((face_run / "metrics.json").read_text())
    assert metrics["eer_fused"] < 0.1
    assert metrics["at_threshold"]["missed_target"] is False
    assert "face model's is not checked" in metrics["model"]["training_set"]


def test_one_eye_embedding_ignores_other_eye(face_run):
    network = load_network(open_run(face_run), torch.device("cpu"))
    (eyes, joint), (changed_eyes, changed_joint) = (
        network.embed_eyes(np.stack([CROPS[0], other]), IS_RIGHT, PAIRS) for other in (CROPS[1], CROPS[1] // 3)
    )
    assert changed_eyes[0] == pytest.approx(eyes[0], abs=1e-6)
    assert np.abs(changed_joint - joint).max() > 0.001


def test_export_is_one_model_with_equal_decisions(face_run, tmp_path):
    run, raw = shutil.copytree(face_run, tmp_path / "run"), face_run.parent / "raw"
    first, second = sorted(next(raw.iterdir()).iterdir())[:2]
    expected = periprep.verify(run, first, second)
    onnx.checker.check_model(periprep.export(run).model)
    (run / "face_model.onnx").unlink()
    assert periprep.verify(run, first, second).score == pytest.approx(expected.score, abs=1e-4)
    identifier = periprep.Identifier(run, copy_subjects(raw, tmp_path / "enrolled", slice(20), 1))
    candidates = {candidate.user_id: candidate.score for candidate in identifier.identify(second, top=20).candidates}
    assert candidates[first.parent.name] == pytest.approx(expected.score, abs=1e-4)
    outputs = onnxruntime.InferenceSession(run / "model.onnx").run(
        None, {"crops": np.zeros((1, 3, 48, 48), "f4"), "is_right": np.array([True])}
    )
    assert [len(output) for output in outputs] == [1, 0]
    (run / "model.onnx").unlink()
    with pytest.raises(periprep.RunError, match=r"face_model\.onnx is missing"):
        periprep.verify(run, first, second)


def test_fixed_batch_model_with_json_file_exports(face_run, tmp_path):
    path = write_flatten_model(tmp_path / "other.onnx", [1, 12, 12, 3])
    path.with_suffix(".json").write_text('{"mean": 128, "std": 64, "eye_centers": [[3, 5], [8, 5]]}')
    options = {"recipe": "paper", "backbone": "test_resnet", "weights": "none", "epochs": 0, "side": "L"}
    run = open_run(
        periprep.train(face_run.parent / "manifest.parquet", face_model=path, output=tmp_path / "run", **options).folder
    )
    network = load_network(run, torch.device("cpu"))
    exported = load_onnx_runtime(convert_to_onnx(network, run))(CROPS, IS_RIGHT, PAIRS)
    assert exported[0] == pytest.approx(network.embed_eyes(CROPS, IS_RIGHT, PAIRS)[0], abs=1e-4)


@pytest.mark.parametrize(("name", "expected_range"), [("w600k_r50", (-1, 1)), ("face_recognition_sface", (0, 255))])
def test_eyes_are_placed_and_scaled_by_convention(name, expected_range, tmp_path):
    path = write_flatten_model(tmp_path / f"{name}.onnx", [1, 3, 112, 112])
    canvas = FaceCanvas(load_face_model_file(str(path), None).open_network(), CropConfig(size=100))
    strip = torch.zeros(1, 3, 100, 200)
    strip[:, 0, 70:80, 53:63] = strip[:, 2, 70:80, 137:147] = 1  # around each eye of the upper region
    red, _, blue = image = canvas(strip)[0].numpy()
    assert (image.min(), image.max()) == pytest.approx(expected_range, abs=0.01)
    centers = [np.tensordot(np.indices(c.shape), c - c.min()) / (c - c.min()).sum() for c in (red, blue)]
    assert np.array(centers) == pytest.approx(np.array([[51.7, 38.29], [51.5, 73.53]]), abs=0.2)


def test_invalid_face_models_are_rejected_before_writing(small_manifest, tmp_path):
    unknown = write_flatten_model(tmp_path / "unknown.onnx", [1, 3, 112, 112])
    for location, message in (
        (unknown, "convention of .* is not known"),
        (tmp_path / "absent.onnx", "is not a file"),
        (small_manifest, "Cannot load"),
        ("hf:Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx", "must have one input, a batch of images"),
    ):
        with pytest.raises(periprep.InputError, match=message):
            periprep.train(small_manifest, face_model=location, output=tmp_path / "run")
    assert not (tmp_path / "run").exists()
