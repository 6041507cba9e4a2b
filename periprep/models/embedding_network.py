"""The network that maps a crop to an embedding, including preprocessing and score normalization."""

from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from periprep.enums import InitialWeights
from periprep.formats.run_config import NetworkConfig
from periprep.models.backbones import create_backbone
from periprep.models.devices import enforce_ieee_float32, select_memory_format
from periprep.models.heads import PartsHead
from periprep.models.normalization import EmbeddingNormalizer
from periprep.types import Pixels, Vectors

_IMAGENET_STATISTICS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_ONE_GRAY_LEVEL = 0.004


class EmbeddingNetwork(nn.Module):
    mean: Tensor
    std: Tensor
    resize_matrix: Tensor

    def __init__(self, config: NetworkConfig, crop_size: int, weights: str = InitialWeights.RANDOM) -> None:
        super().__init__()
        self.input_size = size = config.input_size
        self._standardize_inputs = config.standardize_inputs
        self.backbone = create_backbone(config, weights)
        for name, default in _IMAGENET_STATISTICS.items():
            values = getattr(self.backbone, "pretrained_cfg", {}).get(name, default)
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1))
        # As a matrix product, resizing gives the same result on every device and ONNX runtime.
        matrix = functional.interpolate(
            torch.eye(crop_size)[None, None], (size, crop_size), mode="bilinear", antialias=True
        )
        self.register_buffer("resize_matrix", matrix[0, 0], persistent=False)
        with torch.no_grad():
            sample = self.backbone.eval()(torch.zeros(1, 3, size, size))
        self.head = PartsHead(sample[0], config.head) if config.head else None
        self.feature_dim: int = self.head.output_norm.num_features if self.head else sample.shape[1]
        self.normalizer = EmbeddingNormalizer(self.feature_dim, config.normalization) if config.normalization else None

    @property
    def device(self) -> torch.device:
        return self.mean.device

    @property
    def embedding_dim(self) -> int:
        return self.normalizer.embedding_dim if self.normalizer else self.feature_dim

    def resize_crops(self, crops: Tensor) -> Tensor:
        return crops if crops.shape[-1] == self.input_size else self.resize_matrix @ crops @ self.resize_matrix.T

    def _normalize_inputs(self, images: Tensor) -> Tensor:
        if not self._standardize_inputs:
            return (images - self.mean) / self.std
        centered = images - images.mean(dim=(2, 3), keepdim=True)
        return centered / (centered.square().mean(dim=(2, 3), keepdim=True).sqrt() + _ONE_GRAY_LEVEL)

    def extract_features(self, images: Tensor, use_bf16: bool = False) -> Tensor:
        """The trainable part of the network. `images` has the input size."""
        images = self._normalize_inputs(images).contiguous(memory_format=select_memory_format(self, images.device))
        with torch.autocast(images.device.type, torch.bfloat16) if use_bf16 else nullcontext():
            output = self.backbone(images)
        features: Tensor = self.head(output[0].float()) if self.head else output.float()
        return features

    def forward(self, crops: Tensor) -> Tensor:
        """`crops` is batch × 3 × size × size, RGB from 0 to 1."""
        return self.normalize_features(self.extract_features(self.resize_crops(crops)))

    def normalize_features(self, features: Tensor) -> Tensor:
        embeddings: Tensor = self.normalizer(features) if self.normalizer else functional.normalize(features)
        return embeddings

    def convert_crops(self, crops: Pixels) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(crops)).to(self.device).permute(0, 3, 1, 2) / 255

    def embed_crops(self, crops: Pixels) -> Vectors:
        with torch.inference_mode(), enforce_ieee_float32(self.device):
            return np.asarray(self(self.convert_crops(crops)).cpu().numpy())
