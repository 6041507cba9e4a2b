"""Fitting of a run's normalizers on its training crops."""

import numpy as np
import torch
from torch import Tensor

from periprep.codes import factorize_codes, rank_within_groups, renumber_by_appearance
from periprep.comparison.fusion import list_eye_pairs
from periprep.formats.crop_table import CropTable
from periprep.formats.run_config import RunConfig
from periprep.formats.schema import get_identities
from periprep.models.joint_network import Features, JointNetwork
from periprep.models.normalization import EmbeddingNormalizer
from periprep.training.augmentation import augment_batch, get_upside_down_mask
from periprep.training.crop_cache import CropCache
from periprep.types import Indices

_MAX_SAMPLES, _MAX_SAMPLES_PER_CLASS, _BATCH_SIZE = 3000, 12, 32


def select_samples(table: CropTable, max_count: int) -> Indices:
    """Return rows of two eyes, or of one if few images have both. Classes with several images come first."""
    pairs = list_eye_pairs(table.factorize("source"), table.is_right)
    samples = pairs if 2 * pairs.size >= len(table) else np.arange(len(table))[:, None]
    classes, rng = factorize_codes(table.to_numpy("class_id")[samples[:, 0]]), np.random.default_rng(0)
    ranks = rank_within_groups(classes, rng)
    order = np.lexsort((ranks, rng.permutation(len(classes))[classes], np.bincount(classes)[classes] == 1))
    return np.asarray(samples[order[ranks[order] < _MAX_SAMPLES_PER_CLASS][:max_count]])


def extract_sample_features(
    network: JointNetwork, cache: CropCache, table: CropTable, samples: Indices, config: RunConfig | None = None
) -> Features:
    """With `config`, every second sample is augmented, with the same changes in both eyes."""
    batches, chunks = torch.tensor(samples).split(_BATCH_SIZE), []
    is_right, device = torch.tensor(table.is_right), network.network.device
    images = cache.iter_batches([batch.flatten() for batch in batches], resize=False)
    for seed, (batch, crops) in enumerate(zip(batches, images, strict=True)):
        by_side = crops.unflatten(0, batch.shape)
        for side, rows in enumerate(batch[1::2].T if config and len(batch) > 1 else []):
            assert config
            is_upside_down = get_upside_down_mask(is_right[rows], config.crop.flip)
            generator = torch.Generator().manual_seed(seed)
            by_side[1::2, side] = augment_batch(by_side[1::2, side], is_upside_down, config.augmentation, generator)
        pairs = torch.arange(len(crops) if batch.shape[1] == 2 else 0, device=device).view(-1, 2)
        chunks.append(network.extract_features(crops, is_right[batch.flatten()].to(device), pairs))
    return Features(*(None if parts[0] is None else torch.cat(parts) for parts in zip(*chunks, strict=True)))  # type: ignore[arg-type]


@torch.no_grad()
def fit_normalizers(network: JointNetwork, cache: CropCache, table: CropTable, config: RunConfig) -> None:
    """Augmented samples make whitening suppress masks and light, and clean ones keep it true to the dataset."""
    if not (network.network.normalizer or network.face_network):
        return
    samples = select_samples(table, _MAX_SAMPLES)
    repeated = samples[: _MAX_SAMPLES - len(samples)]  # on a small dataset, each sample is both clean and augmented
    samples = np.concatenate([repeated.repeat(2, axis=0), samples[len(repeated) :]])
    features, adapter = extract_sample_features(network, cache, table, samples, config), network.adapter
    classes = table.to_numpy("class_id")[samples]
    _fit_normalizer(network.network.normalizer, features.own, classes)
    _fit_normalizer(adapter.own_joint, features.own_joint, classes)
    _fit_normalizer(adapter.face, features.face, get_identities(classes))
    _fit_normalizer(adapter.face_joint, features.face_joint, classes[:, 0])


def _fit_normalizer(normalizer: EmbeddingNormalizer | None, features: Tensor | None, labels: Indices) -> None:
    if normalizer and features is not None and len(features):
        codes = torch.tensor(renumber_by_appearance(labels.ravel()))
        normalizer.cpu().fit(features.flatten(0, -2).cpu(), codes)
        normalizer.to(features.device)
