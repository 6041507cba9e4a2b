"""The columns of crop tables and manifests, and the numbering of classes."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from periprep.types import Codes

QUALITY_COLUMNS = ("eye_distance", "yaw", "roll", "sharpness", "brightness", "openness", "in_frame", "quality")
OPTIONAL_COLUMNS = ("quality", "frame_index")  # null when read from the table of an earlier release
DERIVED_COLUMNS = ("anatomical_side", "class_id", "opposite_class_id")
EYE_HASH_COLUMN = "eye_fingerprint"  # only in a run's copy of its manifest
TRAIN, TEST = "train", "test"

CROP_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("source", "sha256", "user_id", "session", "capture_id", "duplicate_group")),
        ("side", pa.string()),
        ("anatomical_side", pa.string()),
        ("class_id", pa.int64()),
        ("opposite_class_id", pa.int64()),
        *((name, pa.string()) for name in ("status", "detail", "crop", "flip")),
        ("center_x", pa.float32()),
        ("center_y", pa.float32()),
        ("landmarks", pa.list_(pa.float32())),
        ("transform", pa.list_(pa.float64())),
        *((name, pa.float32()) for name in QUALITY_COLUMNS),
        ("crop_sha256", pa.string()),
        ("fingerprint", pa.string()),
        ("frame_index", pa.int64()),
    ]
)
MANIFEST_SCHEMA = CROP_SCHEMA.append(pa.field("split", pa.string()))
# The columns of every table that periprep writes.
RESERVED_COLUMNS = frozenset(
    [
        *MANIFEST_SCHEMA.names,
        EYE_HASH_COLUMN,
        "periprep_settings",
        "embedding",
        "stand_in",
        "joint_embedding",
        "image_statistics",
        "model_id",
    ]
)


def append_text_columns(schema: pa.Schema, names: Iterable[str]) -> pa.Schema:
    return pa.schema([*schema, *((name, pa.string()) for name in names)])


def compute_class_ids[Ids: (int, Codes)](identities: Ids, is_right: Any) -> Ids:
    """Identity k has the classes 2k (L) and 2k + 1 (R), whether or not both have crops."""
    class_ids: Ids = identities * 2 + is_right
    return class_ids


def get_opposite_class_ids[Ids: (int, Codes)](class_ids: Ids) -> Ids:
    return class_ids ^ 1


def get_identities[Ids: (int, Codes)](class_ids: Ids) -> Ids:
    return class_ids // 2
