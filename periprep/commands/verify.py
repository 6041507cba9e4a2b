"""`verify`: decide whether two images, or an image and a claimed identity, are of one subject."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow.compute as pc

from periprep import defaults
from periprep.calibration.decision_policy import RAISED_THRESHOLD_NOTE, DecisionPolicy
from periprep.comparison.fusion import MISSING_EYE
from periprep.comparison.similarity import round_scores
from periprep.enums import FaceSelection, Side
from periprep.errors import InputError, translate_os_errors
from periprep.formats.embedding_table import is_embedding_table
from periprep.formats.gallery_file import GalleryFile, check_gallery
from periprep.formats.threshold_file import require_calibration
from periprep.formatting import format_percent
from periprep.inference.embedding_sources import read_stored_embeddings
from periprep.inference.feature_extractor import FeatureExtractor, Sample, SampleInput
from periprep.inference.gallery import group_captures, select_usable_eyes
from periprep.inference.matching import check_common_eye, check_embedding_dim, match_captures
from periprep.sources.labels import find_subject
from periprep.types import StrPath


@dataclass(frozen=True)
class Decision:
    """The field names are public: they are also the keys of `--json`."""

    match: bool
    score: float
    threshold: float
    fmr: float
    eye_scores: dict[str, float]
    note: str | None

    def __bool__(self) -> bool:
        return self.match

    def __str__(self) -> str:
        eye_scores = ", ".join(f"{side} {score:.4f}" for side, score in self.eye_scores.items())
        summary = (
            f"{'Match' if self.match else 'No match'}: score {self.score:.4f} ({eye_scores}), "
            f"threshold {self.threshold:.4f} at FMR {format_percent(self.fmr)}."
        )
        return f"{summary}\n{self.note}" if self.note else summary


class Verifier:
    """Loads a run once. An image is a path, a file's bytes, a PIL image, or an RGB or grayscale array."""

    def __init__(
        self,
        run: StrPath,
        *,
        fmr: float | None = None,
        frames: int = defaults.FRAME_COUNT,
        mirrored: bool | None = None,
        faces: FaceSelection | str | None = None,
        allow_region_mismatch: bool = False,
        device: str = "cpu",
    ) -> None:
        self._extractor = FeatureExtractor(run, mirrored, faces, allow_region_mismatch, device, frames)
        self._build_policy = partial(DecisionPolicy, require_calibration(self._extractor.run), fmr)
        self._build_policy()  # rejects an unsupported FMR
        _ = self._extractor.runtime  # load now, so that a corrupt run fails in the constructor

    @translate_os_errors()
    def verify(
        self, first: SampleInput, second: SampleInput, *, side: Side | str | None = None, user: str | None = None
    ) -> Decision:
        """Each argument is an image, a video, or a list of one subject's. With `user`, `first` is a gallery.

        `side` declares single-eye images. Raises NoDecisionError if no eye is usable in both.
        """
        if user is None and isinstance(first, str | os.PathLike) and is_embedding_table(Path(first)):
            raise InputError(f"{first} is a gallery. Add --user with the claimed ID, or run 'periprep identify'.")
        extract_sample = self._extractor.extract_sample
        reference = extract_sample(first, "the first image", side) if user is None else self._read_subject(first, user)
        probe = extract_sample(second, "the second image", side)
        check_common_eye(probe, (reference.indices != MISSING_EYE).any(axis=0), [reference, probe])
        check_embedding_dim(probe, reference.eyes.embeddings.shape[1], self._extractor.run)
        policy = self._build_policy(comparison_count := len(probe.indices) * len(reference.indices))
        probes, references = (policy.build_captures(sample.eyes, sample.indices) for sample in (probe, reference))
        matches = match_captures(policy, probes, references)
        column = matches.margins.argmax()
        score, threshold, eye_count, is_raised, row = (values[column].item() for values in matches)
        eye_scores = {
            side.value: float(round_scores(probe.eyes.embeddings[[a]] @ reference.eyes.embeddings[b])[0])
            for side, a, b in zip(Side, probe.indices[row], reference.indices[column], strict=True)
            if MISSING_EYE not in (a, b)
        }
        point, notes = policy.operating_points[eye_count], [*reference.failures, *probe.failures]
        if len(eye_scores) < 2:
            notes.insert(0, f"Only the {next(iter(eye_scores))} eye was compared, at the one-eye threshold.")
        if comparison_count > 1:
            extrapolation = ", by extrapolation" * point.is_extrapolated
            notes.append(f"This is the best of {comparison_count} pairs; the threshold allows for them{extrapolation}.")
        notes += [RAISED_THRESHOLD_NOTE] if is_raised else []
        return Decision(score >= threshold, score, threshold, point.fmr, eye_scores, " ".join(notes) or None)

    def _read_subject(self, gallery: SampleInput, user: str) -> Sample:
        """The file is read on every call, so a removed subject is rejected at once."""
        if not isinstance(gallery, str | os.PathLike):
            raise InputError("With user, the first argument must be a gallery's path.")
        check_gallery(path := Path(gallery))
        subjects = GalleryFile(path).read_columns("user_id")[0].drop_null().unique().to_pylist()
        run, subject = self._extractor.run, find_subject(user, subjects, path)
        chunks = (rows.filter(pc.field("user_id") == subject) for rows in read_stored_embeddings(run, path, subject))
        table, eyes = select_usable_eyes(chunks, path, run.config)
        return Sample(subject, eyes, group_captures(table))


def verify(
    run: StrPath,
    first: SampleInput,
    second: SampleInput,
    *,
    fmr: float | None = None,
    side: Side | str | None = None,
    user: str | None = None,
) -> Decision:
    """A single decision. Use Verifier for repeated calls or more options."""
    return Verifier(run, fmr=fmr).verify(first, second, side=side, user=user)
