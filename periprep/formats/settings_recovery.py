"""The settings of a table from release 0.1.0, which stored them only in metadata, after that metadata was lost."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from periprep.enums import Flip, IdentityUnit, Roi
from periprep.errors import InputError
from periprep.formats.crop_config import PRECROPPED_ROI, CropConfig
from periprep.formats.crop_directory import CROPS_SUBDIRECTORY, read_state
from periprep.formats.output_paths import resolve_stored_path
from periprep.formats.schema import get_identities
from periprep.formats.table_settings import TableSettings, build_unknown_split

# The width of a crop in inter-eye distances: at least 1 for `wide`, and about 0.5 for `tight`.
_MIN_WIDE_EXTENT = 0.8


def recover_settings(rows: pa.Table, path: Path) -> TableSettings:
    rows = rows.filter(rows["crop"].is_valid())
    crop_paths = (resolve_stored_path(crop.as_py(), path.parent) for crop in rows["crop"])
    if (crop_path := next(filter(Path.is_file, crop_paths), None)) is None:
        raise InputError(
            f"{path} has lost its settings, and none of its crops was found.\n"
            "Save it in the directory of the table that it was made from."
        )
    config = _infer_crop_config(rows, crop_path)
    # The rows do not determine every setting. The directory's state does, unless it was cropped again since.
    directories = (parent.parent for parent in crop_path.resolve().parents if parent.name == CROPS_SUBDIRECTORY)
    if state := next(filter(None, map(read_state, directories)), None):
        is_same_region = state.config.roi == config.roi or (state.config.roi, config.roi) == (Roi.UPPER, Roi.FRONTAL)
        config = state.config if is_same_region and state.config.size == config.size else config
    return config, build_unknown_split(_infer_identity_unit(rows)) if "split" in rows.column_names else None


def _infer_crop_config(rows: pa.Table, crop_path: Path) -> CropConfig:
    from PIL import Image

    with Image.open(crop_path) as image:
        size = image.width
    flip = next((Flip(value) for value in rows["flip"].unique().to_pylist() if value != Flip.NONE), Flip.NONE)
    if rows["transform"].null_count:
        return CropConfig(Roi.FRONTAL, size, flip)
    matrices = np.asarray(pc.list_flatten(rows["transform"])).reshape(-1, 2, 3)[..., :2]
    is_flipped = rows["flip"][0].as_py() != Flip.NONE
    mirrored = bool(np.linalg.det(matrices[0]) < 0) != is_flipped
    if rows["eye_distance"].null_count:
        return CropConfig(PRECROPPED_ROI, size, flip, mirrored=mirrored)
    extent = np.median(size / np.linalg.norm(matrices[:, 0], axis=1) / rows["eye_distance"].to_numpy())
    return CropConfig(Roi.WIDE if extent > _MIN_WIDE_EXTENT else Roi.TIGHT, size, flip, mirrored=mirrored)


def _infer_identity_unit(rows: pa.Table) -> IdentityUnit:
    """With person-session, no identity spans two sessions, and some subject's sessions are consecutive identities."""
    labels = rows.select(["class_id", "user_id", "session"]).drop_null()
    columns = get_identities(labels["class_id"].to_numpy()), labels["user_id"], labels["session"]
    keys = ["identity", "subject", "session"]
    distinct = pa.table(list(columns), keys).group_by(keys).aggregate([]).sort_by("identity")
    identities, subjects, sessions = (distinct[key].to_numpy() for key in keys)
    is_new_identity, is_new_session = identities[1:] != identities[:-1], sessions[1:] != sessions[:-1]
    is_per_session = (is_new_session & (subjects[1:] == subjects[:-1])).any() and is_new_identity[is_new_session].all()
    return IdentityUnit.SUBJECT_SESSION if is_per_session else IdentityUnit.SUBJECT
