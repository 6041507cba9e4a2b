"""Crops that are decoded on first use, ahead of the training step, and kept in memory up to a size limit."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from periprep.formats.crop_files import CropReader
from periprep.models.devices import copy_to_device
from periprep.models.embedding_network import EmbeddingNetwork
from periprep.types import Pixels

_MAX_THREADS = 8


class CropCache:
    def __init__(self, reader: CropReader, network: EmbeddingNetwork, max_bytes: int) -> None:
        self._reader, self._network = reader, network
        capacity = min(len(reader), max(max_bytes, 0) // (3 * reader.size**2))
        self._crops = np.empty((capacity, reader.size, reader.size, 3), np.uint8)  # pages are allocated when written
        self._is_cached = np.zeros(len(reader), bool)

    def iter_batches(self, batches: Sequence[Tensor], resize: bool = True) -> Iterator[Tensor]:
        """Yield each batch of indices as images from 0 to 1 on the network's device, by default at its input size."""
        thread_count = 1 if self._is_cached.all() else min(os.process_cpu_count() or 1, _MAX_THREADS)
        with ThreadPoolExecutor(thread_count) as pool:
            for crops in pool.map(self._read_crops, batches, buffersize=thread_count + 1):
                pixels = copy_to_device(torch.from_numpy(crops), self._network.device).permute(0, 3, 1, 2)
                images = pixels.contiguous().float()
                yield (self._network.resize_crops(images).round_().clamp_(0, 255) if resize else images) / 255

    def _read_crops(self, indices: Tensor) -> Pixels:
        return np.stack([self._read_crop(index) for index in indices.tolist()])

    def _read_crop(self, index: int) -> Pixels:
        if self._is_cached[index]:
            return np.asarray(self._crops[index])
        crop = self._reader[index]
        if index < len(self._crops):
            self._crops[index], self._is_cached[index] = crop, True
        return crop
