"""The unit of work that threads, processes and cluster workers execute."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import periprep
from periprep import defaults
from periprep.acquisition import READ_FAILURES, AcquisitionError
from periprep.cropping.interleaving import Stages, run_interleaved
from periprep.enums import Side
from periprep.errors import InputError
from periprep.formats.crop_config import CropConfig
from periprep.formats.crop_directory import (
    TOKEN_PATH,
    EyeRecord,
    FileSignature,
    JournalEntry,
    get_crop_path,
    read_file_signature,
)
from periprep.formats.face_records import FaceHint, StoredFace, encode_face, get_face_path, read_face
from periprep.imaging.file_types import is_video
from periprep.sources.input_files import ImageFile

if TYPE_CHECKING:
    from periprep.cropping.roi import PeriocularCrop

# Increment this with every change that gives existing crop settings other pixels or statuses for ordinary images.
ALGORITHM_VERSION = 3


class CropTask(NamedTuple):
    image: ImageFile
    side: Side | None = None  # of a single-eye image
    hint: FaceHint | None = None


type Batch = list[CropTask]


@dataclass(frozen=True)
class CropJob:
    input_directory: Path
    output_directory: Path
    config: CropConfig
    version: str
    token: str  # also stored in the output directory, to verify that a worker mounts the same one
    landmark_directory: Path | None = None
    frame_count: int = defaults.FRAME_COUNT

    @property
    def token_path(self) -> Path:
        return self.output_directory / TOKEN_PATH

    def check_worker(self, batch: Batch) -> None:
        """Without this check, a worker with a missing mount would record its images as unreadable."""
        if periprep.__version__ != self.version:
            raise InputError(f"A worker has periprep version {periprep.__version__}. Install {self.version} on all.")
        if not (self.input_directory.exists() and any(os.path.lexists(task.image.path) for task in batch)):
            raise InputError(f"A worker cannot access {self.input_directory}. Mount RAW at that path on every host.")
        if not (self.token_path.is_file() and self.token_path.read_text() == self.token):
            raise InputError(f"A worker cannot access {self.output_directory}. Mount OUT at that path on every host.")

    def process_batch(self, batch: Batch) -> list[JournalEntry]:
        # Imported here, so that a client process loads neither LiteRT nor OpenCV.
        from periprep.cropping.library_settings import configure_libraries

        self.check_worker(batch)
        with configure_libraries():
            pipelines = (self._iter_clip_stages(t) if is_video(t.image.source) else self._iter_stages(t) for t in batch)
            return list(run_interleaved(pipelines))

    def build_failed_entry(self, task: CropTask, error: AcquisitionError) -> JournalEntry:
        sides = [task.side] if self.config.is_precropped else list(Side)
        eyes = [EyeRecord(side, error.status, error.detail) for side in sides]
        return JournalEntry(task.image.source, None, None, None, eyes, {}, ALGORITHM_VERSION)

    def _read_reusable_face(self, task: CropTask) -> StoredFace | None:
        stored = self.landmark_directory and read_face(self.landmark_directory, task.image.source)
        if stored and (stored.algorithm_version, stored.mirrored) == (ALGORITHM_VERSION, self.config.mirrored):
            is_same_face = stored.face.selection in (None, self.config.faces) and task.hint in (None, stored.face.hint)
            return stored if is_same_face else None
        return None

    def _iter_stages(self, task: CropTask) -> Stages[JournalEntry]:
        from periprep.cropping.pipeline import iter_file_stages
        from periprep.formats.crop_files import write_crop
        from periprep.imaging.decoding import translate_memory_errors

        image, stored = task.image, self._read_reusable_face(task)
        signature = image.read_signature()  # before reading, so that the next run detects a concurrent change
        try:
            with translate_memory_errors():
                cropped = yield from iter_file_stages(image, self.config, task.side, task.hint, stored)
        except AcquisitionError as error:
            entry = self.build_failed_entry(task, error)
            yield None  # run_interleaved requires one stage
            return entry
        yield None
        crop_signatures = yield from self._iter_writing_stages(image.source, cropped.crops)
        eyes = [crop.metadata for crop in cropped.crops]
        entry = JournalEntry(
            image.source, signature, cropped.sha256, cropped.perceptual_hash, eyes, crop_signatures, ALGORITHM_VERSION
        )
        if not (cropped.face and cropped.sha256 and cropped.perceptual_hash):
            return entry
        if cropped.face.status not in READ_FAILURES:
            stored = StoredFace(
                ALGORITHM_VERSION, self.config.mirrored, cropped.sha256, cropped.perceptual_hash, cropped.face
            )
            write_crop(get_face_path(self.output_directory, image.source), encode_face(stored))
        return entry.replace_fields(selection=cropped.face.selection, hint=cropped.face.hint)

    def _iter_clip_stages(self, task: CropTask) -> Stages[JournalEntry]:
        from periprep.cropping.clips import crop_clip

        source, signature = task.image.source, task.image.read_signature()
        frames, sha256 = crop_clip(task.image, self.config, task.side, self.frame_count)
        crops = [crop for frame in frames for crop in frame.crops]
        crop_signatures = yield from self._iter_writing_stages(source, crops)
        eyes = [crop.metadata for crop in crops]
        return JournalEntry(source, signature, sha256, None, eyes, crop_signatures, ALGORITHM_VERSION).replace_fields(
            selection=self.config.faces,
            frame_count=self.frame_count,
            frame_hashes={frame.frame_index: frame.perceptual_hash for frame in frames if frame.perceptual_hash},
        )

    def _iter_writing_stages(self, source: str, crops: list[PeriocularCrop]) -> Stages[dict[str, FileSignature | None]]:
        from periprep.formats.crop_files import encode_crop, write_crop

        pngs = [(metadata, encode_crop(rgb)) for metadata, rgb in crops if rgb is not None]
        yield None
        crop_signatures = {}
        for metadata, png in pngs:
            metadata.crop = get_crop_path(source, metadata.side, metadata.frame_index)
            metadata.crop_sha256 = hashlib.sha256(png).hexdigest()
            write_crop(path := self.output_directory / metadata.crop, png)
            crop_signatures[metadata.crop] = read_file_signature(path)
        return crop_signatures
