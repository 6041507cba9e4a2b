"""A table of embeddings as a model. The embeddings, not the crops, decide which images were acquired."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from periprep.acquisition import Status
from periprep.codes import find_first_indices
from periprep.comparison.fusion import EyeEmbeddings, compute_pose_weights
from periprep.enums import Side
from periprep.errors import InputError
from periprep.evaluation.evaluated_model import EvaluatedModel, ModelSummary
from periprep.formats.crop_table import CropTable
from periprep.formats.foreign_embeddings import EmbeddingFile, read_embedding_file
from periprep.formats.run_config import FusionConfig
from periprep.formatting import format_count, format_truncated_list
from periprep.progress import logger
from periprep.sources.labels import IS_LEFT_BY_NAME
from periprep.tables.identities import update_derived_columns
from periprep.tables.image_tables import build_table_from_columns, load_image_table
from periprep.tables.source_lookup import SourceLookup
from periprep.types import Indices

_NO_EMBEDDING = "no_embedding"
_ROW_COLUMN = "embedding"  # holds the index of the row's embedding
# The length of a run's embedding is part of its score normalization, and is within these limits.
_MIN_OWN_LENGTH, _MAX_OWN_LENGTH = 0.2, 1.001


def load_stored_embeddings(path: Path, table_path: Path | None) -> tuple[EvaluatedModel, CropTable, bool]:
    """Also return the images with one row for each embedding or failure, and whether all failures are known."""
    file = read_embedding_file(path)
    stored = build_table_from_columns(file.rows, path)
    if table_path is None or (table_path.exists() and table_path.samefile(path)):
        images, is_complete = stored, True
    else:
        images, is_complete = load_image_table(table_path, stored.list_unique("source"))
    table = _attach_embeddings(images, stored, file)
    is_whole_image = not table.is_valid("side").any()
    if is_whole_image:
        table = table.assign_columns(side=pa.repeat(Side.L.value, len(table)))
    is_own = file.fusion is not None and _MIN_OWN_LENGTH <= file.embeddings.lengths.max() <= _MAX_OWN_LENGTH
    fusion = file.fusion if is_own and file.fusion else FusionConfig()

    def embed_table(crops: CropTable) -> EyeEmbeddings:
        rows = crops.to_numpy(_ROW_COLUMN)
        eyes = EyeEmbeddings.from_vectors(vectors := file.embeddings.directions[rows])
        if not is_own:
            return eyes
        vectors *= file.embeddings.lengths[rows, None]
        eyes = replace(eyes, weights=compute_pose_weights(fusion, stored.to_numpy("yaw")[rows], crops.is_right))
        if file.mirrored and (has_mirrored := file.mirrored.is_valid[rows]).any():
            mirrored = file.mirrored.take_vectors(rows[has_mirrored])
            eyes = replace(eyes, has_mirrored=has_mirrored, mirrored_embeddings=mirrored)
        if file.joint:
            eyes = replace(eyes, joint_embeddings=file.joint.take_vectors(rows), joint_weight=fusion.joint_weight)
        return eyes

    unit, score = "image" if is_whole_image else "eye", "dot product" if is_own else "cosine"
    description = f"{file.embeddings.directions.shape[1]:,} numbers for each {unit}, compared by {score}"
    model_id = hashlib.sha256(file.embeddings.directions).hexdigest()
    summary = ModelSummary(path.name, "embeddings", description)
    model = EvaluatedModel(summary, model_id, embed_table, fusion, is_whole_image=is_whole_image)
    return model, update_derived_columns(table), is_complete


def _attach_embeddings(images: CropTable, stored: CropTable, file: EmbeddingFile) -> CropTable:
    first_rows = find_first_indices(images.factorize("source"))
    lookup = SourceLookup(images.list_unique("source"))
    image_indices = lookup.find_indices(stored.list_unique("source"), stored.path)[stored.factorize("source")]
    if not len(embedded := np.flatnonzero((image_indices >= 0) & file.embeddings.is_valid)):
        examples = (format_truncated_list(table.list_unique("source"), 2) for table in (stored, images))
        raise InputError(
            "{} has no embedding for an image of {}. Their sources are {}; and {}.".format(
                stored.path, images.path, *examples
            )
        )
    if unlisted := stored.select("source").take(image_indices < 0).list_unique("source"):
        logger.info(f"Skipped {format_count(len(unlisted), 'image')} that {images.path} does not list.")
    # An image's first row in the file may state why it has no embedding.
    causes = np.full(len(first_rows), _NO_EMBEDDING, object)
    for table, indices in ((images, images.factorize("source")), (stored, image_indices)):
        has_cause = table.is_valid("status") & ~table.is_in("status", Status.OK) & (indices >= 0)
        causes[indices[has_cause]] = table.select("status").take(has_cause).to_list("status")
    failed = np.setdiff1d(np.arange(len(first_rows)), image_indices[embedded])
    table = images.take(first_rows[np.concatenate([image_indices[embedded], failed])])
    sides = stored.rows["side"].take(embedded)
    if sides.null_count == len(sides) and images.config.is_precropped:
        sides = table.rows["side"][: len(embedded)]
    table = table.assign_columns(
        side=pa.array([*_normalize_sides(sides, stored.path), *[None] * len(failed)], pa.string()),
        status=pa.array([*[Status.OK.value] * len(embedded), *causes[failed]], pa.string()),
        crop=pa.nulls(len(table), pa.string()),
        **{_ROW_COLUMN: np.concatenate([embedded, np.full(len(failed), -1)])},
    )
    return table.take(_sort_rows(table, stored.path))


def _normalize_sides(sides: pa.ChunkedArray, path: Path) -> list[str | None]:
    """Only equal sides matter here, so the viewpoint of `left` does not."""
    values = sides.unique().to_pylist()
    is_left = {value: IS_LEFT_BY_NAME.get((value or "").strip().lower()) for value in values}
    if any(values) and (invalid := [value for value in values if is_left[value] is None]):
        raise InputError(f"Column side of {path} must be L, R, left or right in every row, got {invalid[0]!r}.")
    return [{True: Side.L.value, False: Side.R.value, None: None}[is_left[value]] for value in sides.to_pylist()]


def _sort_rows(table: CropTable, path: Path) -> Indices:
    order = np.asarray(pc.sort_indices(table.rows, [("source", "ascending"), ("side", "ascending")]), np.int64)
    keys = (2 * table.factorize("source") + table.is_right)[order]
    if len(repeated := order[1:][keys[1:] == keys[:-1]]):
        sources = format_truncated_list(table.take(repeated).list_unique("source"))
        raise InputError(f"{path} has several embeddings for {sources}. Keep one for each source and side.")
    return order
