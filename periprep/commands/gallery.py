"""`gallery add`, `remove` and `list`: the enrolled subjects of an embedding table."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from periprep import defaults
from periprep.acquisition import Status
from periprep.enums import FaceSelection, Layout, Side, SideConvention
from periprep.errors import translate_os_errors
from periprep.formats.gallery_file import GalleryFile, check_gallery
from periprep.formatting import format_count
from periprep.sources.labeling import LabelingOptions
from periprep.sources.labels import find_subject
from periprep.types import StrPath

if TYPE_CHECKING:
    from periprep.cropping.inputs import ImageInput

_COLUMNS = ["user_id", "source", "status"]


@dataclass(frozen=True)
class EnrolledSubject:
    user_id: str
    image_count: int
    eye_count: int  # the usable ones

    def __str__(self) -> str:
        return f"{self.user_id}: {format_count(self.image_count, 'image')}, {format_count(self.eye_count, 'eye')}"


@dataclass(frozen=True)
class SkippedImage:
    source: str
    status: str  # an eye's status, no_subject or already_enrolled
    detail: str | None


@dataclass(frozen=True)
class GalleryResult:
    path: Path
    subjects: list[EnrolledSubject]  # those that were added, removed or listed
    skipped: list[SkippedImage]
    summary: str

    def __str__(self) -> str:
        skipped = (f"Skipped {image.source}: {image.detail or image.status}." for image in self.skipped)
        return "\n".join([*map(str, self.subjects), *skipped, self.summary])


@translate_os_errors()
def add_to_gallery(
    run: StrPath,
    gallery: StrPath,
    *inputs: ImageInput,
    user: str | None = None,
    pattern: str | None = None,
    labels: StrPath | None = None,
    layout: Layout | str | None = None,
    eyes: bool = False,
    left_is: SideConvention | str | None = None,
    side: Side | str | None = None,
    frames: int = defaults.FRAME_COUNT,
    mirrored: bool | None = None,
    faces: FaceSelection | str | None = None,
    allow_region_mismatch: bool = False,
    device: str = "cpu",
) -> GalleryResult:
    """Enrol images, clips, directories, archives or tables. With `user`, all are of that subject."""
    if (path := Path(gallery)).exists():
        check_gallery(path)
    options = LabelingOptions(pattern, labels, layout, eyes, left_is)
    with (file := GalleryFile(path)).hold_lock(will_append=True):
        from periprep.inference.enrolment import embed_enrolment, select_new_rows
        from periprep.inference.feature_extractor import FeatureExtractor

        extractor = FeatureExtractor(run, mirrored, faces, allow_region_mismatch, device, frames)
        rows, failures = embed_enrolment(extractor, inputs, user, options, side)
        rows, repeated = select_new_rows(rows, file, path, extractor.run)
        if len(rows):
            file.append_rows(rows)
    skipped, subjects = (
        [SkippedImage(*values) for values in (*failures, *repeated)],
        _count_subjects(rows.select(_COLUMNS)),
    )
    return GalleryResult(path, subjects, skipped, f"Added {format_count(len(rows), 'eye')} to {path}.")


@translate_os_errors()
def remove_from_gallery(gallery: StrPath, user: str) -> GalleryResult:
    """Remove every row of the subject."""
    check_gallery(path := Path(gallery))
    with (file := GalleryFile(path)).hold_lock():
        subjects = {subject.user_id: subject for subject in _count_subjects(file.read_columns(*_COLUMNS))}
        subject = subjects[find_subject(user, subjects, path)]
        file.remove_subject(subject.user_id)
    return GalleryResult(path, [subject], [], f"Removed that subject from {path}.")


@translate_os_errors()
def list_gallery(gallery: StrPath) -> GalleryResult:
    check_gallery(path := Path(gallery))
    subjects = _count_subjects(GalleryFile(path).read_columns(*_COLUMNS))
    return GalleryResult(path, subjects, [], f"{path} has {format_count(len(subjects), 'subject')}.")


def _count_subjects(rows: pa.Table) -> list[EnrolledSubject]:
    sources = defaultdict[str, list[str]](list)
    for subject, source, status in zip(*rows.to_pydict().values(), strict=True):
        if subject is not None:
            sources[subject] += [source] * (status in (Status.OK, None))
    return [EnrolledSubject(subject, len(set(names)), len(names)) for subject, names in sorted(sources.items())]
