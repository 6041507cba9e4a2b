"""Rows that must stay together: splits, hold-out sets, leak checks and pair rules all use these groups."""

import re

from periprep.codes import group_by_shared_keys
from periprep.formats.crop_table import CropTable
from periprep.types import Codes

_CAPTURE_COLUMNS = ("capture_id", "duplicate_group", "sha256")


def group_by_capture(table: CropTable) -> Codes:
    """A capture together with all duplicates of its images. Its rows are not independent samples."""
    return group_by_shared_keys(*map(table.factorize, _CAPTURE_COLUMNS))


def group_by_subject(subjects: Codes, capture_groups: Codes) -> Codes:
    """Subjects who share a capture group form one group."""
    return group_by_shared_keys(subjects, capture_groups)


def get_subject_key(subject: str) -> str:
    """IDs with equal keys may be one subject: it ignores a table's prefix, case, leading zeros and word separators."""
    return re.sub(r"(?<=\D)[\W_]+|[\W_]+(?=\D)", "", subject.rpartition("/")[2].casefold()).lstrip("0")
