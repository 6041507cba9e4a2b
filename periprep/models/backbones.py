"""Construction of timm backbones with their initial weights."""

import re
from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn

from periprep.enums import InitialWeights
from periprep.errors import InputError
from periprep.formats.run_config import NetworkConfig
from periprep.models.hub import download_file
from periprep.models.initial_weights import create_from_checkpoint
from periprep.progress import logger

# The paper's networks. timm's newer SE-ResNets of this size have no published weights.
_TIMM_NAMES = {
    "resnet18": "resnet18",
    "resnet34": "resnet34",
    "seresnet18": "legacy_seresnet18",
    "seresnet34": "legacy_seresnet34",
    "mobilenetv2": "mobilenetv2_100",
    "mobilenetv3": "mobilenetv3_large_100",
}
_SIZE_STEP, _MAX_PROBED_SIZE = 32, 512


def resolve_backbone_name(name: str) -> str:
    """Accept only timm's registered architectures: a hub or directory prefix would load an untrusted config."""
    name = _TIMM_NAMES.get(re.sub(r"[-_ ]", "", name.lower()), name)
    if not (re.fullmatch(r"[\w.]+", name) and timm.is_model(name)):
        raise InputError(f"--backbone must be {', '.join(_TIMM_NAMES)} or a timm model name, got {name}.")
    return name


def create_backbone(config: NetworkConfig, weights: str) -> nn.Module:
    """A truncated backbone returns a list with one feature map; a whole one returns pooled features."""
    name = resolve_backbone_name(config.backbone)
    if weights not in InitialWeights and not Path(weights).is_file():
        raise InputError(f"--weights {weights} does not exist or is not a file. Pass a run, a file, imagenet or none.")
    try:
        arguments = _get_model_arguments(name, config)
    except (RuntimeError, AssertionError, ValueError, TypeError) as error:
        raise InputError(f"Cannot truncate {name} ({error}). Use --recipe paper, or another --backbone.") from None
    try:
        if weights not in InitialWeights:
            return create_from_checkpoint(name, arguments, weights)
        if weights == InitialWeights.PRETRAINED and (path := _download_weights(name)):
            arguments["pretrained_cfg_overlay"] = {"file": path, "custom_load": False}
        backbone: nn.Module = timm.create_model(name, pretrained=weights != InitialWeights.RANDOM, **arguments)
    except Exception as error:  # the hub client and the checkpoint readers raise arbitrary exception types
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"Cannot load --weights {weights} into {name} ({cause}).\n"
            "Pass --weights FILE with timm's weights, another --backbone, or --weights none for random initialization."
        ) from None
    return backbone


def adapt_input_size(config: NetworkConfig) -> NetworkConfig:
    """Increase the input size to the next one that the backbone accepts. The network resizes its crops."""
    if config.backbone in _TIMM_NAMES.values():
        return config
    larger_sizes = range((config.input_size // _SIZE_STEP + 1) * _SIZE_STEP, _MAX_PROBED_SIZE + 1, _SIZE_STEP)
    errors = []
    for size in (config.input_size, *larger_sizes):
        candidate = config.replace_fields(input_size=size)
        try:
            with torch.random.fork_rng(devices=[]), torch.no_grad():
                create_backbone(candidate, InitialWeights.RANDOM).eval()(torch.zeros(1, 3, size, size))
        except (InputError, RuntimeError, AssertionError, ValueError) as error:
            errors.append(error)
            continue
        if errors:
            logger.info(f"{config.backbone} does not accept {config.input_size} pixels; resizing crops to {size}.")
        return candidate
    if isinstance(errors[-1], InputError):
        raise errors[-1]
    raise InputError(
        f"{config.backbone} accepts no input size from {config.input_size} to {size} pixels ({errors[0]}). "
        "Choose another --backbone."
    )


def _download_weights(name: str) -> str | None:
    """Return None if the weights are not on the Hugging Face Hub."""
    source = timm.get_pretrained_cfg(name)
    if not (source and source.hf_hub_id):
        return None
    return download_file(source.hf_hub_id, source.hf_hub_filename or "model.safetensors")


def _get_model_arguments(name: str, config: NetworkConfig) -> dict[str, Any]:
    pretrained_config = timm.get_pretrained_cfg(name)
    arguments = {"img_size": config.input_size} if pretrained_config and pretrained_config.fixed_input_size else {}
    if (limits := config.truncation) is None:
        return arguments | {"num_classes": 0}
    stages = timm.create_model(name, features_only=True, **arguments).feature_info.info
    eligible = (s for s in stages if s["reduction"] >= limits.min_stride and s["num_chs"] >= limits.min_channels)
    stride = next(eligible, stages[-1])["reduction"]
    last_index = max(index for index, stage in enumerate(stages) if stage["reduction"] == stride)
    return {**arguments, "features_only": True, "out_indices": (last_index,)}
