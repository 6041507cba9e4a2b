"""The page of `inspect --html`: the review, and a fixed number of samples, failures and extremes."""

import base64
import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow as pa

from periprep.acquisition import AcquisitionError, Status
from periprep.errors import InputError
from periprep.evaluation.table_statistics import TableStatistics
from periprep.formats.crop_directory import find_input_directory
from periprep.formats.crop_files import CropReader
from periprep.formats.crop_table import CropTable
from periprep.formats.output_paths import resolve_stored_path
from periprep.imaging.decoding import decode_image
from periprep.imaging.file_types import is_video
from periprep.imaging.transforms import build_roi_transform, transform_points
from periprep.reports.html import THUMBNAIL_SIZE, can_plot, encode_image_uri, write_page
from periprep.reports.review import MAX_REVIEW_ROWS, has_embedded_crops
from periprep.sources.input_files import ImageFile
from periprep.sources.listing import list_inputs
from periprep.types import Indices

type Row = dict[str, Any]
type FileLookup = Callable[[str], ImageFile | None]

_SAMPLE_COUNT, _FAILURE_COUNT, _EXTREME_COUNT, _IMAGE_SIZE = 18, 10, 8, 224
_LANDMARK_COLORS = {"L": (255, 150, 0), "R": (0, 170, 255)}
_EXTREME_SORT_KEYS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "Lowest quality": ("quality", np.positive),
    "Smallest inter-eye distance": ("eye_distance", np.positive),
    "Largest yaw": ("yaw", lambda yaw: -np.abs(yaw)),
    "Largest roll": ("roll", lambda roll: -np.abs(roll)),
    "Lowest sharpness": ("sharpness", np.positive),
    "Lowest brightness": ("brightness", np.positive),
    "Highest brightness": ("brightness", np.negative),
    "Lowest openness": ("openness", np.positive),
    "Lowest fraction in the frame": ("in_frame", np.positive),
}


def write_inspection_report(
    table: CropTable, statistics: TableStatistics, summary: list[str], review: dict[str, Any] | None, path: Path
) -> None:
    cropped = np.flatnonzero(table.is_in("status", Status.OK))
    first_crops = _slice_rows(table, cropped[:1]).to_list("crop")
    input_directory = find_input_directory(resolve_stored_path("".join(first_crops), table.path.parent))
    extremes = {}
    for title, (column, get_sort_key) in _EXTREME_SORT_KEYS.items():
        if column in statistics.quality:
            indices = cropped[np.argsort(get_sort_key(statistics.quality[column]))[:_EXTREME_COUNT]]
            extremes[title] = [row | {"value": row[column]} for row in _load_thumbnails(table, indices)]
    script, find_file = (
        (files("periprep.reports") / "templates" / "review.js").read_text(),
        _open_input(input_directory),
    )
    write_page(
        path,
        "inspection.html",
        summary=summary,
        has_source_images=bool(input_directory),
        plots=_render_histograms(statistics) if can_plot() else None,
        review=review,
        max_review_rows=MAX_REVIEW_ROWS,
        has_embedded_crops=has_embedded_crops(table),
        statuses=statistics.status_counts,
        single_eye_flags=f" --eyes --left-is {'person' if table.config.mirrored else 'viewer'}"
        * table.config.is_precropped,
        script=script,
        script_sha256=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        samples=_sample_images(table, cropped, find_file),
        failures=_sample_failures(table, find_file),
        extremes=extremes,
    )


def _render_histograms(statistics: TableStatistics) -> dict[str, str]:
    from periprep.reports.plots import plot_histogram, render_figures

    figures = {column: plot_histogram(column, values) for column, values in statistics.quality.items()}
    if len(statistics.class_sizes):
        figures["images per class"] = plot_histogram("images per class", statistics.class_sizes, "Classes")
    return render_figures(figures)


def _open_input(path: Path | None) -> FileLookup:
    if path and path.is_file():
        with suppress(InputError):
            return {image.source: image for image in list_inputs(path).images}.get
    return lambda source: ImageFile(source, str(path / source)) if path else None


def _slice_rows(table: CropTable, indices: Indices) -> CropTable:
    """Unlike `take`, this does not copy whole columns of a large table."""
    return replace(table, rows=pa.concat_tables([table.rows[:0], *(table.rows.slice(index, 1) for index in indices)]))


def _load_thumbnails(table: CropTable, indices: Indices) -> list[Row]:
    table = _slice_rows(table, indices)
    reader, rows = CropReader(table, table.config.flip, THUMBNAIL_SIZE), table.rows.to_pylist()
    for index, row in enumerate(rows):
        try:
            row["uri"] = encode_image_uri(reader[index])
        except InputError:
            row["uri"] = None
    return list(rows)


def _sample_images(table: CropTable, cropped: Indices, find_file: FileLookup) -> list[Row]:
    indices = np.random.default_rng(0).choice(cropped, min(_SAMPLE_COUNT, len(cropped)), replace=False)
    is_sampled = table.is_in("source", *_slice_rows(table, indices).list_unique("source"))
    rows_by_source: dict[str, list[Row]] = {}
    for row in _load_thumbnails(table, cropped[is_sampled[cropped]][: 2 * _SAMPLE_COUNT]):
        rows_by_source.setdefault(row["source"], []).append(row)
    return [
        rows[0] | {"uri": _render_source_image(find_file, rows), "crops": {r["side"]: r["uri"] for r in rows}}
        for rows in rows_by_source.values()
    ]


def _sample_failures(table: CropTable, find_file: FileLookup) -> list[Row]:
    failures = []
    for status in sorted(set(table.list_unique("status")) - {Status.OK}):
        indices = np.flatnonzero(table.is_in("status", status))
        sample = _slice_rows(table, indices[np.linspace(0, len(indices) - 1, _FAILURE_COUNT).astype(int)])
        rows = {row["source"]: row for row in sample.rows.to_pylist()}.values()
        examples = [row | {"uri": _render_source_image(find_file, [row])} for row in rows]
        failures.append({"status": status, "eye_count": len(indices), "examples": examples})
    return failures


def _render_source_image(find_file: FileLookup, rows: list[Row]) -> str | None:
    """Show the face with its eye landmarks, or the whole image if it has none."""
    if is_video(rows[0]["source"]) or (file := find_file(rows[0]["source"])) is None:
        return None
    try:
        content = file.read_content()
        if hashlib.sha256(content).hexdigest() != rows[0]["sha256"]:
            return None
        image = decode_image(content, 4 * _IMAGE_SIZE)
    except AcquisitionError:
        return None
    landmarks = {row["side"]: np.reshape(row["landmarks"], (-1, 2)) for row in rows if row["landmarks"]}
    center_xy, extent = image.center_xy, max(image.size_wh)
    if landmarks:
        center_xy, extent = np.concatenate(list(landmarks.values())).mean(axis=0), 2.6 * rows[0]["eye_distance"]
    roi_to_image = build_roi_transform(center_xy, (extent, extent), 0, _IMAGE_SIZE)
    rgb = image.warp_affine(roi_to_image, _IMAGE_SIZE, replicate=False, antialias=True)
    for side, points_xy in landmarks.items():
        for x, y in transform_points(np.linalg.inv(roi_to_image).astype(float), points_xy).round().astype(int).tolist():
            cv2.circle(rgb, (x, y), 2, _LANDMARK_COLORS[side], -1, cv2.LINE_AA)
    return encode_image_uri(rgb)
