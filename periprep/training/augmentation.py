"""Random changes of occlusion, pose, optics and color, applied to whole batches. They never flip a crop."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from periprep.enums import Flip
from periprep.formats.run_config import AugmentationConfig
from periprep.models.devices import copy_to_device


class BatchSampler:
    """Samples one value per image on the CPU, so that a seed gives the same values on every device."""

    def __init__(self, batch: Tensor, generator: torch.Generator) -> None:
        self._count, self._device, self._generator = len(batch), batch.device, generator

    def sample_unit(self, *shape: int) -> Tensor:
        return copy_to_device(torch.rand(self._count, *shape, generator=self._generator), self._device)

    def sample_uniform(self, limit: float, *shape: int) -> Tensor:
        return (self.sample_unit(*shape) * 2 - 1) * limit

    def sample_bernoulli(self, probability: float) -> Tensor:
        return (self.sample_unit(1, 1, 1) < probability).float()

    def sample_shared_noise(self, *shape: int) -> Tensor:
        """One noise image for the whole batch, which is cheaper than one per image."""
        return copy_to_device(torch.randn(*shape, generator=self._generator), self._device)


def get_upside_down_mask(is_right: Tensor, flip: Flip) -> Tensor:
    return ~is_right & (flip is Flip.V)


def augment_batch(
    batch: Tensor, is_upside_down: Tensor, config: AugmentationConfig, generator: torch.Generator
) -> Tensor:
    """`batch` is batch × 3 × size × size, with values from 0 to 1."""
    sampler, size = BatchSampler(batch, generator), batch.shape[-1]
    coordinates = (torch.arange(size, device=batch.device) * 2 + 1) / size - 1
    x, y = coordinates.view(1, 1, size), coordinates.view(1, size, 1)
    if config.mask_probability:
        upright_y = torch.where(copy_to_device(is_upside_down, batch.device).view(-1, 1, 1), -y, y)
        batch = _draw_masks(batch, x, upright_y, config, sampler)
    batch = _filter_images(_warp_geometry(batch, x, y, config, sampler), x - y, config, sampler)
    return _simulate_sensor(_jitter_colors(batch, config, sampler), config, sampler).clamp_(0, 1)


def _draw_masks(batch: Tensor, x: Tensor, y: Tensor, config: AugmentationConfig, sampler: BatchSampler) -> Tensor:
    size = batch.shape[-1]
    edge_y = 1 - 2 * config.mask_height * sampler.sample_unit(1, 1)
    edge_y = edge_y + sampler.sample_uniform(0.3, 1, 1) * x + sampler.sample_uniform(0.15, 1, 1) * x**2
    alpha = ((y - edge_y) * size / 3).clamp_(0, 1)[:, None] * sampler.sample_bernoulli(config.mask_probability)
    pattern = sampler.sample_uniform(0.5, 3, 12, 12) * sampler.sample_unit(1, 1, 1)
    texture = (sampler.sample_unit(1, 1, 1) + sampler.sample_uniform(0.25, 3, 1, 1) + pattern).clamp_(0, 1)
    return batch.lerp(functional.interpolate(texture, (size, size), mode="bilinear"), alpha)


def _warp_geometry(batch: Tensor, x: Tensor, y: Tensor, config: AugmentationConfig, sampler: BatchSampler) -> Tensor:
    def sample_scalar(limit: float) -> Tensor:
        return sampler.sample_uniform(limit, 1, 1)

    angle, zoom = sample_scalar(math.radians(config.rotation_degrees)), sample_scalar(config.zoom).exp()
    warped_x = x * sample_scalar(config.yaw_warp).exp() + sample_scalar(config.yaw_warp) * x**2
    warped_y = y * sample_scalar(config.pitch_warp).exp() + sample_scalar(config.pitch_warp) * y**2
    cos, sin = angle.cos() * zoom, angle.sin() * zoom
    quadratic_shear = sample_scalar(config.yaw_warp / 2) * y**2
    source_x = (cos * warped_x + sample_scalar(2 * config.translation)) + (quadratic_shear - sin * warped_y)
    source_y = (sin * warped_x + sample_scalar(2 * config.translation)) + cos * warped_y
    grid = torch.stack([source_x, source_y], dim=-1)
    return functional.grid_sample(batch, grid, padding_mode="border", align_corners=False)


def _filter_images(batch: Tensor, pixel_offsets: Tensor, config: AugmentationConfig, sampler: BatchSampler) -> Tensor:
    if config.sharpness:
        padded = functional.pad(batch, (1, 1, 1, 1), mode="replicate")
        row_sums = padded[:, :, :-2] + padded[:, :, 1:-1] + padded[:, :, 2:]
        blurred = (row_sums[..., :-2] + row_sums[..., 1:-1] + row_sums[..., 2:]) / 9
        batch.lerp_(blurred, sampler.sample_uniform(config.sharpness, 1, 1, 1))
    if config.blur_probability:
        sigma = sampler.sample_unit(1, 1, 1) * sampler.sample_bernoulli(config.blur_probability) * 2 * config.blur_sigma
        # Clamping the exponent avoids subnormal numbers, which are slow on a CPU.
        kernel = (-0.5 * (pixel_offsets / sigma.clamp(min=1e-4)) ** 2).clamp_(min=-20).softmax(dim=-1)
        batch = kernel @ batch @ kernel.mT
    return batch


def _jitter_colors(batch: Tensor, config: AugmentationConfig, sampler: BatchSampler) -> Tensor:
    sample_uniform = sampler.sample_uniform
    if config.saturation:
        batch.lerp_(batch.mean(dim=1, keepdim=True), sample_uniform(config.saturation, 1, 1, 1))
    batch.lerp_(batch.mean(dim=(2, 3), keepdim=True), 1 - sample_uniform(config.contrast, 1, 1, 1).exp())
    batch *= (sample_uniform(config.brightness, 1, 1, 1) + sample_uniform(config.channel_gain, 3, 1, 1)).exp()
    if config.illumination_gain:
        gains = sample_uniform(config.illumination_gain, 1, 3, 3).exp()
        batch *= functional.interpolate(gains, batch.shape[2:], mode="bilinear", align_corners=True)
    return batch


def _simulate_sensor(batch: Tensor, config: AugmentationConfig, sampler: BatchSampler) -> Tensor:
    if config.gamma:
        batch.clamp_(1e-4, 1).log_().mul_(sampler.sample_uniform(config.gamma, 1, 1, 1).exp()).exp_()
    if config.grayscale_probability:
        gray = (batch * sampler.sample_uniform(1.5, 3, 1, 1).softmax(dim=1)).sum(dim=1, keepdim=True)
        batch.lerp_(gray, sampler.sample_bernoulli(config.grayscale_probability))
    if config.noise_probability:
        std = sampler.sample_unit(1, 1, 1) * sampler.sample_bernoulli(config.noise_probability) * config.noise_std
        batch.addcmul_(sampler.sample_shared_noise(*batch.shape[1:]), std * batch.mean(dim=(1, 2, 3), keepdim=True))
    return batch
