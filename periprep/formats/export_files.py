"""An ONNX export: `model.onnx`, and `model.json` with everything needed to use it."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec

from periprep.atomic_io import write_atomically
from periprep.enums import Flip, Side
from periprep.errors import InputError
from periprep.formats.crop_config import CropConfig
from periprep.formats.documents import write_json
from periprep.formats.migrations import EXPORT_METADATA
from periprep.formats.run_config import FusionConfig
from periprep.formats.run_directory import Run
from periprep.formats.threshold_file import Calibration, read_calibration
from periprep.imaging.flips import FLIP_DESCRIPTIONS, get_side_flip

ONNX_MODEL_FILENAME, ONNX_METADATA_FILENAME = "model.onnx", "model.json"
ONNX_INPUT_NAME, ONNX_OUTPUT_NAME = "crops", "embeddings"
ONNX_PAIRS_INPUT, ONNX_SIDES_INPUT, ONNX_JOINT_OUTPUT = "pairs", "is_right", "joint_embeddings"
_JOINT_NOTES = {
    ONNX_PAIRS_INPUT: "An optional input: int64, with the crop indices of L and R for each image that has both.",
    ONNX_JOINT_OUTPUT: "An output, with one row for each pair. It is a third term of the fusion, whose weight in each "
    "image is sqrt(2 * joint_weight * wL * wR). Use the threshold two_eyes_joint with it, and two_eyes without.",
}
_FACE_MODEL_NOTES = {ONNX_SIDES_INPUT: "A required input: bool, one for each crop."}


def write_export(directory: Path, run: Run, model: bytes, embedding_dim: int) -> None:
    config, crop, calibration = run.config, run.config.crop, read_calibration(run)
    normalization = "Applied inside the model. It determines the embedding's length, so do not rescale embeddings."
    metadata = {
        "model_id": run.model_id,
        "onnx_sha256": hashlib.sha256(model).hexdigest(),
        "region": crop.roi,
        "size": crop.size,
        "flip": crop.flip,
        "flip_by_side": {side.value: get_side_flip(side, crop.flip) for side in Side},
        "flip_note": FLIP_DESCRIPTIONS[crop.flip],
        "sides": [config.side] if config.side else list(Side),
        "input": {"name": ONNX_INPUT_NAME, "shape": ["batch", 3, *[crop.size] * 2], "type": "float32", "order": "RGB"},
        "scaling": {"divide_by": 255, "note": "Input standardization is applied inside the model."},
        "output": {"name": ONNX_OUTPUT_NAME, "shape": ["batch", embedding_dim]},
        "score": "The dot product of two embeddings of the same side. A score at or above the threshold is a match.",
        "score_normalisation": normalization if config.network.normalization else None,
        "fusion": {
            "score": "sum(wA * wB * score) / sum(wA * wB), over L and R",
            "weight": "max(cos(away + outward_degrees), least_facing) ** facing_power; away is yaw for R, -yaw for L",
            "stand_in": "Where away exceeds stand_in_yaw, embed the other eye's mirror image, flipped as this side.",
            **config.fusion.to_document(),
        },
        "joint": _JOINT_NOTES if config.has_adapter else None,
        "face_model": config.face_model and _FACE_MODEL_NOTES,
        "thresholds": calibration and _serialize_thresholds(run, calibration),
    }
    write_json(directory / ONNX_METADATA_FILENAME, EXPORT_METADATA.add_version(metadata))
    write_atomically(directory / ONNX_MODEL_FILENAME, model)


def parse_export_settings(document: dict[str, Any], path: Path) -> tuple[CropConfig, FusionConfig] | None:
    """Return None unless `document` is the metadata of an export."""
    if "onnx_sha256" not in document:
        return None
    try:
        document = EXPORT_METADATA.migrate(document, path)
        fusion = {key: document["fusion"][key] for key in FusionConfig().to_document() if key in document["fusion"]}
        return CropConfig(document["region"], document["size"], Flip(document["flip"])), msgspec.convert(
            fusion, FusionConfig
        )
    except KeyError, TypeError, ValueError:
        raise InputError(f"The JSON file of {path} is corrupt. Export the run again.") from None


def is_export_of(directory: Path, run: Run) -> bool:
    path = directory / ONNX_METADATA_FILENAME
    return path.is_file() and str(run.model_id).encode() in path.read_bytes()


def read_exported_model(run: Run) -> bytes | None:
    """Return None unless the run directory holds an intact export of the run's weights."""
    if not (is_export_of(run.directory, run) and (run.directory / ONNX_MODEL_FILENAME).is_file()):
        return None
    if not run.config.is_standalone:
        run.read_weights()  # a corrupt run is rejected with either runtime
    metadata = EXPORT_METADATA.migrate(run.read_json(ONNX_METADATA_FILENAME), run.directory / ONNX_METADATA_FILENAME)
    model = (run.directory / ONNX_MODEL_FILENAME).read_bytes()
    return model if metadata.get("onnx_sha256") == hashlib.sha256(model).hexdigest() else None


def update_exported_thresholds(run: Run, calibration: Calibration) -> None:
    if (path := run.directory / ONNX_METADATA_FILENAME).exists():
        write_json(
            path, run.read_json(ONNX_METADATA_FILENAME) | {"thresholds": _serialize_thresholds(run, calibration)}
        )


def _serialize_thresholds(run: Run, calibration: Calibration) -> dict[str, Any]:
    document: dict[str, Any] = {"conditions": calibration.conditions and calibration.conditions.to_document()}
    # Two-eye thresholds hold only for the score they were estimated on. Without its joint term, one eye's are safe.
    eye_counts = (
        {"one_eye": 1, "two_eyes": 1, "two_eyes_joint": 2} if run.config.has_adapter else {"one_eye": 1, "two_eyes": 2}
    )
    for key, table in ((key, calibration.get_table(count)) for key, count in eye_counts.items()):
        by_fmr = dict(zip(map(str, table.fmrs), table.thresholds, strict=True))
        document[key] = {"value": by_fmr[str(table.default_fmr)], "fmr": table.default_fmr, "by_fmr": by_fmr}
        document[key]["impostor_mean"] = table.impostor_mean
    return document
