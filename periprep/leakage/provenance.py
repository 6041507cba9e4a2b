"""Overlap between a table and the data that a run, or any run that it was fine-tuned from, was trained on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from periprep.errors import LeakError
from periprep.formats.crop_table import CropTable
from periprep.formats.run_config import RunConfig
from periprep.formats.run_directory import Run
from periprep.formats.schema import TRAIN
from periprep.formatting import format_count, format_truncated_list
from periprep.leakage.grouping import get_subject_key
from periprep.leakage.pseudonyms import get_comparison_key
from periprep.leakage.table_duplicates import find_duplicate_pairs
from periprep.tables.failed_images import get_dataset_name
from periprep.tables.identities import update_derived_columns
from periprep.types import Mask

_FLAGS = "--same-subjects or --different-subjects"


@dataclass(frozen=True)
class SubjectOverlap:
    trained: Sequence[str] = ()
    undecided: Sequence[str] = ()  # they have a training subject's ID, and no image in the run's manifest
    unseen_evidence: str = "seen in training"  # what was checked
    is_checked: bool = True

    def describe(self) -> str:
        if not self.is_checked:
            return "whose overlap with the training set was not checked"
        if self.undecided:
            trained = f"{len(self.trained):,} of them seen in training and " if self.trained else ""
            return (
                f"{trained}{len(self.undecided):,} of them with a training subject's ID (it is not known whether "
                f"they are the same subjects; add {_FLAGS})"
            )
        return (
            f"{len(self.trained):,} of them seen in training"
            if self.trained
            else f"none of them {self.unseen_evidence}"
        )


def get_training_mask(manifest: CropTable, config: RunConfig) -> Mask:
    return manifest.is_in("split", TRAIN) & ~manifest.is_in("user_id", *config.calibration_subjects)


class TrainingData(NamedTuple):
    manifest: CropTable
    is_trained: Mask

    def list_trained(self, column: str) -> list[str]:
        return self.manifest.select(column).take(self.is_trained).list_unique(column)

    def find_trained_images(self, table: CropTable) -> Mask:
        is_trained = table.is_in("sha256", *self.list_trained("sha256"))
        # Duplicates within the manifest were grouped by `crop`, so only new images are searched.
        if (is_new := ~table.is_in("sha256", *self.manifest.list_unique("sha256"))).any():
            pairs = find_duplicate_pairs(table.take(is_new), self.manifest.take(self.is_trained))
            is_trained = is_trained | table.is_in("sha256", *(sha256 for sha256, _ in pairs))
        return is_trained

    def match_subjects(self, table: CropTable, get_key: Callable[[str], str]) -> tuple[set[str], set[str], set[str]]:
        """Return the subjects with an image of a training subject, those with no known image, and their equal IDs."""
        images, trained_ids = self.manifest.select("sha256", "user_id"), self.list_trained("user_id")
        known, trained = (
            set(table.filter_by("sha256", *subset.list_unique("sha256")).list_unique("user_id"))
            for subset in (images, images.filter_by("user_id", *trained_ids))
        )
        unknown, keys = set(table.list_unique("user_id")) - known, set(map(get_subject_key, trained_ids))
        return trained, unknown, {subject for subject in unknown if get_key(subject) in keys}


class TrainingProvenance:
    def __init__(self, run: Run, same_subjects: bool | None = None) -> None:
        """`same_subjects` states whether equal IDs in another table denote the training subjects."""
        self.manifest, self._run, self._same_subjects = update_derived_columns(run.read_manifest()), run, same_subjects
        self.history = [TrainingData(self.manifest, get_training_mask(self.manifest, run.config))]
        self.history += [TrainingData(table, table.is_in("split", TRAIN)) for table in run.read_ancestor_manifests()]

    def describe_training_set(self) -> str:
        descriptions = [
            f"{format_count(int(data.is_trained.sum()), 'crop')} of "
            f"{format_count(len(data.list_trained('user_id')), 'subject')} from {get_dataset_name(data.manifest)}"
            for data in self.history
        ]
        return ", after ".join(descriptions) + "; the face model's is not checked" * bool(self._run.config.face_model)

    def check_no_trained_images(self, table: CropTable) -> None:
        for data in self.history:
            if sources := table.select("source").take(data.find_trained_images(table)).list_unique("source"):
                raise LeakError(
                    f"{self._run.directory} was trained on {format_count(len(sources), 'image')} of {table.path}, or "
                    f"on duplicates ({format_truncated_list(sources)}).\nRemove them from the table."
                )

    def check_no_trained_subjects(self, table: CropTable) -> None:
        overlap = self.find_subject_overlap(table, table.is_labeled_crop)
        if subjects := overlap.trained or overlap.undecided:
            listing = f"{format_count(len(subjects), 'subject')} of {table.path} ({format_truncated_list(subjects)})"
            raise LeakError(
                f"{self._run.directory} was trained on {listing}. Calibrate on other subjects."
                if overlap.trained
                else f"{self._run.directory} was trained on subjects with the same IDs as {listing}.\n"
                "If they are the same subjects, remove them from the table; otherwise add --different-subjects."
            )

    def find_subject_overlap(self, table: CropTable, is_tested: Mask) -> SubjectOverlap:
        """A subject is identified by an image that a manifest also has, or else only by the ID."""
        table = table.select("sha256", "user_id")
        subjects = table.take(is_tested).list_unique("user_id")
        get_key = partial(get_comparison_key, self._run) if self._run.config.is_standalone else get_subject_key
        matches = zip(*(data.match_subjects(table, get_key) for data in self.history), strict=True)
        trained, unknown, equal_ids = (set[str]().union(*sets).intersection(subjects) for sets in matches)
        trained |= equal_ids if self._same_subjects else set()
        evidence = "with the ID or an image of a training subject" if unknown else "seen in training"
        return SubjectOverlap(
            [subject for subject in subjects if subject in trained],
            [subject for subject in subjects if subject in equal_ids - trained] if self._same_subjects is None else [],
            "seen in training according to --different-subjects" if equal_ids else evidence,
        )
