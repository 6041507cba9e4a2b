"""Placement of two upright crops where a face network's training images had their eyes."""

import torch
from torch import Tensor, nn

from periprep.enums import ChannelOrder, Side
from periprep.formats.crop_config import CropConfig, get_roi_offset_xy
from periprep.models.foreign_onnx import OnnxNetwork

_MIN_BLEND_WIDTH = 0.04  # in inter-eye distances


class FaceCanvas(nn.Module):
    """Edge pixels are repeated over the rest of the face, which beat a gray or a skin-colored background."""

    rows: Tensor
    columns: Tensor
    color_matrix: Tensor
    color_offset: Tensor

    def __init__(self, network: OnnxNetwork, crop: CropConfig) -> None:
        super().__init__()
        model_input, (width, height) = network.model_input, network.size_wh
        self._is_channels_last, self._dtype = network.is_channels_last, getattr(torch, network.dtype.name)
        left_xy, right_xy = torch.tensor(model_input.eye_centers)
        center_xy, distance = (left_xy + right_xy) / 2, (right_xy - left_xy).norm() * (model_input.zoom or 1)
        outward, downward = get_roi_offset_xy(crop.roi, Side.R)
        x, y = (
            (torch.arange(size) - center) / distance for size, center in zip((width, height), center_xy, strict=True)
        )
        right_weights = (x / max(2 * outward, _MIN_BLEND_WIDTH) + 0.5).clamp(0, 1)[:, None]
        left, right = (_build_resampling(x + sign * (0.5 + outward), crop.size, distance) for sign in (1, -1))
        self.register_buffer("rows", _build_resampling(y - downward, crop.size, distance), persistent=False)
        columns = torch.cat([left * (1 - right_weights), right * right_weights], dim=1)
        self.register_buffer("columns", columns.T.contiguous(), persistent=False)
        matrix = torch.eye(3).flip(0) if model_input.channel_order is ChannelOrder.BGR else torch.eye(3)
        matrix = torch.tensor([[0.299, 0.587, 0.114]]) if network.is_grayscale else matrix
        mean, std = (
            torch.tensor(value).float().view(-1, 1)[: len(matrix)] for value in (model_input.mean, model_input.std)
        )
        self.register_buffer("color_matrix", 255 * matrix / std, persistent=False)
        self.register_buffer("color_offset", (-mean / std).view(-1, 1, 1), persistent=False)

    def forward(self, strips: Tensor) -> Tensor:
        """`strips` is batch × 3 × size × 2 size, from 0 to 1: the L crop beside the R crop."""
        colors = torch.einsum("dc,bchw->bdhw", self.color_matrix, strips)
        inputs = self.rows @ (colors @ self.columns) + self.color_offset
        return (inputs.permute(0, 2, 3, 1) if self._is_channels_last else inputs).to(self._dtype)


def _build_resampling(positions: Tensor, crop_size: int, distance: Tensor) -> Tensor:
    """`positions` are in crop widths from the crop's center. The triangular kernel is antialiased."""
    pixels = ((positions + 0.5) * crop_size - 0.5).clamp(0, crop_size - 1)
    weights = (1 - (pixels[:, None] - torch.arange(crop_size)).abs() / (crop_size / distance).clamp(min=1)).clamp(min=0)
    return weights / weights.sum(dim=1, keepdim=True)
