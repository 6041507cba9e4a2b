"""`inspect`: summarize a crop table or a manifest."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from periprep import defaults
from periprep.acquisition import Status
from periprep.codes import count_unique_per_group
from periprep.enums import SplitProtocol
from periprep.errors import InputError, translate_os_errors
from periprep.evaluation.label_errors import SuspectImage, SuspectSubjectPair, rank_label_errors
from periprep.evaluation.table_statistics import TableStatistics, compute_table_statistics
from periprep.formats.crop_table import CropTable
from periprep.formats.run_directory import open_run
from periprep.formats.schema import TEST, TRAIN
from periprep.formatting import format_count, format_status_counts
from periprep.imaging.flips import FLIP_DESCRIPTIONS
from periprep.leakage.deduplication import describe_duplicates
from periprep.leakage.split_overlap import count_overlapping_subjects, describe_leaked_images, find_leaked_images
from periprep.tables.loading import check_roi, load_crop_table
from periprep.types import StrPath

_PRINTED_SUSPECTS = 5


@dataclass(frozen=True)
class Inspection:
    people: int
    classes: int
    statuses: dict[str, int]
    leaked_photos: list[str]
    lines: list[str]
    suspect_images: list[SuspectImage]  # the likeliest wrong label first; empty without a run
    suspect_subject_pairs: list[SuspectSubjectPair]

    def __str__(self) -> str:
        return "\n".join(self.lines)


@translate_os_errors()
def inspect(
    table: StrPath = defaults.CROP_DIRECTORY,
    *,
    html: StrPath | None = None,
    run: StrPath | None = None,
    allow_region_mismatch: bool = False,
    device: str = "auto",
) -> Inspection:
    """Summarize a crop directory or a manifest. `html` is the path of a review page. `run` ranks wrong labels."""
    if html is not None and Path(html).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html must end in .html, got {html}.")
    skipped = ["transform", "fingerprint", *([] if html or run else ["landmarks", "crop_sha256"])]
    crops = load_crop_table(table, skip_columns=skipped)
    statistics, leaked = compute_table_statistics(crops), find_leaked_images(crops) if crops.is_manifest else []
    duplicates = _select_duplicates(crops)
    lines = [
        *_describe_contents(crops, statistics),
        *(describe_duplicates(*duplicates.rows.to_pydict().values()) or ["Duplicates: none."]),
        *_describe_quality(statistics),
        *(_describe_split(crops, leaked) if crops.is_manifest else []),
    ]
    suspects, pairs = _rank_label_errors(crops, run, allow_region_mismatch, device) if run is not None else ([], [])
    lines += _describe_suspects(suspects, pairs)
    if html is not None:
        from periprep.reports.inspection import write_inspection_report
        from periprep.reports.review import build_review

        write_inspection_report(crops, statistics, lines, build_review(crops, Path(html), suspects, pairs), Path(html))
        lines.append(f"Wrote {html}.")
    counts = statistics.subject_count, len(statistics.class_sizes), statistics.status_counts
    return Inspection(*counts, leaked, lines, suspects, pairs)


def _rank_label_errors(
    table: CropTable, location: StrPath, allow_roi_mismatch: bool, device: str
) -> tuple[list[SuspectImage], list[SuspectSubjectPair]]:
    from periprep.inference.crop_embedding import embed_table
    from periprep.models.runtimes import load_runtime

    check_roi(table, (run := open_run(location)).config.crop.roi, allow_roi_mismatch)
    table = table.take(table.is_labeled_crop).filter_by_side(run.config.side)
    return rank_label_errors(table, embed_table(table, run, load_runtime(run, device)))


def _describe_suspects(suspects: list[SuspectImage], pairs: list[SuspectSubjectPair]) -> list[str]:
    rankings = {
        "The likeliest wrong labels": [f"{image.source} (nearest to {image.nearest_user_id})" for image in suspects],
        "The most similar subjects": [" and ".join(pair.user_ids) for pair in pairs],
    }
    return [f"{title}: {'; '.join(items[:_PRINTED_SUSPECTS])}." for title, items in rankings.items() if items]


def _select_duplicates(table: CropTable) -> CropTable:
    """A filtered table can hold only one image of a duplicate group."""
    table = table.select("duplicate_group", "user_id", "source").take(table.is_valid("duplicate_group"))
    groups = table.factorize("duplicate_group")
    image_counts = count_unique_per_group(groups, table.factorize("source"))
    return table.select("duplicate_group", "user_id").take(image_counts[groups] > 1)


def _describe_contents(table: CropTable, statistics: TableStatistics) -> list[str]:
    sizes, config = statistics.class_sizes, table.config
    lines = [
        f"{table.path}: {format_count(statistics.image_count, 'image')}, "
        f"{format_count(statistics.subject_count, 'subject')}, {format_count(len(sizes), 'class', 'classes')}.",
        f"Region {config.roi}, {config.size} pixels. {FLIP_DESCRIPTIONS[config.flip]}",
        format_status_counts(statistics.status_counts),
    ]
    for status in (status for status in statistics.status_counts if status != Status.OK):
        [row] = (
            table.select("source", "detail").take(np.flatnonzero(table.is_in("status", status))[:1]).rows.to_pylist()
        )
        lines.append(f"  {status}, such as {row['source']}: {row['detail']}")
    if len(sizes):
        lines.append(f"Images per class: {sizes.min():,} to {sizes.max():,}, median {np.median(sizes):g}.")
    if unlabeled_count := statistics.status_counts.get(Status.OK, 0) - int(sizes.sum()):
        lines.append(f"Without a subject: {format_count(unlabeled_count, 'crop')}.")
    return lines


def _describe_quality(statistics: TableStatistics) -> list[str]:
    lines = ["Quality:"] if statistics.quality else []
    for column, values in statistics.quality.items():
        low, median, high = np.nanpercentile(values, [5, 50, 95])
        lines.append(f"  {column}: median {median:.4g}, 5th to 95th percentile {low:.4g} to {high:.4g}")
    return lines


def _describe_split(manifest: CropTable, leaked_sources: list[str]) -> list[str]:
    train_count, test_count = (int(manifest.is_in("split", split).sum()) for split in (TRAIN, TEST))
    overlap, protocol = count_overlapping_subjects(manifest), manifest.split_config and manifest.split_config.protocol
    leaks = [f"LEAK: {describe_leaked_images(leaked_sources)}."] if leaked_sources else []
    if overlap and protocol is SplitProtocol.OPEN_SET:
        leaks.append("LEAK: an open-set split must have no subject in both train and test.")
    counts = f"{train_count:,} train and {test_count:,} test crops, with {format_count(overlap, 'subject')} in both"
    return [
        f"Split {protocol or 'of unknown protocol'}: {counts}.",
        *(leaks or ["Leaks: no capture or duplicate is in both."]),
    ]
