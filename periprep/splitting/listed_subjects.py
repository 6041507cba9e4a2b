"""The rows of a table whose subjects occur in a pair list."""

from pathlib import Path, PurePosixPath

from periprep.codes import find_first_indices
from periprep.formats.crop_table import CropTable
from periprep.leakage.grouping import get_subject_key
from periprep.sources.pair_list import read_pair_list
from periprep.tables.source_lookup import SourceLookup


def find_listed_subjects(path: Path, table: CropTable) -> list[str]:
    """`table` includes failed images. The list may be another dataset's, so subjects also match by name."""
    lookup = SourceLookup(table.list_unique("source"))
    pair_list = read_pair_list(path, lookup.contains_filename)
    matches = lookup.find_all_indices(pair_list.files)
    images = table.select("user_id").take(find_first_indices(table.factorize("source")))
    subjects = set(images.take([index for indices in matches for index in indices]).list_unique("user_id"))
    unmatched = (file for file, indices in zip(pair_list.files, matches, strict=True) if not indices)
    names = pair_list.subjects or [PurePosixPath(file.replace("\\", "/")).parent.name for file in unmatched]
    keys = set(map(get_subject_key, filter(None, names)))
    return [
        subject for subject in table.list_unique("user_id") if subject in subjects or get_subject_key(subject) in keys
    ]
