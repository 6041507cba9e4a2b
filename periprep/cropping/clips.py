"""Selection and cropping of a clip's best frames, in constant memory."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import batched
from operator import itemgetter
from typing import TYPE_CHECKING

import cv2

from periprep.acquisition import AcquisitionError, Status
from periprep.cropping.pipeline import CroppedImage, crop_image, hash_pixels
from periprep.cropping.roi import build_failed_crops
from periprep.enums import Side
from periprep.errors import InputError, translate_import_errors
from periprep.formats.crop_config import CropConfig
from periprep.formats.frames import get_frame_sha256
from periprep.imaging.decoding import translate_memory_errors
from periprep.imaging.lazy_image import LazyImage
from periprep.imaging.transforms import build_roi_transform
from periprep.landmarks.tracking import FaceTracker
from periprep.quality.eye_assessment import assess_eyes
from periprep.sources.input_files import ImageFile, compute_stream_sha256

if TYPE_CHECKING:
    from periprep.imaging.video import Frame

_WINDOW_FRAMES, _WINDOWS_PER_SEARCH = 5, 12
_SHARPNESS_SIZE, _SHARPNESS_EXTENT = 128, 1.6  # in pixels, and in inter-eye distances
# `quality` is computed at a low resolution, so sharpness decides between frames that are within its noise.
_SHARPNESS_WEIGHT = 0.05
_get_score = itemgetter(0)


class FrameSelector:
    """The tracker only nominates frames. The kept ones pass the pipeline of a still image, with all its checks."""

    def __init__(self, config: CropConfig, side: Side | None, frame_count: int) -> None:
        from periprep.imaging.video import create_converter

        self._config, self._side, self._frame_count = config, side, frame_count
        self._tracker, self._converter = FaceTracker(config.faces), create_converter()
        self._candidates: list[tuple[float, float, Frame]] = []  # the score, its sharpness term, and the frame
        self._kept: list[tuple[float, CroppedImage]] = []
        self._failure_counts, self._failure_details = Counter[Status](), dict[Status, str | None]()

    def crop_best_frames(self, frames: Iterable[Frame]) -> list[CroppedImage]:
        """Return them in the clip's order. Raises AcquisitionError with the commonest cause if there is none."""
        for number, window in enumerate(batched(frames, _WINDOW_FRAMES, strict=False), start=1):
            for frame in self._sort_by_sharpness(window):
                if not self._nominate_frame(frame):
                    break  # the remaining frames have nearly this pose, and are less sharp
            if number % _WINDOWS_PER_SEARCH == 0:
                self._crop_candidates()
                self._tracker.request_search()
        self._crop_candidates()
        if not self._kept:
            status = max(self._failure_counts, key=self._failure_counts.__getitem__, default=Status.UNREADABLE)
            raise AcquisitionError(status, self._failure_details.get(status) or "the video has no frames")
        return sorted((cropped for _, cropped in self._kept), key=lambda cropped: cropped.frame_index or 0)

    def _sort_by_sharpness(self, window: Sequence[Frame]) -> Sequence[Frame]:
        return sorted(window, key=self._measure_sharpness, reverse=True)

    def _measure_sharpness(self, frame: Frame) -> float:
        """The log of the Laplacian's standard deviation, around the eyes that were located last."""
        if (face := self._tracker.face) is None:
            return 0
        extent = face.inter_eye_distance_3d * _SHARPNESS_EXTENT
        roi_to_image = build_roi_transform(face.eyes_xy.mean(axis=0), (extent, extent), face.roll, _SHARPNESS_SIZE)
        luma = LazyImage(frame.get_luma(), mirrored=self._config.mirrored).coarse
        eyes = luma.warp_affine(roi_to_image, _SHARPNESS_SIZE)[_SHARPNESS_SIZE // 4 : -_SHARPNESS_SIZE // 3]
        return math.log1p(cv2.meanStdDev(cv2.Laplacian(eyes, cv2.CV_16S))[1][0, 0])

    def _nominate_frame(self, frame: Frame) -> bool:
        """Return whether the frame is among the best so far."""
        try:
            quality = self._estimate_quality(frame)
        except AcquisitionError as error:
            self._record_failure(error.status, error.detail)
            return False
        bonus = _SHARPNESS_WEIGHT * self._measure_sharpness(frame)
        best = heapq.nlargest(self._frame_count, map(_get_score, (*self._kept, *self._candidates)))
        if len(best) == self._frame_count and quality + bonus <= best[-1]:
            return False
        self._candidates = heapq.nlargest(
            self._frame_count, [*self._candidates, (quality + bonus, bonus, frame)], _get_score
        )
        return True

    def _estimate_quality(self, frame: Frame) -> float:
        pyramid = frame.convert_to_rgb(self._converter)
        if self._config.is_precropped:
            return _sum_qualities(CroppedImage(crop_image(pyramid, self._config, self._side), None, None))
        image = LazyImage(pyramid, mirrored=self._config.mirrored)
        occlusions, qualities = assess_eyes(image, *self._tracker.locate_face(image))
        if all(occlusions):
            raise AcquisitionError(Status.HIDDEN, str(occlusions[0]))
        return sum(quality for quality, occlusion in zip(qualities, occlusions, strict=True) if not occlusion)

    def _crop_candidates(self) -> None:
        for score, bonus, frame in self._candidates:
            if len(self._kept) == self._frame_count and score <= self._kept[-1][0]:
                break
            pyramid = frame.convert_to_rgb(self._converter)
            crops = crop_image(pyramid, self._config, self._side)
            if all(crop.rgb is None for crop in crops):
                self._record_failure(crops[0].metadata.status, crops[0].metadata.detail)
                continue
            for crop in crops:
                crop.metadata.frame_index = frame.index
            cropped = CroppedImage(crops, None, hash_pixels(pyramid))
            ranked = [*self._kept, (_sum_qualities(cropped) + bonus, cropped)]
            self._kept = heapq.nlargest(self._frame_count, ranked, _get_score)
        self._candidates = []

    def _record_failure(self, status: Status, detail: str | None) -> None:
        self._failure_counts[status] += status is not Status.NO_FACE  # any face explains more than an empty scene
        self._failure_details.setdefault(status, detail)


def crop_clip(
    clip: ImageFile, config: CropConfig, side: Side | None, frame_count: int
) -> tuple[list[CroppedImage], str | None]:
    """Return the best frames, or one failed image, and the file's SHA-256."""
    sha256 = None
    try:
        with translate_import_errors("A video"):
            from periprep.imaging.video import iter_frames
        with clip.open_seekable() as file, translate_memory_errors():
            sha256 = compute_stream_sha256(file)
            file.seek(0)
            frames = FrameSelector(config, side, frame_count).crop_best_frames(iter_frames(file))
    except InputError as error:
        return [CroppedImage(build_failed_crops(Status.UNREADABLE, str(error), config, side), None, None)], None
    except AcquisitionError as error:
        return [CroppedImage(build_failed_crops(error.status, error.detail, config, side), sha256, None)], sha256
    return [frame._replace(sha256=get_frame_sha256(sha256, frame.frame_index)) for frame in frames], sha256


def _sum_qualities(cropped: CroppedImage) -> float:
    return sum(crop.metadata.quality or 0 for crop in cropped.crops)
