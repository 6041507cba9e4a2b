"""Embedding-table rows from an image, a video, a directory, an archive, a crop table or stored embeddings."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import batched
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec.structs import asdict

from periprep.acquisition import Status
from periprep.comparison.fusion import EyeEmbeddings
from periprep.cropping.inputs import ImageInput, crop_input
from periprep.cropping.library_settings import configure_libraries
from periprep.cropping.pipeline import CroppedImage
from periprep.enums import Side
from periprep.errors import InputError
from periprep.formats import embedding_table
from periprep.formats.crop_table import CROP_TABLE_FILENAME
from periprep.formats.embedding_table import (
    EMBEDDING_COLUMN,
    EMBEDDING_SCHEMA,
    EYE_SCHEMA,
    JOINT_COLUMN,
    MIRRORED_COLUMN,
    STATISTICS_COLUMN,
    build_vector_column,
)
from periprep.formats.frames import get_frame_source
from periprep.formats.run_directory import Run
from periprep.formats.schema import RESERVED_COLUMNS, append_text_columns
from periprep.imaging.file_types import is_archive
from periprep.inference.crop_embedding import embed_table
from periprep.inference.feature_extractor import FeatureExtractor
from periprep.progress import logger, track_progress
from periprep.quality.usability import describe_defect
from periprep.sources.exclusions import Exclusions, apply_exclusions
from periprep.sources.input_files import ImageFile
from periprep.sources.labeling import LabeledImageSet, LabelingOptions, load_labeled_images
from periprep.sources.labels import Label, list_attribute_names
from periprep.tables.loading import check_roi, load_crop_table

_TABLE_IMAGES_PER_CHUNK, _IMAGES_PER_CHUNK, _CROP_THREADS = 4096, 64, 4


def iter_embedding_chunks(
    extractor: FeatureExtractor,
    source: ImageInput,
    options: LabelingOptions,
    side: Side | str | None = None,
    subject: str | None = None,
) -> Iterator[pa.Table]:
    """`side` and `subject` are the label of a single image or video."""
    side = Side(side) if side else None
    if not isinstance(source, str | os.PathLike):
        return iter([_embed_pixels(extractor, source, side, subject)])
    if not (path := Path(source)).exists():
        raise InputError(f"{path} does not exist. Pass an image, a directory of images, or a table.")
    if embedding_table.is_embedding_table(path):
        return read_stored_embeddings(extractor.run, path)
    if (path / CROP_TABLE_FILENAME).exists() or embedding_table.is_parquet_file(path):
        return _embed_crop_table(extractor, path)
    if path.is_dir() or is_archive(path.name):
        if side:
            raise InputError("--side applies to one file. For a directory, use --eyes with --pattern or --labels.")
        image_set = load_labeled_images(path, options, extractor.crop_config.mirrored)
        return _embed_images(
            extractor, image_set if subject is None else replace(image_set, notes=[]), options.single_eye
        )
    image = ImageFile.from_path(path)
    image = image._replace(source=f"{subject}/{image.source}") if subject else image
    return _embed_images(extractor, LabeledImageSet([image], [Label(subject)], [side], []), bool(side))


def read_stored_embeddings(run: Run, source: Path, subject: str | None = None) -> Iterator[pa.Table]:
    for chunk in embedding_table.iter_row_groups(source, subject):
        model_ids = set(chunk["model_id"].unique().to_pylist())
        if model_ids - {None, run.model_id}:
            raise InputError(f"{source} holds embeddings of another run. Embed again with {run.directory}.")
        if None in model_ids:
            logger.warning(f"{source} has rows without a model_id, so their origin from this run was not checked.")
        yield chunk


def _embed_crop_table(extractor: FeatureExtractor, source: Path) -> Iterator[pa.Table]:
    table = load_crop_table(source, keep_order=True)
    check_roi(table, extractor.crop_config.roi, extractor.allow_roi_mismatch)
    chunk_indices = table.factorize("source") // _TABLE_IMAGES_PER_CHUNK  # a joint embedding needs both eyes
    for indices in np.split(np.argsort(chunk_indices, kind="stable"), np.bincount(chunk_indices).cumsum()[:-1]):
        chunk = table.take(indices)
        eyes = embed_table(chunk.filter_by("status", Status.OK), extractor.run, extractor.runtime)
        yield _append_embeddings(chunk.rows, eyes, extractor.run.model_id)


def _embed_images(extractor: FeatureExtractor, image_set: LabeledImageSet, single_eye: bool) -> Iterator[pa.Table]:
    config, image_count = extractor.get_crop_config(single_eye), len(image_set.images)
    schema = append_text_columns(EYE_SCHEMA, list_attribute_names(image_set.labels))
    for note in image_set.notes:
        logger.info(note)

    def crop_at_index(index: int) -> list[CroppedImage]:
        with configure_libraries():
            return crop_input(image_set.images[index], config, image_set.sides[index], extractor.frame_count)

    order = sorted(range(image_count), key=lambda index: image_set.images[index].storage_offset)
    thread_count = min(_CROP_THREADS, os.process_cpu_count() or 1)
    with ThreadPoolExecutor(thread_count) as pool, track_progress("Embedding", image_count, "images") as advance:
        for indices in batched(order, _IMAGES_PER_CHUNK, strict=False):
            results = pool.map(crop_at_index, indices) if image_count > 1 else map(crop_at_index, indices)
            files = [
                (image_set.images[i].source, image_set.labels[i], r) for i, r in zip(indices, results, strict=True)
            ]
            yield _embed_cropped_files(extractor, files, config.roi, schema, image_set.exclusions)
            advance(len(indices))


def _embed_pixels(extractor: FeatureExtractor, image: ImageInput, side: Side | None, subject: str | None) -> pa.Table:
    """An image in memory is named by a hash."""
    config = extractor.get_crop_config(side is not None)
    [cropped] = crop_input(image, config, side, extractor.frame_count)
    pixels = b"".join(rgb.tobytes() for _, rgb in cropped.crops if rgb is not None)
    sha256 = cropped.sha256 or hashlib.sha256(pixels).hexdigest()
    file = "/".join(filter(None, [subject, sha256[:12]])), Label(subject), [cropped._replace(sha256=sha256)]
    return _embed_cropped_files(extractor, [file], config.roi, EYE_SCHEMA, {})


def _embed_cropped_files(
    extractor: FeatureExtractor,
    files: list[tuple[str, Label, list[CroppedImage]]],
    roi: str,
    schema: pa.Schema,
    exclusions: Exclusions,
) -> pa.Table:
    rows, images = [], []
    for source, label, cropped_images in files:
        for cropped in cropped_images:
            names = {"source": get_frame_source(source, cropped.frame_index), "sha256": cropped.sha256}
            columns = label.to_columns(source) | names
            eye_rows = [apply_exclusions(asdict(crop.metadata) | columns, exclusions) for crop in cropped.crops]
            images.append(
                [crop for crop, row in zip(cropped.crops, eye_rows, strict=True) if row["status"] is Status.OK]
            )
            rows += eye_rows
    batches = batched(images, _IMAGES_PER_CHUNK, strict=False)  # clips multiply the images of a chunk
    chunks = [eyes for batch in batches if len((eyes := extractor.embed_images(list(batch), roi)).embeddings)]
    eyes = EyeEmbeddings.concatenate_chunks(chunks)
    return _append_embeddings(pa.Table.from_pylist(rows, schema), eyes, extractor.run.model_id)


def _append_embeddings(rows: pa.Table, eyes: EyeEmbeddings, model_id: str | None) -> pa.Table:
    """`eyes` has one element for each row with status OK. Unusable eyes get a status instead of an embedding."""
    columns = {name: rows[name] for name in EYE_SCHEMA.names} | {"model_id": [model_id] * len(rows)}
    statuses, details = columns["status"], columns["detail"] = rows["status"].to_pylist(), rows["detail"].to_pylist()
    cropped = np.flatnonzero(np.array(statuses) == Status.OK)
    for index, code in zip(cropped[~eyes.is_usable], eyes.defects[~eyes.is_usable], strict=True):
        statuses[index], details[index] = Status.UNUSABLE, describe_defect(code)
    has_joint = eyes.is_usable & eyes.joint_embeddings.any(axis=1)
    for name, vectors, is_included in (
        (EMBEDDING_COLUMN, eyes.embeddings[eyes.is_usable], eyes.is_usable),
        (
            MIRRORED_COLUMN,
            eyes.mirrored_embeddings[eyes.is_usable[eyes.has_mirrored]],
            eyes.is_usable & eyes.has_mirrored,
        ),
        (JOINT_COLUMN, eyes.joint_embeddings[has_joint], has_joint),
        (STATISTICS_COLUMN, eyes.image_statistics[eyes.is_usable], eyes.is_usable),
    ):
        columns[name] = build_vector_column(vectors, np.isin(np.arange(len(rows)), cropped[is_included]))
    attributes = [field for field in rows.schema if field.name not in RESERVED_COLUMNS]
    columns |= {field.name: rows[field.name] for field in attributes}
    return pa.table(columns, schema=pa.schema([*EMBEDDING_SCHEMA, *attributes]))
