"""The settings that determine a crop's pixels. Crop directories, tables and runs all store them."""

from msgspec.structs import force_setattr

from periprep import defaults
from periprep.enums import FaceSelection, Flip, Roi, Side
from periprep.errors import InputError
from periprep.formats.documents import Record

PRECROPPED_ROI = "given"
MIN_SIZE, MAX_SIZE = 32, 1024
# For the regions that are one inter-eye distance wide: the offset of the center from the eye, outward and upward.
ROI_OFFSETS: dict[str, tuple[float, float]] = {Roi.UPPER: (0.08, 0.25), Roi.WIDE: (0, 0), Roi.FRONTAL: (0, 0)}


def get_roi_offset_xy(roi: str, side: Side) -> tuple[float, float]:
    outward, upward = ROI_OFFSETS[roi]
    return -outward if side is Side.L else outward, -upward


class CropConfig(Record, frozen=True):
    roi: str = Roi.UPPER  # a Roi, or PRECROPPED_ROI for single-eye images
    size: int = defaults.CROP_SIZE
    flip: Flip = Flip.V
    faces: FaceSelection = FaceSelection.ONE
    mirrored: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.size, int) and MIN_SIZE <= self.size <= MAX_SIZE):
            raise InputError(f"--size must be from {MIN_SIZE} to {MAX_SIZE}, got {self.size}.")
        force_setattr(self, "roi", PRECROPPED_ROI if self.is_precropped else Roi(self.roi))

    @property
    def is_precropped(self) -> bool:
        return self.roi == PRECROPPED_ROI
