"""Heads that turn a backbone's output into a feature vector."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from periprep.formats.run_config import PartsHeadConfig


class PartsHead(nn.Module):
    """Projects each cell of a grid separately, so that brow, eyelids and cheek are each trained to discriminate."""

    pooling: Tensor

    def __init__(self, sample_map: Tensor, config: PartsHeadConfig) -> None:
        super().__init__()
        self._is_channels_last = sample_map.shape[1] == sample_map.shape[2] != sample_map.shape[3]
        channel_count, map_size = self._to_channels_first(sample_map).shape[1:3]
        self.part_count = config.grid_size**2
        cells = functional.adaptive_avg_pool2d(torch.eye(map_size**2).view(-1, map_size, map_size), config.grid_size)
        self.register_buffer("pooling", cells.flatten(1).T.contiguous(), persistent=False)
        self.input_norm = nn.BatchNorm2d(channel_count)
        initial_weights = torch.randn(self.part_count, channel_count, config.part_dim) / (3 * channel_count) ** 0.5
        self.projections = nn.Parameter(initial_weights)
        self.output_norm = nn.BatchNorm1d(self.part_count * config.part_dim)

    def forward(self, feature_map: Tensor) -> Tensor:
        cells = self.pooling @ self.input_norm(self._to_channels_first(feature_map)).flatten(2).transpose(1, 2)
        parts: Tensor = self.output_norm((cells.transpose(0, 1) @ self.projections).transpose(0, 1).flatten(1))
        return parts

    def _to_channels_first(self, feature_map: Tensor) -> Tensor:
        return feature_map.permute(0, 3, 1, 2) if self._is_channels_last else feature_map
