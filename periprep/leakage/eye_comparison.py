"""The definition of a duplicate image, for `crop`, `evaluate` and `calibrate`.

Two images are duplicates if their perceptual hashes are near, and their eyes have the same position and appearance.
The hash alone is not enough, because a fixed camera's background dominates it.
"""

import math
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from periprep.enums import Flip, Roi, Side
from periprep.errors import InputError
from periprep.formats.crop_config import CropConfig
from periprep.formats.crop_files import CropReader
from periprep.formats.crop_table import CROP_TABLE_FILENAME, CropTable, build_arrow_table
from periprep.formats.schema import CROP_SCHEMA, EYE_HASH_COLUMN
from periprep.imaging.eye_hash import compute_eye_distance, compute_eye_hash
from periprep.imaging.flips import apply_flip
from periprep.types import Pixels

MAX_HASH_DISTANCE = 1.0  # in gray levels; recompressed and resized copies are within 0.3
# Copies are within 0.17, and different subjects beyond 0.3. The size of `tight` crops varies with landmark noise.
_MAX_EYE_DISTANCE, _MAX_TIGHT_EYE_DISTANCE = 0.22, 0.4
_MAX_RELATIVE_DISPLACEMENT, _MAX_PIXEL_DISPLACEMENT = 0.025, 0.5  # in inter-eye distances and pixels; either suffices
_MIN_RESIZE_FRACTION = 0.03
_MAX_BRIGHTNESS_DIFFERENCE = 0.02
_CROP_FILE_SCHEMA = pa.schema(map(CROP_SCHEMA.field, ("crop", "crop_sha256", "side", "flip")))


class ImageEyes:
    """The cropped eyes of one image, by their side in the file. Crop paths are relative to `directory`."""

    def __init__(self, rows: Iterable[dict[str, Any]], directory: Path, config: CropConfig) -> None:
        self.directory, self.config = directory, config
        self.rows = {Side(row["side"]).opposite if config.mirrored else row["side"]: row for row in rows if row["crop"]}

    @cached_property
    def eye_hashes(self) -> dict[str, str]:
        """Empty if the hashes are not stored and the crops are missing."""
        if all(row.get(EYE_HASH_COLUMN) for row in self.rows.values()):
            return {side: row[EYE_HASH_COLUMN] for side, row in self.rows.items()}
        files = ({name: row[name] for name in _CROP_FILE_SCHEMA.names} for row in self.rows.values())
        crops = CropTable(
            build_arrow_table(files, _CROP_FILE_SCHEMA), self.directory / CROP_TABLE_FILENAME, self.config
        )
        reader = CropReader(crops, Flip.NONE, self.config.size)
        try:
            return {side: _hash_crop(reader[index], self.config) for index, side in enumerate(self.rows)}
        except InputError:
            return {}


def has_same_eyes(first: ImageEyes, second: ImageEyes) -> bool:
    sides = [side for side in first.rows if side in second.rows]
    if not sides or not _has_same_position(first, second, sides):
        return False
    is_same_region = first.config.roi == second.config.roi
    if is_same_region and first.eye_hashes and second.eye_hashes:
        distances = (compute_eye_distance(first.eye_hashes[side], second.eye_hashes[side]) for side in sides)
        return max(distances) <= (_MAX_TIGHT_EYE_DISTANCE if first.config.roi == Roi.TIGHT else _MAX_EYE_DISTANCE)
    # The pixels are unavailable or not comparable, so doubtful cases count as duplicates.
    differences = (abs(first.rows[side]["brightness"] - second.rows[side]["brightness"]) for side in sides)
    return not is_same_region or max(differences) <= _MAX_BRIGHTNESS_DIFFERENCE


def add_eye_hashes(table: CropTable) -> CropTable:
    """With these, a run detects duplicates of its training images even without their crops."""
    batches = CropReader(table, Flip.NONE, table.config.size).iter_batches()
    eye_hashes = [_hash_crop(rgb, table.config) for batch in batches for rgb in batch]
    return table.assign_columns(**{EYE_HASH_COLUMN: pa.array(eye_hashes, pa.string())})


def _hash_crop(rgb: Pixels, config: CropConfig) -> str:
    return compute_eye_hash(np.ascontiguousarray(apply_flip(rgb, Flip.H)) if config.mirrored else rgb)


def _has_same_position(first: ImageEyes, second: ImageEyes, sides: list[str]) -> bool:
    """Compare the eye centers, after undoing any resizing of the image."""
    rows = [[eyes.rows[side] for side in sides] for eyes in (first, second)]
    if any(eyes[0]["eye_distance"] is None for eyes in rows):  # single-eye images
        return True
    first_xy, second_xy = (np.array([(row["center_x"], row["center_y"]) for row in eyes]) + 0.5 for eyes in rows)
    scale = float(np.linalg.norm(first_xy) / np.linalg.norm(second_xy))
    if abs(math.log(scale)) < _MIN_RESIZE_FRACTION:  # otherwise any movement along the diagonal would pass as resizing
        scale = 1
    tolerance = max(_MAX_RELATIVE_DISPLACEMENT * rows[0][0]["eye_distance"], _MAX_PIXEL_DISPLACEMENT * max(scale, 1))
    return bool(np.linalg.norm(first_xy - scale * second_xy, axis=1).mean() <= tolerance)
