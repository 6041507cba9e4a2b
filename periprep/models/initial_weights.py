"""Loading of a user's checkpoint file into a backbone. timm alone ignores missing keys."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import timm
import torch
from torch import Tensor, nn

from periprep.formatting import format_count, format_truncated_list


def create_from_checkpoint(name: str, arguments: dict[str, Any], path: str) -> nn.Module:
    """Raise ValueError unless every floating-point tensor of the backbone is loaded."""
    backbone: nn.Module = timm.create_model(name, **arguments)
    targets = _get_float_tensors(backbone)
    checkpoint = timm.models.load_state_dict(path, weights_only=True)
    checkpoint = {key: value for key, value in checkpoint.items() if isinstance(value, Tensor)}
    prefix = _find_prefix(checkpoint, set(map(_normalize_key, targets)))
    checkpoint = {key.removeprefix(prefix): value for key, value in checkpoint.items() if key.startswith(prefix)}
    sources = {_normalize_key(key): value for key, value in checkpoint.items()}
    state = {key: source for key in targets if (source := sources.get(_normalize_key(key))) is not None}
    if len(state) == len(targets) and all(state[key].shape == targets[key].shape for key in targets):
        backbone.load_state_dict(state, strict=False)  # integer buffers are counters or derived indices
        return backbone
    # timm converts the original authors' key names, and resamples position embeddings.
    overlay = {"state_dict": checkpoint, "custom_load": False}
    with torch.random.fork_rng(devices=[]):
        converted: nn.Module = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **arguments)
    # Loading is an in-place copy, which increments a tensor's version counter.
    tensors = _get_float_tensors(converted)
    if missing := [key for key, tensor in tensors.items() if tensor._version == targets[key]._version]:
        raise ValueError(f"{format_count(len(missing), 'missing key')}: {format_truncated_list(missing)}")
    return converted


def _get_float_tensors(module: nn.Module) -> dict[str, Tensor]:
    return {key: tensor for key, tensor in module.state_dict(keep_vars=True).items() if tensor.is_floating_point()}


def _normalize_key(key: str) -> str:
    """timm's feature extractors rename `stages.0` to `stages_0`, or add the prefix `model.`."""
    return key.removeprefix("model.").replace("_", ".")


def _find_prefix(keys: Collection[str], expected: set[str]) -> str:
    """Return the attribute path, such as `backbone.`, under which most of the `expected` keys occur."""
    counts: Counter[str] = Counter()
    for key in keys:
        starts = (0, *(index + 1 for index, character in enumerate(key) if character == "."))
        counts.update(key[:start] for start in starts if key[start:].replace("_", ".") in expected)
    complete = sorted(prefix for prefix, count in counts.items() if count == len(expected))
    if len(complete) > 1:
        raise ValueError(f"it holds several backbones, under the prefixes {format_truncated_list(complete)}")
    return next((prefix for prefix, count in counts.most_common(1) if 2 * count > len(expected)), "")
