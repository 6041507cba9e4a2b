"""Overlap between the train and test rows of a manifest."""

import numpy as np

from periprep.errors import LeakError
from periprep.formats.crop_table import CropTable
from periprep.formats.schema import TEST, TRAIN
from periprep.formatting import format_count, format_truncated_list
from periprep.leakage.grouping import group_by_capture


def find_leaked_images(manifest: CropTable) -> list[str]:
    """Return the test images whose capture group also has train rows."""
    groups = group_by_capture(manifest)
    is_leaked = manifest.is_in("split", TEST) & np.isin(groups, groups[manifest.is_in("split", TRAIN)])
    return manifest.select("source").take(is_leaked).list_unique("source")


def describe_leaked_images(sources: list[str]) -> str:
    count = format_count(len(sources), "test image")
    return f"{count} with a capture or duplicate in train ({format_truncated_list(sources)})"


def check_no_leaked_images(manifest: CropTable) -> None:
    if sources := find_leaked_images(manifest):
        raise LeakError(f"{manifest.path} has {describe_leaked_images(sources)}.\nRun 'periprep split' again.")


def count_overlapping_subjects(manifest: CropTable) -> int:
    subjects = manifest.factorize("user_id")
    return len(np.intersect1d(subjects[manifest.is_in("split", TRAIN)], subjects[manifest.is_in("split", TEST)]))
