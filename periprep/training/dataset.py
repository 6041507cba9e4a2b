"""A manifest as a PyTorch Dataset, for custom training loops."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.data import Dataset

from periprep.enums import Flip
from periprep.errors import InputError
from periprep.formats.crop_files import CropReader
from periprep.formats.schema import TEST, TRAIN
from periprep.tables.loading import load_manifest
from periprep.types import StrPath


class ManifestDataset(Dataset[tuple[Tensor, int, int]]):
    """Yields (image, class_id, opposite_class_id). An image is 3 × size × size, RGB from 0 to 1, already flipped."""

    def __init__(
        self,
        manifest: StrPath,
        split: str = TRAIN,
        *,
        flip: Flip | str | None = None,
        transform: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        if split not in (TRAIN, TEST):
            raise InputError(f"split must be 'train' or 'test', got {split!r}.")
        table = load_manifest(manifest, keep_order=True)
        self.num_classes = int(max(table.to_numpy(column).max() for column in ("class_id", "opposite_class_id"))) + 1
        table = table.filter_by("split", split)
        self._reader = CropReader(table, Flip(flip or table.config.flip), table.config.size)
        self._classes, self._opposites = table.to_numpy("class_id"), table.to_numpy("opposite_class_id")
        self._transform = transform

    def __len__(self) -> int:
        return len(self._reader)

    def __getitem__(self, index: int) -> tuple[Tensor, int, int]:
        image = torch.from_numpy(self._reader[int(index)]).permute(2, 0, 1) / 255
        image = self._transform(image) if self._transform else image
        return image, int(self._classes[index]), int(self._opposites[index])
