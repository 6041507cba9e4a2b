"""Feature extraction from images and clips, with the crop settings that the run was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from periprep import defaults
from periprep.acquisition import Status
from periprep.comparison.fusion import EyeEmbeddings, group_eyes
from periprep.cropping.inputs import ImageInput, crop_input, get_display_name
from periprep.cropping.roi import PeriocularCrop
from periprep.enums import FaceSelection, Roi, Side
from periprep.errors import InputError, NoDecisionError
from periprep.formats.crop_config import PRECROPPED_ROI, CropConfig
from periprep.formats.frames import check_frame_count, get_frame_source
from periprep.formats.run_directory import open_run
from periprep.inference.crop_embedding import CropBatch, embed_crops
from periprep.models.runtimes import Runtime, load_runtime
from periprep.quality.usability import describe_defect
from periprep.types import Indices, StrPath

type SampleInput = ImageInput | Sequence[ImageInput]  # an image, a video's path, or a list of one subject's
MAX_SAMPLE_INPUTS = 100


@dataclass(frozen=True)
class Sample:
    """The usable eyes of one subject's images."""

    name: str
    eyes: EyeEmbeddings
    indices: Indices  # for each image with a usable eye, the index of L and of R in `eyes`, or MISSING_EYE
    failures: Sequence[str] = ()
    failure_status: Status | None = None  # of the first failure


class FeatureExtractor:
    def __init__(
        self,
        run: StrPath,
        mirrored: bool | None,
        faces: FaceSelection | str | None,
        allow_roi_mismatch: bool,
        device: str,
        frame_count: int = defaults.FRAME_COUNT,
    ) -> None:
        self.run, self.allow_roi_mismatch, self._device = open_run(run), allow_roi_mismatch, device
        config, self.frame_count = self.run.config.crop, check_frame_count(frame_count, minimum=1)
        mirrored = config.mirrored if mirrored is None else mirrored
        self.crop_config = config.replace_fields(mirrored=mirrored, faces=FaceSelection(faces or config.faces))

    @cached_property
    def runtime(self) -> Runtime:
        return load_runtime(self.run, self._device)

    def get_crop_config(self, single_eye: bool) -> CropConfig:
        if single_eye == self.crop_config.is_precropped:
            return self.crop_config
        if self.allow_roi_mismatch:
            return self.crop_config.replace_fields(roi=PRECROPPED_ROI if single_eye else Roi.WIDE)
        if single_eye:
            cause = f"on the region '{self.crop_config.roi}' of whole faces, not on single-eye images. Pass face images"
        else:
            cause = "on single-eye images. Pass such images with their side (--side, or --eyes for a directory)"
        raise InputError(f"{self.run.directory} was trained {cause}, or add --allow-region-mismatch.")

    def extract_sample(self, sample: SampleInput, default_name: str, side: Side | str | None = None) -> Sample:
        """`side` declares single-eye images."""
        inputs, side = list(sample) if isinstance(sample, list | tuple) else [sample], Side(side) if side else None
        if not 1 <= len(inputs) <= MAX_SAMPLE_INPUTS:
            raise InputError(f"Pass from 1 to {MAX_SAMPLE_INPUTS} images of one subject, got {len(inputs)}.")
        config, trained_side = self.get_crop_config(single_eye=side is not None), self.run.config.side
        if trained_side and side is trained_side.opposite:
            raise NoDecisionError(f"No decision. {self.run.directory} was trained only on {trained_side} eyes.")
        names = [
            get_display_name(image, f"{default_name}, number {number}" if len(inputs) > 1 else default_name)
            for number, image in enumerate(inputs, start=1)
        ]
        images = [
            (
                get_frame_source(name, cropped.frame_index),
                [c for c in cropped.crops if trained_side in (None, c[0].side)],
            )
            for name, image in zip(names, inputs, strict=True)
            for cropped in crop_input(image, config, side, self.frame_count)  # type: ignore[arg-type]
        ]
        eyes = self.embed_images([crops for _, crops in images], config.roi)
        defects, usable, failures = iter(eyes.defects.tolist()), [], []
        for index, (name, crops) in enumerate(images):
            causes = []
            for eye, rgb in crops:
                if rgb is not None and (defect := next(defects)) < 0:
                    usable.append((index, eye.side is Side.R))
                elif rgb is not None:
                    causes.append((Status.UNUSABLE, f"{eye.side} eye: {describe_defect(defect)}"))
                else:  # any other status than hidden concerns the whole image
                    causes.append((eye.status, f"{eye.side} eye: " * (eye.status is Status.HIDDEN) + str(eye.detail)))
            if causes:
                failures.append((causes[0][0], f"{name}: {'; '.join(dict.fromkeys(text for _, text in causes))}."))
        codes, is_right = np.array(usable, np.int64).reshape(-1, 2).T
        return Sample(
            ", ".join(names),
            eyes.take(eyes.is_usable),
            group_eyes(codes, codes, is_right.astype(bool)),
            [text for _, text in failures],
            failures[0][0] if failures else None,
        )

    def embed_images(self, images: list[list[PeriocularCrop]], roi: str) -> EyeEmbeddings:
        """Failed crops are skipped."""
        acquired = [(index, eye, rgb) for index, crops in enumerate(images) for eye, rgb in crops if rgb is not None]
        if not acquired:
            return EyeEmbeddings.concatenate_chunks([])
        indices, eyes, pixels = zip(*acquired, strict=True)
        yaw, is_right = np.array([eye.yaw for eye in eyes], np.float32), np.array([eye.side is Side.R for eye in eyes])
        return embed_crops(CropBatch(np.stack(pixels), yaw, is_right, np.array(indices)), roi, self.run, self.runtime)
