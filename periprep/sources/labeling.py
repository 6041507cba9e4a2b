"""Labeling of a directory's images by directory name, pattern, layout or label table."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from periprep.enums import Layout, Side, SideConvention
from periprep.errors import InputError
from periprep.formatting import format_count, format_truncated_list
from periprep.imaging.file_types import is_video
from periprep.sources.dataset_layouts import LAYOUTS
from periprep.sources.exclusions import Exclusions
from periprep.sources.filesystem import DirectoryListing
from periprep.sources.input_files import ImageFile
from periprep.sources.label_table import LabelTable, read_label_table
from periprep.sources.labels import Label, normalize_sessions, normalize_subject_ids, normalize_unicode, rank_sessions
from periprep.sources.listing import list_inputs
from periprep.sources.path_patterns import PathPattern
from periprep.types import StrPath

_NON_SUBJECT_DIRECTORY = re.compile(r"(session|visit)[\W_]*\d+|train|val|test|left|right", re.IGNORECASE)
_EXCLUSIVE_MESSAGE = "--pattern, --layout and --labels with a user column are mutually exclusive. Pass only one."


@dataclass
class LabelingOptions:
    """Without a pattern, label table or layout, the subject is the image's directory."""

    pattern: str | None = None
    labels: StrPath | None = None
    layout: Layout | str | None = None
    single_eye: bool = False
    side_convention: SideConvention | str | None = None

    def __post_init__(self) -> None:
        if self.pattern is not None and self.layout is not None:
            raise InputError(_EXCLUSIVE_MESSAGE)
        if self.layout is not None and (convention := LAYOUTS[Layout(self.layout)].side_convention):
            self.single_eye, self.side_convention = True, self.side_convention or convention

    @property
    def has_labels(self) -> bool:
        return (self.pattern, self.labels, self.layout) != (None, None, None)


@dataclass(frozen=True)
class LabeledImageSet:
    images: list[ImageFile]
    labels: list[Label]
    sides: list[Side | None]  # set for single-eye images
    notes: list[str]
    exclusions: Exclusions = field(default_factory=dict)


def load_labeled_images(directory: Path, options: LabelingOptions, mirrored: bool = False) -> LabeledImageSet:
    return label_images(directory, list_inputs(directory), options, mirrored)


def label_images(
    directory: Path, listing: DirectoryListing, options: LabelingOptions, mirrored: bool
) -> LabeledImageSet:
    sources, table = [image.source for image in listing.images], LabelTable(None, {}, [])
    if options.labels is not None:
        table = read_label_table(Path(options.labels), directory, sources)
    labels, notes = _assign_labels(sources, options, table)
    if sessions := sorted({label.session for label in labels if label.session}):
        ordered = [session for _, session in sorted(zip(rank_sessions(sessions), sessions, strict=True))]
        notes.insert(0, f"{format_count(len(sessions), 'session')}, in order: {format_truncated_list(ordered, 6)}.")
    if subjects := sorted({label.subject for label in labels if label.subject}):
        notes.insert(0, f"{format_count(len(subjects), 'subject')}: {format_truncated_list(subjects)}.")
    sides = _resolve_sides(labels, options, mirrored)
    return LabeledImageSet(listing.images, labels, sides, notes + listing.describe_skipped_paths(), table.exclusions)


def _resolve_sides(labels: list[Label], options: LabelingOptions, mirrored: bool) -> list[Side | None]:
    has_sides = any(label.is_labeled_left is not None for label in labels)
    if not options.single_eye:
        if has_sides:
            raise InputError("The labels specify a side, which requires single-eye images. Add --eyes, or omit it.")
        return [None] * len(labels)
    if not has_sides:
        raise InputError("--eyes requires each file's side. Add {side} to --pattern, or a side column to --labels.")
    if options.side_convention is None:
        raise InputError("--left-is is required with --eyes: person or viewer.")
    # L is on the viewer's left in an unmirrored image, which is the subject's right.
    left = Side.L if SideConvention(options.side_convention) is SideConvention.VIEWER and not mirrored else Side.R
    return [{True: left, False: left.opposite, None: None}[label.is_labeled_left] for label in labels]


def _assign_labels(sources: list[str], options: LabelingOptions, table: LabelTable) -> tuple[list[Label], list[str]]:
    if table.labels is not None and (options.pattern, options.layout) != (None, None):
        raise InputError(_EXCLUSIVE_MESSAGE)
    notes = list(table.notes)
    get_label: Callable[[str], Label | None]
    if options.pattern is not None:
        pattern = PathPattern(options.pattern)
        get_label, origin = pattern.parse_label, f"--pattern {options.pattern}"
        if example := next(filter(pattern.find_ambiguous_match, sources), None):
            subject = (get_label(example) or Label()).subject
            notes.append(f"Fields match lazily: the subject of {example} is {subject}. {{user:REGEX}} overrides that.")
    elif options.layout is not None:
        layout = LAYOUTS[Layout(options.layout)]
        get_label, origin = layout.parse_label, f"--layout {options.layout} (as in {layout.example_path})"
    elif table.labels is not None:
        labels_by_source = _add_directory_labels(table.labels, sources) if table.exclusions else table.labels
        get_label, origin = labels_by_source.get, str(options.labels)
    else:
        get_label, origin = dict(zip(sources, label_by_directory(sources), strict=True)).get, ""
    matches = list(map(get_label, sources))
    if not any(matches):
        raise InputError(f"{origin} matches none of the images.\nExample paths: {format_truncated_list(sources)}.")
    labels = _link_live_photos(sources, normalize_labels([label or Label() for label in matches]))
    unlabeled = [source for source, label in zip(sources, labels, strict=True) if not label.subject]
    count = format_count(len(unlabeled), "image")
    if not origin and len(unlabeled) < len(sources):
        notes.append("Each directory is one subject; --pattern or --labels overrides that.")
    if unlabeled and origin:
        notes.append(f"{origin} gives no subject for {count}: {format_truncated_list(unlabeled, 10)}.")
    elif unlabeled:
        notes.append(f"No subject for {count} ({format_truncated_list(unlabeled)}). {_propose_patterns(unlabeled)}")
    return labels, notes


def _add_directory_labels(labels: dict[str, Label], sources: list[str]) -> dict[str, Label]:
    """A saved review that only repeats the directories' labels must not leave later images without a subject."""
    by_directory = dict(zip(sources, label_by_directory(sources), strict=True))
    return by_directory if all(by_directory[source] == label for source, label in labels.items()) else labels


def _link_live_photos(sources: list[str], labels: list[Label]) -> list[Label]:
    """A phone stores IMG_1.MOV beside IMG_1.HEIC. They are one capture, so they must not form a genuine pair."""
    if not any(map(is_video, sources)):
        return labels
    stills = {
        s.rpartition(".")[0]: label.to_columns(s) for s, label in zip(sources, labels, strict=True) if not is_video(s)
    }
    return [
        label._replace(linked_capture_id=still["capture_id"])
        if is_video(source) and (still := stills.get(source.rpartition(".")[0])) and still["user_id"] == label.subject
        else label
        for source, label in zip(sources, labels, strict=True)
    ]


def normalize_labels(labels: list[Label]) -> list[Label]:
    """Every label passes through here, whether it comes from a directory, a pattern, a layout or a table."""

    def normalize_column(
        values: list[str | None], normalize: Callable[[list[str]], list[str | None]]
    ) -> list[str | None]:
        distinct = list(set(filter(None, values)))
        normalized = dict(zip(distinct, normalize(distinct), strict=True))
        return [normalized.get(value or "") for value in values]

    subjects = normalize_column([label.subject for label in labels], normalize_subject_ids)
    sessions = normalize_column([label.session for label in labels], normalize_sessions)
    return [
        label._replace(subject=subject, session=session)
        for label, subject, session in zip(labels, subjects, sessions, strict=True)
    ]


def label_by_directory(sources: list[str]) -> list[Label]:
    """A directory with subdirectories may be a subject or a group of subjects, so it usually stays unlabeled."""
    directories = [normalize_unicode(source).split("/")[:-1] for source in sources]
    image_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for parts in filter(None, directories):
        image_counts[parts[0]][parts[1] if len(parts) > 1 else "."] += 1
    # The exception is a directory with one subdirectory that holds a minority of its images, such as ann/old.
    subjects = {name for name, counts in image_counts.items() if len(counts) <= 2 and 2 * counts["."] >= counts.total()}
    if all(map(_NON_SUBJECT_DIRECTORY.fullmatch, subjects)):
        subjects = set()
    return [Label(parts[0] if parts and parts[0] in subjects else None) for parts in directories]


def _propose_patterns(sources: list[str]) -> str:
    example = max(sources, key=lambda source: source.count("/"))
    if example.count("/") < 2:
        return "Use one directory per subject, --labels, or a --pattern such as '{user}_*'."
    *_, parent, directory, _ = example.split("/")
    return (
        f"For {example}, --pattern '{{user}}/*' makes {directory} the subject, and "
        f"--pattern '{{user}}/{{session}}/*' makes {parent} the subject and {directory} the session."
    )
