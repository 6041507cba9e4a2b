"""The contents of `thresholds.json`."""

import msgspec

from periprep import defaults
from periprep.errors import RunError
from periprep.formats.documents import Record, write_json
from periprep.formats.migrations import THRESHOLD_FILE
from periprep.formats.run_directory import Run, compute_checksum

THRESHOLDS_FILENAME = "thresholds.json"
IMAGE_HASH_DIGITS = 12


class ThresholdTable(Record, frozen=True):
    """Thresholds for one eye or two, from the highest FMR to the lowest that the data supports."""

    subject_count: int = msgspec.field(name="people")
    impostor_pair_count: int = msgspec.field(name="impostor_pairs")
    fmrs: list[float]
    thresholds: list[float]
    impostor_mean: float

    def __post_init__(self) -> None:
        if not (len(self.fmrs) == len(self.thresholds) > 0 and all(-1 <= value <= 1.1 for value in self.thresholds)):
            raise ValueError("expected one threshold from -1 to 1.1 for each FMR")

    @property
    def default_fmr(self) -> float:
        return max(defaults.FMR, self.fmrs[-1])


class CaptureConditions(Record, frozen=True):
    """The distribution of the calibration crops' image statistics, and the threshold margin outside it."""

    mean: list[float]
    covariance: list[list[float]]
    distances: tuple[float, float]  # the margin grows linearly from 0 to max_margin between these
    max_margin: float  # a multiple of the interval from the impostor mean to the threshold, in Fisher's z


class Calibration(Record, frozen=True):
    model_id: str | None
    one_eye: ThresholdTable
    two_eyes: ThresholdTable | None
    subjects: list[str] = msgspec.field(name="people")
    image_hashes: list[str] = msgspec.field(name="pictures")  # SHA-256 prefixes, to detect overlap with a test set
    conditions: CaptureConditions | None  # None in format version 1

    def get_table(self, eye_count: int) -> ThresholdTable:
        """One-eye thresholds are a safe fallback for two eyes, because a mean of two scores has less variance."""
        return self.two_eyes if eye_count == 2 and self.two_eyes else self.one_eye


def write_calibration(run: Run, calibration: Calibration) -> None:
    document = THRESHOLD_FILE.add_version(calibration.to_document())
    write_json(run.directory / THRESHOLDS_FILENAME, document | {"sha256": compute_checksum(document)})


def read_calibration(run: Run) -> Calibration | None:
    if not (path := run.directory / THRESHOLDS_FILENAME).exists():
        return None
    try:
        stored = run.read_json(THRESHOLDS_FILENAME)
        document = THRESHOLD_FILE.migrate(stored, path)
        del document["sha256"]
        calibration = msgspec.convert(document, Calibration)
    except TypeError, ValueError, KeyError:
        raise run.build_corruption_error(f"cannot read {THRESHOLDS_FILENAME}") from None
    if calibration.model_id != run.model_id:
        raise run.build_corruption_error(f"{THRESHOLDS_FILENAME} belongs to another run")
    if "sha256" in stored and stored.pop("sha256") != compute_checksum(stored):
        raise run.build_corruption_error(f"{THRESHOLDS_FILENAME} was modified after calibration")
    return calibration


def require_calibration(run: Run) -> Calibration:
    if (calibration := read_calibration(run)) is None:
        cause = (
            "it was deleted, or too few subjects were held out"
            if run.config.calibration_subjects
            else "the run is uncalibrated"
        )
        raise RunError(
            f"{run.directory / THRESHOLDS_FILENAME} does not exist: {cause}.\n"
            f"Crop images of other subjects, and run: periprep calibrate {run.directory} TABLE"
        )
    return calibration
