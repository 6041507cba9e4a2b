"""Crop PNG files: encoding and verified reading."""

import hashlib
import struct
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from zlib_ng import zlib_ng

from periprep.enums import Flip, Side
from periprep.errors import InputError, attach_path_to_os_errors
from periprep.formats.output_paths import resolve_stored_path
from periprep.imaging.flips import apply_flip, get_side_flip
from periprep.types import Pixels

if TYPE_CHECKING:  # crop workers do not need pyarrow
    from periprep.formats.crop_table import CropTable

_BATCH_SIZE, _READER_THREADS = 64, 4
_PNG_SIGNATURE, _PNG_RGB, _PNG_FILTER_UP = b"\x89PNG\r\n\x1a\n", 2, 2


def encode_crop(rgb: Pixels) -> bytes:
    """Faster than OpenCV, and without imagecodecs, which the light install lacks."""
    height, width, _ = rgb.shape
    rows = np.full((height, 1 + 3 * width), _PNG_FILTER_UP, np.uint8)
    rows[:, 1:] = samples = rgb.reshape(height, -1)
    rows[1:, 1:] -= samples[:-1]
    # Photographs have few repeated strings, so Huffman coding alone gives the same size.
    compressor = zlib_ng.compressobj(1, strategy=zlib_ng.Z_HUFFMAN_ONLY)
    header = struct.pack(">IIBB3x", width, height, 8, _PNG_RGB)
    chunks = b"IHDR" + header, b"IDAT" + compressor.compress(rows.data) + compressor.flush(), b"IEND"
    return _PNG_SIGNATURE + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib_ng.crc32(chunk).to_bytes(4) for chunk in chunks
    )


def write_crop(path: Path, content: bytes) -> None:
    with attach_path_to_os_errors(path):
        try:
            path.write_bytes(content)
        except FileNotFoundError:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


class CropReader:
    """Reads a table's crops with the requested flip and size, and rejects files whose hash has changed."""

    def __init__(self, table: CropTable, flip: Flip, size: int) -> None:
        self._table_path, self._flip, self.size = table.path, flip, size
        self._columns = [table.rows[name] for name in ("crop", "crop_sha256", "side", "flip")]

    def __len__(self) -> int:
        return len(self._columns[0])

    def __getitem__(self, index: int) -> Pixels:
        crop_path, sha256, side, stored_flip = (column[index].as_py() for column in self._columns)
        stored = cv2.imdecode(np.frombuffer(self._read_verified(crop_path, sha256), np.uint8), cv2.IMREAD_COLOR_RGB)
        rgb = apply_flip(apply_flip(np.asarray(stored), Flip(stored_flip)), get_side_flip(Side(side), self._flip))
        if len(rgb) == self.size:
            return np.ascontiguousarray(rgb)
        interpolation = cv2.INTER_AREA if len(rgb) > self.size else cv2.INTER_LINEAR
        return cv2.resize(rgb, (self.size, self.size), interpolation=interpolation)

    def iter_batches(self, batches: Iterable[Iterable[int]] | None = None) -> Iterator[Pixels]:
        with ThreadPoolExecutor(_READER_THREADS) as pool:
            for indices in batched(range(len(self)), _BATCH_SIZE, strict=False) if batches is None else batches:
                yield np.stack(list(pool.map(self.__getitem__, indices)))

    def verify_files(self, max_count: int) -> None:
        """Check evenly spaced files. The others are checked when they are read."""
        rows = np.arange(0, len(self), -(-len(self) // max_count))
        for crop_path, sha256 in zip(*(column.take(rows).to_pylist() for column in self._columns[:2]), strict=True):
            self._read_verified(crop_path, sha256)

    def _read_verified(self, crop_path: str, sha256: str) -> bytes:
        path = resolve_stored_path(crop_path, self._table_path.parent)
        try:
            content = path.read_bytes()
        except OSError:
            raise InputError(
                f"The crop {path} is missing.\nMove {self._table_path} with its crops, or rerun crop and split."
            ) from None
        if hashlib.sha256(content).hexdigest() != sha256:
            raise InputError(f"The crop {path} has changed since {self._table_path} was written. Rerun crop and split.")
        return content
