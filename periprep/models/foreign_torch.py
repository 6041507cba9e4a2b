"""A timm network or a user's module, as a function from RGB images to vectors."""

from itertools import chain

import numpy as np
import timm
import torch

from periprep.enums import ChannelOrder, InitialWeights, InputConvention
from periprep.errors import InputError
from periprep.formats.model_input import CONVENTIONS, ModelInput
from periprep.formats.run_config import NetworkConfig
from periprep.models.backbones import adapt_input_size, create_backbone, resolve_backbone_name
from periprep.models.devices import enforce_ieee_float32, move_to_device, select_device
from periprep.models.input_scaling import scale_images
from periprep.models.runtimes import EmbeddingFunction
from periprep.types import Pixels, Vectors

_MAX_DEFAULT_INPUT_SIZE = 224  # twice a default crop


def resolve_timm_input(name: str, requested: ModelInput) -> ModelInput:
    """Defaults are those that the weights were trained with."""
    try:
        config = timm.get_pretrained_cfg(name := resolve_backbone_name(name))
    except InputError, RuntimeError:
        raise InputError(f"timm has no model named {name}. Use a name such as timm:resnet18.a1_in1k.") from None
    defaults = CONVENTIONS[InputConvention.IMAGENET].replace_fields(input_size=_MAX_DEFAULT_INPUT_SIZE)
    if config:
        mean, std = (tuple(round(255 * value, 4) for value in values) for values in (config.mean, config.std))
        defaults = ModelInput(min(config.input_size[-1], _MAX_DEFAULT_INPUT_SIZE), mean, std, ChannelOrder.RGB)
    size = requested.input_size or defaults.input_size or _MAX_DEFAULT_INPUT_SIZE
    return requested.fill_from(defaults).replace_fields(
        input_size=adapt_input_size(NetworkConfig(name, size)).input_size
    )


def load_timm_network(name: str, model_input: ModelInput, device: str) -> EmbeddingFunction:
    """The embedding is the pooled input of the classifier."""
    with torch.random.fork_rng(devices=[]):
        network = create_backbone(NetworkConfig(name, model_input.input_size or 0), InitialWeights.PRETRAINED)
    return wrap_module(move_to_device(network, select_device(device)), model_input)


def wrap_module(module: torch.nn.Module, model_input: ModelInput) -> EmbeddingFunction:
    """The module runs in evaluation mode on its own device, and is left as it was."""
    tensors = chain(module.parameters(), module.buffers())
    template = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.zeros(0))

    def embed_images(images: Pixels) -> Vectors:
        modes = {child: child.training for child in module.modules()}
        batch = torch.from_numpy(scale_images(images, model_input)).permute(0, 3, 1, 2).contiguous().to(template)
        try:
            with torch.no_grad(), enforce_ieee_float32(template.device):
                output = module.eval()(batch)
        finally:
            for child, is_training in modes.items():
                child.training = is_training
        if not isinstance(output, torch.Tensor):
            raise InputError(f"The module must return one tensor, got {type(output).__name__}.")
        return np.asarray(output.double().cpu().numpy())

    return embed_images
