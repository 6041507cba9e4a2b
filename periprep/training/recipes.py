"""The default hyperparameters of each recipe. A run stores its own resolved copy."""

import math
from dataclasses import dataclass, field

from periprep.enums import RecipeName, Roi
from periprep.formats.crop_config import ROI_OFFSETS
from periprep.formats.run_config import (
    AugmentationConfig,
    CosFaceConfig,
    FusionConfig,
    LossConfig,
    NetworkConfig,
    NormalizationConfig,
    PartsHeadConfig,
    SoftmaxConfig,
    TruncationConfig,
)


@dataclass(frozen=True)
class TrainingRecipe:
    loss: LossConfig
    augmentation: AugmentationConfig
    epochs: int
    learning_rate: float
    weight_decay: float
    batch_size: int = 64
    warmup_fraction: float = 0.1
    min_steps: int = 0  # a small dataset gets more epochs, up to this step count
    input_size: int | None = None  # None: the crop size
    low_resolution_input_size: int | None = None  # for crops with no more detail than this
    standardize_inputs: bool = False
    truncation: TruncationConfig | None = None
    head: PartsHeadConfig | None = None
    normalization: NormalizationConfig | None = None
    fusion: FusionConfig = field(default_factory=FusionConfig)
    validation_fraction: float = 0  # of the captures
    early_stopping_epochs: int = 0
    calibration_fraction: float = 0  # of the subjects
    sampled_class_count: int = 8192  # the classes in one step, if there are many more
    # From this many training subjects, the run has a joint embedding and the second normalization.
    min_large_set_subjects: float = math.inf
    large_set_normalization: NormalizationConfig | None = None

    def build_network_config(self, backbone: str, crop_size: int, resolution: float = math.inf) -> NetworkConfig:
        """`resolution` is the number of source pixels across a typical crop."""
        size, parts = self.input_size or crop_size, (self.truncation, self.head, self.normalization)
        if self.low_resolution_input_size and min(resolution, crop_size) <= self.low_resolution_input_size:
            size = min(size, self.low_resolution_input_size)
        return NetworkConfig(backbone, size, *parts, self.standardize_inputs)

    def build_augmentation_config(self, roi: str) -> AugmentationConfig:
        """`mask_height` is specified for the `upper` region, and grows by as much as `roi` extends below that."""
        if not self.augmentation.mask_probability or roi not in ROI_OFFSETS:
            return self.augmentation.replace_fields(mask_probability=0, mask_height=0)
        extension = ROI_OFFSETS[Roi.UPPER][1] - ROI_OFFSETS[roi][1]
        return self.augmentation.replace_fields(mask_height=self.augmentation.mask_height + extension)


RECIPES = {
    RecipeName.PAPER: TrainingRecipe(
        SoftmaxConfig(),
        AugmentationConfig(rotation_degrees=10, translation=0.05, zoom=0.1, brightness=0.2, contrast=0.2),
        epochs=12,
        learning_rate=1e-3,
        weight_decay=0.01,
        validation_fraction=0.1,
        early_stopping_epochs=3,
    ),
    RecipeName.TUNED: TrainingRecipe(
        CosFaceConfig(margin=0.3, scale=16),
        AugmentationConfig(
            rotation_degrees=5,
            translation=0.035,
            zoom=0.06,
            yaw_warp=0.1,
            pitch_warp=0.05,
            brightness=0.5,
            contrast=0.35,
            channel_gain=0.2,
            saturation=0.5,
            illumination_gain=0.4,
            sharpness=0.8,
            gamma=0.4,
            mask_probability=0.25,
            mask_height=0.2,
            blur_probability=0.3,
            blur_sigma=0.04,
            grayscale_probability=0.15,
            noise_probability=0.25,
            noise_std=0.12,
        ),
        epochs=13,
        learning_rate=8e-3,
        weight_decay=0.05,
        min_steps=200,
        input_size=96,
        low_resolution_input_size=64,
        standardize_inputs=True,
        truncation=TruncationConfig(min_stride=8, min_channels=96),
        head=PartsHeadConfig(grid_size=4, part_dim=64),
        normalization=NormalizationConfig(max_dim=512, shrinkage=1, max_cohort_size=1000, cohort_inverse_temperature=4),
        fusion=FusionConfig(pose_weight_exponent=2, substitution_yaw=30),
        calibration_fraction=0.15,
        sampled_class_count=1024,
        min_large_set_subjects=500,  # both help on LFW (2,276 subjects), and not on MUCT (166)
        large_set_normalization=NormalizationConfig(512, 0.2, 1000, 4, length_exponent=1.25, variance_exponent=0.3),
    ),
}
