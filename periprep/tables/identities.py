"""The numbering of subjects, sessions and classes, from a table's `user_id`, `session` and `side`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from periprep.codes import combine_codes
from periprep.enums import IdentityUnit, Side
from periprep.errors import InputError
from periprep.formats.crop_table import CropTable
from periprep.formats.schema import compute_class_ids, get_identities, get_opposite_class_ids
from periprep.formatting import format_count
from periprep.sources import labels
from periprep.types import Codes


def rank_subjects(table: CropTable) -> Codes:
    return np.argsort(np.argsort(np.array(table.list_unique("user_id"), object)))[table.factorize("user_id")]


def rank_sessions(table: CropTable, option: str) -> Codes:
    """`option` names the setting that requires sessions."""
    if null_count := table.rows["session"].null_count:
        raise InputError(
            f"{option} requires sessions, but {format_count(null_count, 'crop')} in {table.path} have none.\n"
            "Fill in the session column, or crop again with {session} in --pattern or a session column in --labels."
        )
    return np.array(labels.rank_sessions(table.list_unique("session")), np.int64)[table.factorize("session")]


def rank_identities(table: CropTable, subjects: Codes, unit: IdentityUnit) -> Codes:
    if unit is IdentityUnit.SUBJECT:
        return subjects
    return combine_codes(subjects, rank_sessions(table, "--identity person-session"))


def update_derived_columns(table: CropTable) -> CropTable:
    """Recompute `class_id`, `opposite_class_id` and `anatomical_side`."""
    has_class = table.is_valid("user_id") & table.is_valid("side")
    labeled = table.select("user_id", "session", "side", "class_id").take(has_class)
    unit = table.split_config.identity if table.split_config else IdentityUnit.SUBJECT
    identities = rank_identities(labeled, rank_subjects(labeled), unit)
    stored = get_identities(np.asarray(labeled.rows["class_id"].fill_null(-1).to_numpy(), np.int64))
    class_ids = np.zeros(len(table), np.int64)
    # A filtered table keeps its numbering, so that it stays comparable with the original.
    class_ids[has_class] = compute_class_ids(
        stored if _has_same_order(stored, identities) else identities, labeled.is_right
    )
    return table.assign_columns(
        class_id=pa.array(class_ids, mask=~has_class),
        opposite_class_id=pa.array(get_opposite_class_ids(class_ids), mask=~has_class),
        anatomical_side=pc.if_else(
            pc.equal(table.rows["side"], Side.L.value), Side.L.anatomical_name, Side.R.anatomical_name
        ),
    )


def _has_same_order(stored: Codes, identities: Codes) -> bool:
    """Whether `stored` is a strictly increasing, non-negative function of `identities`."""
    mapping = np.zeros(identities.max(initial=-1) + 1, np.int64)
    mapping[identities] = stored
    return np.array_equal(mapping[identities], stored) and bool((np.diff(mapping, prepend=-1) > 0).all())
