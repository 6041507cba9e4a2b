"""The contents of `settings.json`: everything that determines a run's training and its scores."""

from msgspec import field

from periprep.enums import OebsMode, PairRule, Precision, RecipeName, Side
from periprep.formats.crop_config import CropConfig
from periprep.formats.documents import Record
from periprep.formats.model_input import ModelInput


class TruncationConfig(Record, frozen=True):
    """The backbone ends at the first stage that reaches both limits."""

    min_stride: int
    min_channels: int


class PartsHeadConfig(Record, frozen=True):
    grid_size: int = field(name="grid")
    part_dim: int = field(name="part_size")


class NormalizationConfig(Record, frozen=True):
    max_dim: int
    shrinkage: float  # multiple of the mean variance that is added to every direction before whitening
    max_cohort_size: int
    cohort_inverse_temperature: float
    length_exponent: float = 1  # of the impostor scores' standard deviation, by which an embedding is divided
    variance_exponent: float = 0  # of each principal axis's variance, by which that axis is weighted


class NetworkConfig(Record, frozen=True):
    backbone: str
    input_size: int
    truncation: TruncationConfig | None = None  # None: the whole backbone
    head: PartsHeadConfig | None = None  # None: global pooling
    normalization: NormalizationConfig | None = None  # None: unit length
    standardize_inputs: bool = False  # by each crop's own channel statistics, instead of the backbone's


class SoftmaxConfig(Record, frozen=True, tag="softmax"):
    pass


class CosFaceConfig(Record, frozen=True, tag="cosface"):
    margin: float
    scale: float


class ArcFaceConfig(Record, frozen=True, tag="arcface"):
    margin: float  # in radians
    scale: float


type LossConfig = SoftmaxConfig | CosFaceConfig | ArcFaceConfig


class FaceModelConfig(Record, frozen=True):
    name: str
    sha256: str
    input: ModelInput
    normalization: NormalizationConfig = NormalizationConfig(512, 0.5, 1000, 3, 1.25, 0.3)


class AugmentationConfig(Record, frozen=True):
    """Maximum magnitudes. Lengths are fractions of the crop size, and gains are natural logarithms."""

    rotation_degrees: float = 0
    translation: float = 0
    zoom: float = 0
    yaw_warp: float = 0  # compresses one half of the crop horizontally and stretches the other
    pitch_warp: float = 0  # the same vertically
    brightness: float = 0
    contrast: float = 0
    channel_gain: float = 0
    saturation: float = 0
    illumination_gain: float = 0  # varies smoothly across the crop
    sharpness: float = 0
    gamma: float = 0
    mask_probability: float = 0
    mask_height: float = 0
    blur_probability: float = 0
    blur_sigma: float = 0
    grayscale_probability: float = 0
    noise_probability: float = 0
    noise_std: float = 0  # relative to the crop's mean


class FusionConfig(Record, frozen=True):
    """Pose compensation in two-eye scores. The defaults give the paper's unweighted mean."""

    pose_weight_exponent: float = field(default=0, name="facing_power")
    substitution_yaw: float | None = field(default=None, name="stand_in_yaw")
    eye_normal_degrees: float = field(default=20, name="outward_degrees")  # the periocular surface faces outward
    min_pose_cosine: float = field(default=0.1, name="least_facing")
    joint_weight: float = 0  # of the joint embedding, relative to both eyes' own; fitted by training


class RunConfig(Record, frozen=True):
    recipe: RecipeName
    crop: CropConfig  # with the flip used in training
    network: NetworkConfig
    weights: str  # an InitialWeights value, the hash of a weights file, or the model ID of a run
    loss: LossConfig
    oebs: OebsMode
    augmentation: AugmentationConfig
    side: Side | None
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    warmup_fraction: float
    validation_fraction: float
    early_stopping_epochs: int  # 0 disables early stopping
    precision: Precision
    seed: int
    manifest_sha256: str
    calibration_subjects: list[str] = field(name="calibration_people")  # excluded from training
    fusion: FusionConfig
    pairs: PairRule | None  # None: chosen from the table's sessions
    sampled_class_count: int | None = None  # the classes in one step, if there are many more; None: all
    has_joint_embedding: bool = False  # of both eyes, from the run's own network
    face_model: FaceModelConfig | None = None
    ancestor_count: int = 0  # of the runs that it was fine-tuned from
    is_standalone: bool = False  # an export directory: ONNX in place of the weights, and pseudonyms in place of IDs

    @property
    def has_adapter(self) -> bool:
        return self.has_joint_embedding or self.face_model is not None
