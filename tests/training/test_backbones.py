"""Backbones, their initial weights, and the PyTorch settings around them."""

import copy
import os
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

import periprep
from periprep.formats.tensor_files import write_weights
from periprep.models.backbones import adapt_input_size, create_backbone, resolve_backbone_name
from periprep.models.devices import move_to_device
from periprep.models.embedding_network import EmbeddingNetwork
from periprep.training.recipes import RECIPES

BACKBONES = {
    "ResNet-34": "resnet34",
    "SE-ResNet-18": "legacy_seresnet18",
    "seresnet34": "legacy_seresnet34",
    "MobileNetV2": "mobilenetv2_100",
    "mobilenetv3": "mobilenetv3_large_100",
    "convnext_atto": "convnext_atto",
    "vit_tiny_patch16_224": "vit_tiny_patch16_224",
}


def build_network_config(backbone, recipe_name, input_size=64):
    return RECIPES[recipe_name].build_network_config(backbone, input_size).replace_fields(input_size=input_size)


def randomize_state(module):
    """Unlike the initial values, these differ from those of any other instance."""
    tensors = module.state_dict().items()
    return {key: torch.rand_like(value) if value.is_floating_point() else value for key, value in tensors}


def assert_loaded(backbone, state):
    """A truncated backbone has the first tensors of the whole one, under other names."""
    assert all(map(torch.equal, backbone.state_dict().values(), state.values(), strict=False))


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("recipe", RECIPES)
def test_backbones_embed_each_crop_independently(backbone, recipe, face_rgb):
    network = EmbeddingNetwork(build_network_config(backbone, recipe), 112)
    assert network.backbone.pretrained_cfg["architecture"] == resolve_backbone_name(backbone) == BACKBONES[backbone]
    crops = np.stack([face_rgb[280:392, 120:232], face_rgb[280:392, 240:352], face_rgb[400:512, 180:292]])
    for layer in network.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layer.momentum = 1  # with the initial statistics, deep networks have a nearly constant output
    with torch.no_grad():
        network.train()(torch.tensor(crops).permute(0, 3, 1, 2) / 255)
    embeddings = network.eval().embed_crops(crops)
    assert np.linalg.norm(embeddings, axis=1) == pytest.approx(1, abs=1e-4)
    assert np.linalg.norm(embeddings[0] - embeddings[1]) > 0.02
    assert network.embed_crops(crops[1:2])[0] == pytest.approx(embeddings[1], abs=1e-3)


def test_weights_download_with_oversized_hub_timeout(tmp_path):
    script = """
import sys, huggingface_hub, safetensors.torch
from periprep.formats.run_config import NetworkConfig
from periprep.models.backbones import create_backbone
safetensors.torch.save_file(create_backbone(NetworkConfig("resnet18", 64), "imagenet").state_dict(), sys.argv[1])
print(huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT)
"""
    environment = os.environ | {"HF_HUB_ETAG_TIMEOUT": str(10**12), "HF_HUB_CACHE": str(tmp_path / "cache")}
    assert int(subprocess.check_output([sys.executable, "-c", script, tmp_path / "actual"], env=environment)) == 10**12
    [download] = (tmp_path / "cache").rglob("model.safetensors")
    expected = {key: value for key, value in load_file(download).items() if not key.startswith("fc.")}
    torch.testing.assert_close(load_file(tmp_path / "actual"), expected, rtol=0, atol=0)


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("backbone", ["resnet10t", "convnext_atto"])
@pytest.mark.parametrize("origin", ["timm", "lightning", "periprep"])
def test_every_tensor_is_loaded_from_file(origin, backbone, recipe, tmp_path):
    config, path = build_network_config(backbone, recipe), tmp_path / "model.safetensors"
    state = randomize_state(create_backbone(config, "none") if origin == "periprep" else timm.create_model(backbone))
    if origin == "periprep":
        write_weights(tmp_path, {f"backbone.{key}": value for key, value in state.items()} | {"mean": torch.ones(3)})
    elif origin == "lightning":
        checkpoint = {"epoch": 3, "state_dict": {f"model.encoder.{key}": value for key, value in state.items()}}
        torch.save(checkpoint, path := tmp_path / "last.ckpt")
    else:
        save_file(state, path)
    assert_loaded(create_backbone(config, str(path)), state)


@pytest.mark.parametrize("recipe", RECIPES)
def test_position_embeddings_are_resampled(recipe, tmp_path):
    save_file(state := timm.create_model("test_vit").state_dict(), path := tmp_path / "w.safetensors")
    backbone = create_backbone(build_network_config("test_vit", recipe), str(path))
    actual = {key.removeprefix("model."): value for key, value in backbone.state_dict().items()}
    assert actual["pos_embed"].shape[1] < state["pos_embed"].shape[1]
    assert torch.equal(actual["blocks.0.attn.qkv.weight"], state["blocks.0.attn.qkv.weight"])


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda state: {"junk": torch.ones(1)}, "missing keys: conv1"),
        (lambda state: {k: v for k, v in state.items() if k != "bn1.running_var"}, "1 missing key: bn1.running_var"),
        (lambda state: {f"{p}.{k}": v for k, v in state.items() for p in ("ema", "net")}, "prefixes ema., net."),
        (lambda state: state | {"callback": os.getcwd}, "weights_only"),
    ],
)
def test_incomplete_ambiguous_or_executable_checkpoint_is_rejected(edit, message, recipe, tmp_path):
    torch.save(edit(timm.create_model("test_resnet").state_dict()), tmp_path / "w.pt")
    with pytest.raises(periprep.InputError, match=message):
        create_backbone(build_network_config("test_resnet", recipe), str(tmp_path / "w.pt"))


def test_strided_pointwise_stem_has_correct_gradients():
    torch.manual_seed(0)
    network = move_to_device(
        EmbeddingNetwork(build_network_config("mobileone_s0", "tuned", 32), 32), torch.device("cpu")
    )
    reference, images, gradients = copy.deepcopy(network).double(), torch.rand(16, 3, 32, 32), []
    reference.head.float()
    weights = torch.randn(16, network.feature_dim)
    for model, dtype in ((network, torch.float32), (reference, torch.float64)):  # oneDNN has no float64 kernels
        (model.train().extract_features(images.to(dtype)) * weights).sum().backward()
        gradients.append(model.backbone.stem.conv_scale.conv.weight.grad.float())
    assert (gradients[0] - gradients[1]).norm() < 0.05 * gradients[1].norm()


@pytest.mark.parametrize("backbone", ["hrnet_w18_small", "maxvit_pico_rw_256"])
def test_input_size_is_increased_until_backbone_accepts_it(backbone):
    assert adapt_input_size(build_network_config(backbone, "paper", 112)).input_size == 128
