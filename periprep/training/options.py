"""Resolution of the user's options into a run configuration. Defaults come from `--config`, or else from a recipe."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from periprep import defaults
from periprep.calibration.holdout import select_calibration_subjects
from periprep.enums import (
    Flip,
    InitialWeights,
    InputConvention,
    LossName,
    OebsMode,
    PairRule,
    Precision,
    RecipeName,
    Side,
)
from periprep.errors import InputError
from periprep.formats.crop_table import CropTable
from periprep.formats.migrations import get_v1_schedule
from periprep.formats.run_config import ArcFaceConfig, CosFaceConfig, FusionConfig, LossConfig, RunConfig, SoftmaxConfig
from periprep.formats.run_directory import Run, read_run_config
from periprep.formats.schema import TRAIN
from periprep.models.backbones import adapt_input_size, resolve_backbone_name
from periprep.models.devices import select_precision
from periprep.models.face_model_files import FaceModelFile, load_face_model_file, read_run_face_model
from periprep.training.parent_run import find_parent_run, list_seen_subjects
from periprep.training.recipes import RECIPES

_MAX_DEFAULT_EPOCHS = 60
_FINE_TUNING_FACTOR = 0.25  # of the learning rate
# The published margins, at a scale for one whole embedding.
_MARGIN_LOSSES: dict[LossName, CosFaceConfig | ArcFaceConfig] = {
    LossName.COSFACE: CosFaceConfig(0.35, 30),
    LossName.ARCFACE: ArcFaceConfig(0.5, 30),
}


@dataclass(frozen=True)
class TrainingOptions:
    """None selects the default."""

    recipe: RecipeName | str | None = None
    backbone: str | None = None
    weights: str | None = None
    oebs: OebsMode | str | None = None
    flip: Flip | str | None = None
    side: Side | str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    precision: Precision | str | None = None
    seed: int | None = None
    pairs: PairRule | str | None = None
    loss: LossName | str | None = None
    margin: float | None = None
    face_model: str | None = None
    convention: InputConvention | str | None = None
    config: Path | None = None
    same_subjects: bool | None = None

    def __post_init__(self) -> None:
        for name in ("batch_size", "learning_rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"--{name.replace('_', '-')} must be greater than 0, got {value}.")
        for name in ("epochs", "seed"):
            if (value := getattr(self, name)) is not None and not 0 <= value < 2**63:
                raise InputError(f"--{name} must be a non-negative integer, got {value}.")
        if self.margin is not None and not 0 <= self.margin <= 1:
            raise InputError(f"--margin must be from 0 to 1, got {self.margin}.")
        if self.convention and not self.face_model:
            raise InputError("--convention requires --face-model.")

    @cached_property
    def stored_config(self) -> RunConfig | None:
        return read_run_config(self.config) if self.config else None

    @cached_property
    def parent(self) -> Run | None:
        return find_parent_run(self.weights)

    @cached_property
    def initial_weights(self) -> str:
        """A value for `create_backbone`. The weights of a run directory are loaded afterward."""
        stored = self.stored_config.weights if self.stored_config else InitialWeights.PRETRAINED
        if self.weights is None and stored not in InitialWeights:
            raise InputError(f"The run of {self.config} started from the weights {stored}. Pass them as --weights.")
        return InitialWeights.RANDOM if self.loads_whole_parent else self.weights or stored

    @property
    def loads_whole_parent(self) -> bool:
        return self.weights is not None and Path(self.weights).is_dir() and self.parent is not None

    @cached_property
    def face_model_file(self) -> FaceModelFile | None:
        if self.face_model:
            return load_face_model_file(self.face_model, self.convention)
        if self.config and self.stored_config and (config := self.stored_config.face_model):
            return read_run_face_model(self.config if self.config.is_dir() else self.config.parent, config)
        if self.parent and self.loads_whole_parent and not self.config and (config := self.parent.config.face_model):
            return read_run_face_model(self.parent.directory, config)
        return None


def resolve_run_config(options: TrainingOptions, manifest: CropTable, device: torch.device) -> RunConfig:
    base, parent = _get_default_config(options, manifest), options.parent
    network = base.network
    if options.backbone and (backbone := resolve_backbone_name(options.backbone)) != network.backbone:
        network = adapt_input_size(network.replace_fields(backbone=backbone))
    if (
        parent
        and options.loads_whole_parent
        and network.replace_fields(normalization=parent.config.network.normalization) != parent.config.network
    ):
        raise InputError(f"--weights {options.weights} has another network. Omit --backbone, --recipe and --config.")
    seed, side = base.seed if options.seed is None else options.seed, Side(options.side) if options.side else base.side
    manifest_sha256, face_model = _hash_file(manifest.path), options.face_model_file
    seen_subjects = list_seen_subjects(parent, manifest, options.same_subjects) if parent else []
    held_out = base.calibration_subjects
    if (manifest_sha256, seed) != (base.manifest_sha256, base.seed) or set(held_out) & set(seen_subjects):
        fraction = RECIPES[RecipeName.TUNED if face_model else base.recipe].calibration_fraction
        held_out = select_calibration_subjects(manifest, fraction, seed, seen_subjects)
    if face_model:
        face_model.check_region(manifest)
    has_both_eyes = not (manifest.config.is_precropped or side)
    return base.replace_fields(
        crop=manifest.config.replace_fields(flip=Flip(options.flip or base.crop.flip)),
        network=network,
        weights=_identify_weights(options),
        loss=_resolve_loss(options, base.loss),
        oebs=OebsMode(options.oebs or base.oebs),
        side=side,
        epochs=base.epochs if options.epochs is None else options.epochs,
        batch_size=options.batch_size or base.batch_size,
        learning_rate=options.learning_rate or base.learning_rate,
        precision=select_precision(Precision(options.precision or base.precision), device),
        seed=seed,
        manifest_sha256=manifest_sha256,
        calibration_subjects=held_out,
        fusion=base.fusion.replace_fields(joint_weight=0) if has_both_eyes else FusionConfig(),
        has_joint_embedding=base.has_joint_embedding and has_both_eyes and _has_whole_images(manifest),
        pairs=PairRule(options.pairs) if options.pairs else base.pairs,
        face_model=face_model.config if face_model else None,
        ancestor_count=parent.config.ancestor_count + 1 if parent else 0,
    )


def _get_default_config(options: TrainingOptions, manifest: CropTable) -> RunConfig:
    if stored := options.stored_config:
        if RecipeName(options.recipe or stored.recipe) != stored.recipe:
            raise InputError(f"{options.config} has the recipe {stored.recipe}. Omit --recipe or --config.")
        return stored
    parent = options.parent.config if options.parent and options.loads_whole_parent else None
    name = RecipeName(options.recipe or (parent.recipe if parent else RecipeName.TUNED))
    recipe = RECIPES[name]
    steps_per_epoch = max(int(manifest.is_in("split", TRAIN).sum()) // (options.batch_size or recipe.batch_size), 1)
    subject_count = len(manifest.select("split", "user_id").filter_by("split", TRAIN).list_unique("user_id"))
    network = recipe.build_network_config(defaults.BACKBONE, manifest.config.size, _measure_resolution(manifest))
    if is_large := subject_count >= recipe.min_large_set_subjects:
        network = network.replace_fields(normalization=recipe.large_set_normalization)
    return RunConfig(
        recipe=name,
        crop=parent.crop if parent else manifest.config,
        network=parent.network.replace_fields(normalization=network.normalization)
        if parent and name == parent.recipe
        else network,
        weights=InitialWeights.PRETRAINED,
        loss=recipe.loss,
        oebs=OebsMode.LOGIT,
        augmentation=recipe.build_augmentation_config(manifest.config.roi),
        side=parent.side if parent else None,
        epochs=max(recipe.epochs, min(recipe.min_steps // steps_per_epoch, _MAX_DEFAULT_EPOCHS)),
        batch_size=recipe.batch_size,
        learning_rate=recipe.learning_rate * (_FINE_TUNING_FACTOR if parent else 1),
        weight_decay=recipe.weight_decay,
        warmup_fraction=recipe.warmup_fraction,
        validation_fraction=recipe.validation_fraction,
        early_stopping_epochs=recipe.early_stopping_epochs,
        precision=Precision.AUTO,
        seed=0,
        manifest_sha256="",
        calibration_subjects=[],
        fusion=recipe.fusion,
        pairs=None,
        sampled_class_count=recipe.sampled_class_count,
        has_joint_embedding=is_large,
    )


def _measure_resolution(manifest: CropTable) -> float:
    """A crop is at most one inter-eye distance wide. The upper quartile keeps the detail of a mixed set."""
    distances = manifest.select("split", "eye_distance").filter_by("split", TRAIN).to_numpy("eye_distance")
    return float(np.quantile(np.nan_to_num(distances, nan=1e6), 0.75))


def _has_whole_images(manifest: CropTable) -> bool:
    """Whether most crops have their image's other eye too."""
    return 4 * len(manifest.rows["source"].unique()) < 3 * len(manifest)


def _resolve_loss(options: TrainingOptions, default: LossConfig) -> LossConfig:
    name = LossName(options.loss or str(default.__struct_config__.tag))
    if name is LossName.SOFTMAX:
        if options.margin is not None:
            raise InputError("--margin requires --loss cosface or arcface.")
        return SoftmaxConfig()
    loss = _MARGIN_LOSSES[name]
    if not isinstance(default, SoftmaxConfig):
        loss = default if type(default) is type(loss) else loss.replace_fields(scale=default.scale)
    return loss if options.margin is None else loss.replace_fields(margin=options.margin)


def _identify_weights(options: TrainingOptions) -> str:
    if options.parent and options.loads_whole_parent:
        return f"run:{options.parent.model_id}"
    is_file = (weights := options.initial_weights) not in InitialWeights and Path(weights).is_file()
    return f"sha256:{_hash_file(Path(weights))}" if is_file else str(weights)


def find_option_differences(
    options: TrainingOptions, manifest: CropTable, requested: RunConfig, stored: RunConfig
) -> list[str]:
    """Return the options that contradict a stored run. What the user cannot set is taken from that run."""
    fields = ["recipe", "weights", "oebs", "side", "seed", "manifest_sha256", "loss", "face_model"]
    fields += ["augmentation", "network", "weight_decay", "warmup_fraction"] * bool(options.config)
    keys = [key for key in fields if getattr(requested, key) != getattr(stored, key)]
    keys += ["backbone"] * (requested.network.backbone != stored.network.backbone)
    keys += ["flip"] * (requested.crop.flip != stored.crop.flip)
    # `auto` depends on the hardware, and a run of format version 1 does not store `pairs`.
    keys += ["precision"] * (Precision(options.precision or Precision.AUTO) not in (Precision.AUTO, stored.precision))
    keys += ["pairs"] * (stored.pairs not in (None, requested.pairs))
    train_count = int(manifest.is_in("split", TRAIN).sum())
    for key, v1_default in get_v1_schedule(stored.recipe, train_count // stored.batch_size).items():
        is_v1_default = getattr(options, key) is None and not options.config and getattr(stored, key) == v1_default
        keys += [key] * (getattr(requested, key) != getattr(stored, key) and not is_v1_default)
    return keys


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
