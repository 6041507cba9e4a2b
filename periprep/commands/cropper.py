"""`Cropper`: the pipeline of `crop`, from memory to memory."""

from dataclasses import dataclass

import numpy as np

from periprep import defaults
from periprep.acquisition import Status
from periprep.cropping.inputs import ImageInput, crop_input
from periprep.cropping.pipeline import CroppedImage
from periprep.cropping.roi import PeriocularCrop
from periprep.enums import FaceSelection, Flip, Roi, Side
from periprep.formats.crop_config import CropConfig
from periprep.formats.frames import check_frame_count
from periprep.types import Pixels, Points, StrPath


@dataclass(frozen=True, eq=False)
class Eye:
    """The fields have the meaning of the crop table's columns."""

    side: Side
    status: Status
    detail: str | None
    crop: Pixels | None  # size × size × RGB, with the flip; None unless the status is ok
    flip: Flip | None
    landmarks: Points | None  # one row of x and y for each point, in pixels of the upright image
    center: tuple[float, float] | None
    quality: float | None
    yaw: float | None


@dataclass(frozen=True, eq=False)
class CroppedFace:
    """It is true if at least one eye has a crop."""

    status: Status  # ok, or the cause of the failure
    detail: str | None
    eyes: dict[Side, Eye]  # by "L" and "R"
    frame_index: int | None

    def __bool__(self) -> bool:
        return self.status is Status.OK


class Cropper:
    """The options are those of `crop`. Threads may share one: each loads the networks once, on its first image."""

    def __init__(
        self,
        *,
        roi: Roi | str = Roi.UPPER,
        size: int = defaults.CROP_SIZE,
        flip: Flip | str = Flip.V,
        faces: FaceSelection | str = FaceSelection.ONE,
        mirrored: bool = False,
    ) -> None:
        self._config = CropConfig(Roi(roi), size, Flip(flip), FaceSelection(faces), mirrored)

    def crop(self, image: ImageInput) -> CroppedFace:
        """`image` is a path, a file's bytes, a PIL image, or an RGB or gray array. A video gives its best frame."""
        return _convert_face(crop_input(image, self._config, None, frame_count=1)[0])

    __call__ = crop

    def crop_clip(self, path: StrPath, frames: int = defaults.FRAME_COUNT) -> list[CroppedFace]:
        """Return a video's best frames in their order, or one failure."""
        return list(map(_convert_face, crop_input(path, self._config, None, check_frame_count(frames, minimum=1))))


def _convert_face(cropped: CroppedImage) -> CroppedFace:
    eyes = {side: _convert_eye(side, crop) for side, crop in zip(Side, cropped.crops, strict=True)}
    best = min(eyes.values(), key=lambda eye: eye.crop is None)
    return CroppedFace(best.status, best.detail, eyes, cropped.frame_index)


def _convert_eye(side: Side, crop: PeriocularCrop) -> Eye:
    record, rgb = crop
    return Eye(
        side,
        record.status,
        record.detail,
        None if rgb is None else np.ascontiguousarray(rgb),
        record.flip,
        None if record.landmarks is None else np.reshape(record.landmarks, (-1, 2)),
        None if record.center_x is None or record.center_y is None else (record.center_x, record.center_y),
        record.quality,
        record.yaw,
    )
