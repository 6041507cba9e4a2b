"""`identify`: open-set search for an image's subject in a gallery."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from periprep import defaults
from periprep.calibration.decision_policy import RAISED_THRESHOLD_NOTE, DecisionPolicy
from periprep.enums import FaceSelection, Layout, Side, SideConvention
from periprep.errors import InputError, translate_os_errors
from periprep.formats.crop_directory import FileSignature, read_file_signature
from periprep.formats.embedding_table import is_embedding_table
from periprep.formats.threshold_file import require_calibration
from periprep.formatting import format_percent
from periprep.inference.embedding_sources import iter_embedding_chunks
from periprep.inference.feature_extractor import FeatureExtractor, SampleInput
from periprep.inference.gallery import Gallery
from periprep.inference.matching import check_common_eye, check_embedding_dim, match_captures
from periprep.sources.labeling import LabelingOptions
from periprep.types import StrPath


@dataclass(frozen=True)
class Candidate:
    user_id: str
    score: float
    threshold: float
    eyes: int
    source: str


@dataclass(frozen=True)
class Identification:
    """The field names here and in Candidate are public: they are also the keys of `--json`."""

    photo: str
    user_id: str | None  # None if no candidate reaches its threshold
    candidates: list[Candidate]
    fmr: float  # the FPIR: the probability that a non-mated probe matches any gallery entry
    extrapolated: bool  # the threshold is beyond the calibration data
    note: str | None

    @property
    def match(self) -> bool:
        return self.user_id is not None

    def __str__(self) -> str:
        rate = f"FMR {format_percent(self.fmr)} for the whole gallery{', extrapolated' if self.extrapolated else ''}"
        ranking = (
            f"  {rank}. {candidate.user_id}  score {candidate.score:.4f}, threshold {candidate.threshold:.4f}"
            + (" (one eye)" if candidate.eyes == 1 else "")
            for rank, candidate in enumerate(self.candidates, start=1)
        )
        return "\n".join(
            [
                f"{self.photo}: {'nobody' if self.user_id is None else self.user_id} ({rate})",
                *ranking,
                *filter(None, [self.note]),
            ]
        )


class Identifier:
    """Loads a run and a gallery once. A gallery is a directory of subjects, a crop table, or stored embeddings.

    Stored embeddings are loaded again when their file changes.
    """

    @translate_os_errors()
    def __init__(
        self,
        run: StrPath,
        gallery: StrPath,
        *,
        fmr: float | None = None,
        pattern: str | None = None,
        labels: StrPath | None = None,
        layout: Layout | str | None = None,
        eyes: bool = False,
        left_is: SideConvention | str | None = None,
        frames: int = defaults.FRAME_COUNT,
        mirrored: bool | None = None,
        faces: FaceSelection | str | None = None,
        allow_region_mismatch: bool = False,
        device: str = "cpu",
    ) -> None:
        self._extractor = FeatureExtractor(run, mirrored, faces, allow_region_mismatch, device, frames)
        self._calibration, self._fpir = require_calibration(self._extractor.run), fmr
        DecisionPolicy(self._calibration, fmr)  # reject an unsupported FMR before reading the gallery
        self._path, self._options = Path(gallery).absolute(), LabelingOptions(pattern, labels, layout, eyes, left_is)
        self._is_stored = is_embedding_table(self._path)
        self._signature, self._gallery = self._load_gallery()

    def _load_gallery(self) -> tuple[FileSignature | None, Gallery]:
        signature = read_file_signature(self._path)  # before reading, so that a concurrent change is detected
        chunks = iter_embedding_chunks(self._extractor, self._path, self._options)
        return signature, Gallery(chunks, self._path, self._extractor.run.config, self._calibration, self._fpir)

    @translate_os_errors()
    def identify(self, photo: SampleInput, *, side: Side | str | None = None, top: int = 5) -> Identification:
        """`photo` is an image, a video, or a list of one subject's.

        Subjects are ranked by their best capture's margin over its threshold, which is higher for one eye.
        """
        if top < 1:
            raise InputError(f"--top must be at least 1, got {top}.")
        if self._is_stored and read_file_signature(self._path) != self._signature:
            signature, self._gallery = self._load_gallery()  # a removed subject must not be identified
            self._signature = signature
        gallery, probe = self._gallery, self._extractor.extract_sample(photo, "the image", side)
        check_common_eye(probe, gallery.captures.is_usable.any(axis=0), [probe])
        check_embedding_dim(probe, gallery.embedding_dim, self._extractor.run)
        policy, min_threshold = gallery.build_policy(len(probe.indices))
        matches = match_captures(
            policy, policy.build_captures(probe.eyes, probe.indices), gallery.captures, min_threshold
        )
        (scores, thresholds, eye_counts, is_raised, _), margins, offsets = (
            matches,
            matches.margins,
            gallery.subject_offsets,
        )
        best_margins = np.maximum.reduceat(margins, offsets[:-1])
        top_subjects = np.argpartition(-best_margins, min(top, len(best_margins)) - 1)[:top]
        candidates = []
        for subject in sorted(
            top_subjects[np.isfinite(best_margins[top_subjects])], key=lambda s: (-best_margins[s], s)
        ):
            index = int(offsets[subject] + margins[offsets[subject] : offsets[subject + 1]].argmax())
            values = float(scores[index]), float(thresholds[index]), int(eye_counts[index])
            candidates.append(Candidate(gallery.subjects[subject], *values, gallery.sources[index].as_py()))
        best, point = candidates[0], policy.operating_points[candidates[0].eyes]
        user_id = best.user_id if best.score >= best.threshold else None
        notes = list(probe.failures)
        notes += [RAISED_THRESHOLD_NOTE] if is_raised[margins.argmax()] else []
        return Identification(
            probe.name, user_id, candidates, point.fmr, point.is_extrapolated, " ".join(notes) or None
        )


def identify(
    run: StrPath, gallery: StrPath, photo: SampleInput, *, fmr: float | None = None, side: Side | str | None = None
) -> Identification:
    """A single search. Use Identifier for repeated calls or more options."""
    return Identifier(run, gallery, fmr=fmr).identify(photo, side=side)
