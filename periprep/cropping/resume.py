"""Reconciliation of a crop directory with the current input images."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from periprep.acquisition import READ_FAILURES, AcquisitionError, Status
from periprep.cropping.job import ALGORITHM_VERSION, Batch, CropTask
from periprep.enums import FaceSelection, Side
from periprep.errors import InputError
from periprep.formats.crop_directory import (
    CROPS_SUBDIRECTORY,
    CropState,
    EyeRecord,
    FileSignature,
    Journal,
    JournalEntry,
    get_crop_path,
    read_file_signature,
    write_state,
)
from periprep.formats.crop_table import CROP_TABLE_FILENAME
from periprep.formats.face_records import get_face_path
from periprep.formats.output_paths import check_output_paths, write_output_marker
from periprep.formatting import format_count, format_truncated_list
from periprep.imaging.file_types import is_video
from periprep.sources.input_files import ImageFile

# Removing the crops of more images than either limit allows requires --prune.
MAX_REMOVED_FRACTION, MAX_REMOVED_IMAGES = 0.05, 100
_FRAME_CROP_PATTERN = "[0-9]" * 6 + "*.[LR].png"


class CropDirectoryUpdate:
    """One run's changes. A crop is removed only here, never for a read failure, and always with a count."""

    def __init__(self, directory: Path, images: Batch) -> None:
        self._directory, self._images = directory, images
        self.journal = Journal(directory)
        self.kept_sources: list[str] = []
        self.outdated_sources: list[str] = []
        self.removed_crop_count = 0
        self._removed_sources: list[str] = []
        self._replaced_sources: list[str] = []

    def prepare_directory(self, previous: CropState | None, state: CropState, overwrite: bool, prune: bool) -> None:
        """Check that the directory is compatible with `state`, remove obsolete crops, and store `state`."""
        directory = self._directory
        sources, managed = set(state.managed_sources), set(previous.managed_sources if previous else [])
        prefix = f"{(directory / CROPS_SUBDIRECTORY).resolve()}{os.sep}"
        if any(image.path.startswith(prefix) for image, *_ in self._images):
            raise InputError(f"{directory / CROPS_SUBDIRECTORY} contains input images. Choose another OUT.")
        stored_config = previous and previous.config.replace_fields(faces=state.config.faces)
        if stored_config and stored_config != state.config and not overwrite:
            changes = stored_config.to_document().items() - state.config.to_document().items()
            settings = ", ".join(f"{key} {value}" for key, value in sorted(changes))
            raise InputError(
                f"{directory} contains crops made with {settings}. Choose another OUT, or add --overwrite."
            )
        is_disjoint = bool(managed) and managed.isdisjoint(sources)
        if is_disjoint and not (overwrite or prune):
            raise InputError(
                f"{directory} contains crops of other images. Check RAW, choose another OUT, or add --prune."
            )
        if (directory / CROPS_SUBDIRECTORY).exists():
            new_paths = (directory / path for path in self._list_crop_paths(sources - managed))
            check_output_paths(new_paths, "a crop that periprep wrote", replaceable=False, option="OUT")
        if previous and not overwrite:
            self.journal.restore_from_table()
        missing_sources = managed - sources
        if overwrite:
            missing_sources |= {
                image.source for image, *_ in self._images if not os.access(image.path, os.R_OK)
            } & managed
        if previous and not (prune or is_disjoint):
            is_moved = previous.input_directory != state.input_directory
            self._check_removal(
                missing_sources | self._find_changed_sources() if is_moved else missing_sources, len(managed)
            )
        is_reselected = previous is not None and previous.config.faces != state.config.faces
        if overwrite or missing_sources or is_reselected:
            (directory / CROP_TABLE_FILENAME).unlink(missing_ok=True)
        for source in sorted(missing_sources):
            self._remove_crops(source)
            get_face_path(directory, source).unlink(missing_ok=True)
        if previous and is_reselected:
            self._mark_first_version_entries(previous.config.faces, state.config.faces)
        if overwrite:
            self.journal.compact([])
            self._replaced_sources = [
                source for source in sorted(managed - missing_sources) if self._unlink_crops(source)
            ]
        self._remove_empty_directories(managed if overwrite else missing_sources)
        if state != previous:
            write_state(directory, state)
        write_output_marker(directory / CROPS_SUBDIRECTORY)

    def find_pending_images(self, state: CropState, recrop_outdated: bool) -> Batch:
        config, pending, refreshed_entries = state.config, [], []
        for task in self._images:
            image, entry = task.image, self.journal.get(task.image.source)
            is_outdated = entry is not None and entry.algorithm_version != ALGORITHM_VERSION
            if (
                not entry
                or any(eye.status in READ_FAILURES for eye in entry.eyes)
                or (config.is_precropped and entry.eyes[0].side != task.side)
                or entry.selection not in (None, config.faces)
                or (task.hint not in (None, entry.hint) and not entry.frame_count)
                or entry.frame_count not in (None, state.frame_count)
                or (is_outdated and recrop_outdated)
            ) or not (refreshed := self._refresh_entry(entry, image)):
                pending.append(_restore_hint(task, entry))
                continue
            if refreshed != entry:
                refreshed_entries.append(refreshed)
            if is_outdated:
                self.outdated_sources.append(image.source)
        self.journal.append(refreshed_entries)
        return pending

    def record_entries(self, entries: Iterable[JournalEntry]) -> None:
        self.journal.append([self._merge_entry(entry) for entry in entries])
        (self._directory / CROP_TABLE_FILENAME).unlink(missing_ok=True)  # so that no command reads a partial update

    def finish_update(self) -> list[str]:
        """Return the summary's notes."""
        self.journal.compact(image.source for image, *_ in self._images)
        self._remove_empty_directories(self._removed_sources)
        sources_by_note = {
            "Removed " + format_count(self.removed_crop_count, "crop") + " of {}.": self._removed_sources,
            "Replaced the crops of {}.": self._replaced_sources,
            "Cannot read {}, so the existing crops are kept.": self.kept_sources,
            "Another version of the algorithm cropped {}; --recrop-outdated crops them again.": self.outdated_sources,
        }
        return [note.format(_describe_images(sources)) for note, sources in sources_by_note.items() if sources]

    def _mark_first_version_entries(self, previous: FaceSelection, requested: FaceSelection) -> None:
        """Algorithm version 1 did not record whether an image has several faces, except by its status."""
        is_relaxed = (previous, requested) == (FaceSelection.ONE, FaceSelection.LARGEST)
        self.journal.append(
            entry.replace_fields(selection=entry.selection or previous)
            for entry in filter(None, (self.journal.get(task.image.source) for task in self._images))
            if entry.algorithm_version == 1 and (entry.eyes[0].status is Status.SEVERAL_FACES or not is_relaxed)
        )

    def _merge_entry(self, entry: JournalEntry) -> JournalEntry:
        previous, failure = self.journal.get(entry.source), entry.eyes[0]
        if previous and failure.status in READ_FAILURES and failure.side == previous.eyes[0].side:
            eyes = [
                eye
                if self._has_intact_crop(previous, eye)
                else EyeRecord(eye.side, failure.status, failure.detail, frame_index=eye.frame_index)
                for eye in previous.eyes
            ]
            if crop_signatures := {eye.crop: previous.crop_signatures[eye.crop] for eye in eyes if eye.crop}:
                entry = previous.replace_fields(eyes=eyes, crop_signatures=crop_signatures)
                self.kept_sources.append(entry.source)
                if entry.algorithm_version != ALGORITHM_VERSION:
                    self.outdated_sources.append(entry.source)
        elif previous and _replaces_crops(previous, entry):
            self._replaced_sources.append(entry.source)
        self._remove_crops(entry.source, kept_paths=entry.crop_signatures)
        return entry

    def _check_removal(self, sources: set[str], managed_count: int) -> None:
        cropped = [s for s in sources if any((self._directory / path).is_file() for path in self._list_crop_paths([s]))]
        if len(cropped) > min(MAX_REMOVED_FRACTION * managed_count, MAX_REMOVED_IMAGES):
            raise InputError(
                f"This would remove the crops of {_describe_images(cropped)} out of {managed_count:,}, which RAW no "
                f"longer provides. {self._directory} is unchanged.\nCheck RAW and its mounts, or add --prune."
            )

    def _find_changed_sources(self) -> set[str]:
        """Another directory may have other images under the same names."""
        entries = ((image, self.journal.get(image.source)) for image, *_ in self._images)
        return {
            image.source
            for image, entry in entries
            if entry and _compute_sha256(image, entry.signature, entry.sha256) not in (None, entry.sha256)
        }

    def _refresh_entry(self, entry: JournalEntry, image: ImageFile) -> JournalEntry | None:
        """Return the entry with current file signatures, or None if the image or a crop has changed."""
        signature = image.read_signature()
        crop_signatures = {path: read_file_signature(f"{self._directory}/{path}") for path in entry.crop_signatures}
        if signature and (signature, crop_signatures) == (entry.signature, entry.crop_signatures):
            return entry
        # Copying or touching a file changes its signature but not its hash.
        is_unchanged = (
            signature
            and entry.signature
            and signature[0] == entry.signature[0]
            and _compute_sha256(image, entry.signature, entry.sha256) == entry.sha256
            and all(self._has_intact_crop(entry, eye) for eye in entry.eyes)
        )
        return entry.replace_fields(signature=signature, crop_signatures=crop_signatures) if is_unchanged else None

    def _has_intact_crop(self, entry: JournalEntry, eye: EyeRecord) -> bool:
        if not eye.crop:
            return True
        file = ImageFile(eye.crop, f"{self._directory}/{eye.crop}")
        return _compute_sha256(file, entry.crop_signatures[eye.crop], eye.crop_sha256) == eye.crop_sha256

    def _list_crop_paths(self, sources: Iterable[str]) -> Iterator[str]:
        """A clip's directory is searched, because a killed worker's frames are in no journal."""
        for source in sources:
            if not is_video(source):
                yield from (get_crop_path(source, side) for side in Side)
                continue
            parent = Path(get_crop_path(source, Side.L, 0)).parent
            yield from (
                (parent / path.name).as_posix() for path in (self._directory / parent).glob(_FRAME_CROP_PATTERN)
            )

    def _remove_crops(self, source: str, kept_paths: Iterable[str] = ()) -> None:
        if removed_count := self._unlink_crops(source, kept_paths):
            self.removed_crop_count += removed_count
            self._removed_sources.append(source)

    def _unlink_crops(self, source: str, kept_paths: Iterable[str] = ()) -> int:
        removed_count = 0
        for path in set(self._list_crop_paths([source])).difference(kept_paths):
            with suppress(FileNotFoundError, NotADirectoryError):
                (self._directory / path).unlink()
                removed_count += 1
        return removed_count

    def _remove_empty_directories(self, sources: Iterable[str]) -> None:
        paths = (get_crop_path(source, Side.L, 0 if is_video(source) else None) for source in sources)
        parents = {parent for path in paths for parent in Path(path).parents[:-2]}
        for parent in sorted(parents, reverse=True):
            with suppress(OSError):  # not empty
                (self._directory / parent).rmdir()


def _restore_hint(task: CropTask, entry: JournalEntry | None) -> CropTask:
    """A user's position stays valid until the image changes, even if --landmarks is not repeated."""
    if task.hint or not (entry and entry.hint):
        return task
    is_unchanged = _compute_sha256(task.image, entry.signature, entry.sha256) == entry.sha256
    return task._replace(hint=entry.hint) if is_unchanged else task


def _replaces_crops(previous: JournalEntry, entry: JournalEntry) -> bool:
    hashes = [(old.crop_sha256, new.crop_sha256) for old, new in zip(previous.eyes, entry.eyes, strict=False)]
    return any(old and new and (old != new or previous.sha256 != entry.sha256) for old, new in hashes)


def _describe_images(sources: list[str]) -> str:
    return f"{format_count(len(sources), 'image')} ({format_truncated_list(sorted(sources))})"


def _compute_sha256(file: ImageFile, stored_signature: FileSignature | None, stored_sha256: str | None) -> str | None:
    """Return None if the file is unreadable. A file that still has its stored signature is not read."""
    if stored_signature and file.read_signature() == stored_signature:
        return stored_sha256
    with suppress(AcquisitionError):
        return file.compute_sha256()
    return None
