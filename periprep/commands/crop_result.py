"""The table and the summary of `crop`, from its journal and the current labels."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from periprep import defaults
from periprep.acquisition import Status
from periprep.enums import Side, SplitProtocol
from periprep.formats.crop_directory import CropState, Journal, JournalEntry
from periprep.formats.crop_table import CropTable, build_arrow_table
from periprep.formats.schema import CROP_SCHEMA, append_text_columns, compute_class_ids, get_opposite_class_ids
from periprep.formatting import format_count, format_status_counts
from periprep.imaging.file_types import is_video
from periprep.imaging.flips import FLIP_DESCRIPTIONS
from periprep.leakage.deduplication import describe_duplicates, find_duplicate_groups
from periprep.sources.exclusions import Exclusions, apply_exclusions
from periprep.sources.labeling import LabeledImageSet
from periprep.sources.labels import Label, list_attribute_names

_MIN_SUBJECTS_FOR_OPEN_SET = 10  # the default test fraction then holds two
_COMMON_FAILURE_FRACTION = 0.01


@dataclass(frozen=True)
class CropResult:
    table: Path
    photos: int
    cropped_now: int
    statuses: dict[str, int]
    notes: list[str]
    removed_crop_count: int = 0
    suggested_protocol: SplitProtocol | None = None

    def __str__(self) -> str:
        reused = f" ({self.photos - self.cropped_now:,} already cropped)" if self.cropped_now < self.photos else ""
        directory = (
            "" if self.table.parent == Path(defaults.CROP_DIRECTORY) else f" {shlex.quote(str(self.table.parent))}"
        )
        protocol = self.suggested_protocol
        command = f"split{directory} --protocol {protocol}" if protocol else f"inspect{directory}"
        counts = f"{format_count(self.photos, 'image')}{reused}. {format_status_counts(self.statuses)}"
        return "\n".join([counts, *self.notes, f"Wrote {self.table}. Next: periprep {command}"])


def write_crop_table(
    path: Path, journal: Journal, image_set: LabeledImageSet, state: CropState, cropped_count: int
) -> CropResult:
    config, statuses, cropped_labels = state.config, Counter[str](), {}
    sources, sha256s, perceptual_hashes, subjects = [], [], [], []
    for file, label, entry in _iter_images(journal, image_set):
        if entry.crop_signatures:
            cropped_labels[file] = label
        sources.append(entry.source)
        sha256s.append(entry.sha256)
        perceptual_hashes.append(entry.perceptual_hash)
        subjects.append(label.subject)
    groups = find_duplicate_groups(sources, sha256s, perceptual_hashes, journal, path.parent, config)
    schema = append_text_columns(CROP_SCHEMA, list_attribute_names(image_set.labels))
    rows = _iter_rows(journal, image_set, groups, state.exclusions, statuses)
    CropTable(build_arrow_table(rows, schema), path, config).write()
    notes = [*image_set.notes, *describe_duplicates(groups, subjects), FLIP_DESCRIPTIONS[config.flip]]
    if clip_count := sum(is_video(image.source) for image in image_set.images):
        frames = format_count(state.frame_count, "frame")
        notes.append(f"Kept the best {frames} of {format_count(clip_count, 'video')}; --frames changes that.")
    if statuses[Status.EXCLUDED] and not image_set.exclusions:
        notes.append("An earlier label table's exclusions still apply. A row with an empty exclude cell lifts one.")
    if (several_count := statuses[Status.SEVERAL_FACES] // 2) >= _COMMON_FAILURE_FRACTION * len(sources):
        notes.append(
            f"Several faces in {format_count(several_count, 'image')}. Run again with --faces center if the subject is "
            "in the middle, or with --faces largest."
        )
    return CropResult(
        path,
        len(image_set.images),
        cropped_count,
        dict(statuses.most_common()),
        notes,
        suggested_protocol=_suggest_protocol(cropped_labels),
    )


def _iter_images(journal: Journal, image_set: LabeledImageSet) -> Iterator[tuple[str, Label, JournalEntry]]:
    """Yield each still image and each frame, with its file's source."""
    for image, label in zip(image_set.images, image_set.labels, strict=True):
        yield from ((image.source, label, entry) for entry in journal[image.source].split_frames())


def _iter_rows(
    journal: Journal,
    image_set: LabeledImageSet,
    groups: list[str | None],
    exclusions: Exclusions,
    statuses: Counter[str],
) -> Iterator[dict[str, Any]]:
    """Also counts the rows into `statuses`."""
    subjects = sorted({label.subject for label in image_set.labels if label.subject})
    identities = {subject: index for index, subject in enumerate(subjects)}
    for (file, label, entry), group in zip(_iter_images(journal, image_set), groups, strict=True):
        columns = label.to_columns(file) | {"source": entry.source, "sha256": entry.sha256}
        columns |= {"duplicate_group": group, "fingerprint": entry.perceptual_hash}
        for eye in entry.eyes:
            row = apply_exclusions(asdict(eye) | columns, exclusions)
            row["anatomical_side"] = eye.side and eye.side.anatomical_name
            if eye.side and label.subject:
                class_id = compute_class_ids(identities[label.subject], eye.side is Side.R)
                row |= {"class_id": class_id, "opposite_class_id": get_opposite_class_ids(class_id)}
            statuses[row["status"].value] += 1
            yield row


def _suggest_protocol(labels_by_source: dict[str, Label]) -> SplitProtocol | None:
    """Prefer unseen test subjects, then unseen sessions. The labels are those of images with crops."""
    captures, sessions = defaultdict(set), defaultdict(set)
    for source, label in labels_by_source.items():
        if label.subject:
            captures[label.subject].add(label.to_columns(source)["capture_id"])
            sessions[label.subject].add(label.session)
    testable_count = sum(len(values) > 1 for values in captures.values())
    if testable_count >= _MIN_SUBJECTS_FOR_OPEN_SET:
        return SplitProtocol.OPEN_SET
    if all(map(all, sessions.values())) and sum(len(values) > 1 for values in sessions.values()) > 1:
        return SplitProtocol.CROSS_SESSION
    return SplitProtocol.KUMARI2020 if testable_count > 1 else None
