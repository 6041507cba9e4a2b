"""`calibrate`: set a run's thresholds from subjects that it was not trained on."""

from dataclasses import dataclass

from periprep import defaults
from periprep.calibration.estimation import estimate_calibration
from periprep.calibration.operating_points import get_threshold_at_fmr
from periprep.errors import InputError, translate_os_errors
from periprep.formats.crop_table import CropTable
from periprep.formats.export_files import update_exported_thresholds
from periprep.formats.run_directory import Run, open_run
from periprep.formats.threshold_file import Calibration, write_calibration
from periprep.formatting import format_count, format_percent
from periprep.inference.crop_embedding import embed_table
from periprep.leakage.provenance import TrainingProvenance
from periprep.leakage.pseudonyms import hide_calibration_subjects
from periprep.models.runtimes import Runtime, load_reference_runtime
from periprep.tables.loading import check_roi, load_crop_table
from periprep.types import StrPath


@dataclass(frozen=True)
class CalibrationResult:
    calibration: Calibration

    @property
    def subject_count(self) -> int:
        return len(self.calibration.subjects)

    @property
    def thresholds(self) -> dict[str, dict[str, float] | None]:
        """The default threshold and its FMR, for `one_eye` and for `two_eyes`."""
        tables = {"one_eye": self.calibration.one_eye, "two_eyes": self.calibration.two_eyes}
        points = {name: table and get_threshold_at_fmr(table) for name, table in tables.items()}
        return {name: {"threshold": p.threshold, "fmr": p.fmr} if p else None for name, p in points.items()}

    def __str__(self) -> str:
        points = {name.replace("_", " "): point for name, point in self.thresholds.items() if point}
        listing = "; ".join(
            f"{name} {p['threshold']:.3f} at FMR {format_percent(p['fmr'])}" for name, p in points.items()
        )
        limit = (
            " The data supports no lower FMR." if any(point["fmr"] > defaults.FMR for point in points.values()) else ""
        )
        return f"Thresholds, from {format_count(self.subject_count, 'held-out subject')}: {listing}.{limit}"


@translate_os_errors()
def calibrate(
    run: StrPath,
    table: StrPath,
    *,
    fmr: float | None = None,
    same_subjects: bool | None = None,
    allow_region_mismatch: bool = False,
    device: str = "auto",
) -> CalibrationResult:
    """Replace the run's thresholds. If `fmr` is given, the table must support that rate."""
    trained_run, crops = open_run(run), load_crop_table(table)
    check_roi(crops, trained_run.config.crop.roi, allow_region_mismatch)
    crops, provenance = crops.take(crops.is_labeled_crop), TrainingProvenance(trained_run, same_subjects)
    provenance.check_no_trained_images(crops)
    provenance.check_no_trained_subjects(crops)
    if result := calibrate_run(trained_run, crops, load_reference_runtime(trained_run, device), fmr):
        return result
    raise InputError(
        f"{crops.path} supports no threshold. Use at least 8 subjects, or 3 with 10 different images each."
    )


def calibrate_run(run: Run, table: CropTable, runtime: Runtime, fmr: float | None = None) -> CalibrationResult | None:
    """Store thresholds, or return None if `table` supports none."""
    table = table.filter_by_side(run.config.side)
    if (calibration := estimate_calibration(table, embed_table(table, run, runtime), run.model_id)) is None:
        return None
    for eye_count in (1, 2):
        get_threshold_at_fmr(calibration.get_table(eye_count), fmr)  # raises if fmr is unsupported
    write_calibration(run, hide_calibration_subjects(run, calibration) if run.config.is_standalone else calibration)
    update_exported_thresholds(run, calibration)
    return CalibrationResult(calibration)
