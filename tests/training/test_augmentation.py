"""The position of synthetic masks."""

import pytest
import torch

from periprep.formats.run_config import AugmentationConfig
from periprep.training.augmentation import augment_batch
from periprep.training.recipes import RECIPES


def test_masks_cover_the_cheek_in_both_orientations():
    is_upside_down, config = torch.arange(64) % 2 == 0, AugmentationConfig(mask_probability=1, mask_height=0.2)
    batch = augment_batch(torch.zeros(64, 3, 32, 32), is_upside_down, config, torch.Generator().manual_seed(0))
    upright = torch.where(is_upside_down.view(-1, 1, 1, 1), batch.flip(2), batch)
    assert upright[:, :, :16].max() < 1e-4
    assert upright[:, :, -2:].mean() > 0.2


@pytest.mark.parametrize(("roi", "expected"), [("upper", 0.2), ("wide", 0.45), ("tight", 0), ("given", 0)])
def test_mask_height_follows_the_region(roi, expected):
    assert RECIPES["tuned"].build_augmentation_config(roi).mask_height == pytest.approx(expected)
