"""Embedding of crops, with everything that fusion and decisions need from their pixels."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from periprep.comparison.fusion import EyeEmbeddings, compute_pose_weights, get_substitution_mask, list_eye_pairs
from periprep.enums import Flip, Side
from periprep.formats.crop_config import CropConfig
from periprep.formats.crop_files import CropReader
from periprep.formats.crop_table import CropTable
from periprep.formats.run_config import FusionConfig
from periprep.formats.run_directory import Run
from periprep.imaging.flips import apply_flip, get_side_flip, mirror_to_opposite_side
from periprep.models.runtimes import Runtime
from periprep.progress import track_progress
from periprep.quality.image_statistics import compute_image_statistics
from periprep.quality.usability import Defect, detect_defect
from periprep.types import Codes, Mask, Pixels, Vectors

_IMAGES_PER_BATCH = 32


class CropBatch(NamedTuple):
    crops: Pixels
    yaw: Vectors
    is_right: Mask
    images: Codes

    @property
    def sides(self) -> list[Side]:
        return [Side.R if value else Side.L for value in self.is_right]


def embed_crops(batch: CropBatch, roi: str, run: Run, runtime: Runtime) -> EyeEmbeddings:
    flip = run.config.crop.flip
    eyes = _embed_batch(batch, flip, run.config.fusion, runtime)
    if not all(
        np.isfinite(array).all() for array in (eyes.embeddings, eyes.mirrored_embeddings, eyes.joint_embeddings)
    ):
        raise run.build_corruption_error("the network's output is not finite")
    statistics, defect_codes = [], []
    for crop, side in zip(batch.crops, batch.sides, strict=True):
        upright = apply_flip(crop, get_side_flip(side, flip))
        defect = detect_defect(upright, side, roi, strict=not run.config.augmentation.blur_probability)
        defect_codes.append(-1 if defect is None else list(Defect).index(defect))
        statistics.append(compute_image_statistics(upright, roi))
    return replace(eyes, image_statistics=np.array(statistics), defects=np.array(defect_codes))


def embed_table(table: CropTable, run: Run, runtime: Runtime) -> EyeEmbeddings:
    return _map_batches(table, run.config.crop, partial(embed_crops, roi=table.config.roi, run=run, runtime=runtime))


def embed_with_fusion(table: CropTable, crop: CropConfig, fusion: FusionConfig, runtime: Runtime) -> EyeEmbeddings:
    """For a model that makes no decisions, so that every crop is usable."""
    return _map_batches(table, crop, partial(_embed_batch, flip=crop.flip, fusion=fusion, runtime=runtime))


def _embed_batch(batch: CropBatch, flip: Flip, fusion: FusionConfig, runtime: Runtime) -> EyeEmbeddings:
    (crops, yaw, is_right, images), sides = batch, batch.sides
    has_mirrored, pairs = get_substitution_mask(fusion, yaw, is_right), list_eye_pairs(images, is_right)
    mirrored_crops = [mirror_to_opposite_side(crops[i], sides[i], flip) for i in np.flatnonzero(has_mirrored)]
    vectors, joint = runtime(np.stack([*crops, *mirrored_crops]), np.append(is_right, ~is_right[has_mirrored]), pairs)
    joint_by_eye = np.zeros((len(crops), joint.shape[1]), np.float32)
    joint_by_eye[pairs] = joint[:, None]
    return replace(
        EyeEmbeddings.from_vectors(vectors[: len(crops)]),
        weights=compute_pose_weights(fusion, yaw, is_right),
        has_mirrored=has_mirrored,
        mirrored_embeddings=vectors[len(crops) :],
        joint_embeddings=joint_by_eye,
        joint_weight=fusion.joint_weight,
    )


def _map_batches(
    table: CropTable, crop: CropConfig, embed_batch: Callable[[CropBatch], EyeEmbeddings]
) -> EyeEmbeddings:
    """Both eyes of an image are in one batch."""
    images, yaw, is_right, chunks = table.factorize("source"), table.to_numpy("yaw"), table.is_right, []
    order = np.argsort(images, kind="stable")
    batches = list(filter(len, np.split(order, np.flatnonzero(np.diff(images[order] // _IMAGES_PER_BATCH)) + 1)))
    with track_progress("Embedding", len(table), "crops") as advance:
        for rows, crops in zip(batches, CropReader(table, crop.flip, crop.size).iter_batches(batches), strict=True):
            chunks.append(embed_batch(CropBatch(crops, yaw[rows], is_right[rows], images[rows])))
            advance(len(rows))
    eyes = EyeEmbeddings.concatenate_chunks(chunks)
    return eyes if (np.diff(order) > 0).all() else eyes.take(np.argsort(order))
