"""A pair list resolved against a table: each pair's images, subjects and fold."""

import hashlib
import json
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa

from periprep.codes import find_first_indices, renumber_by_appearance
from periprep.errors import InputError
from periprep.formats.crop_table import CropTable
from periprep.formatting import format_count, format_truncated_list
from periprep.sources.labels import normalize_value
from periprep.sources.pair_list import MAX_FOLDS, PairColumn, PairList, read_pair_list
from periprep.tables.source_lookup import SourceLookup
from periprep.types import Codes, Indices, Mask

_DEFAULT_FOLD_COUNT = 10
_MIN_LABEL_AGREEMENT = 0.75  # above it, an unnamed column of 0 and 1 is the pairs' label and not their fold


@dataclass(frozen=True)
class ListedPairs:
    path: Path
    table: CropTable  # the rows of the listed images, failures included
    images: Indices  # pairs × 2, into table.list_unique("source")
    subjects: Codes  # pairs × 2
    folds: Codes

    @property
    def is_genuine(self) -> Mask:
        return np.asarray(self.subjects[:, 0] == self.subjects[:, 1])

    @cached_property
    def checksum(self) -> str:
        """It depends on file names, but not on directories, extensions or the spelling of subjects."""
        images = self.images.ravel()
        codes, sources = renumber_by_appearance(images), self.table.list_unique("source")
        names = [PurePosixPath(sources[index].replace("\\", "/")).stem for index in images[find_first_indices(codes)]]
        digest = hashlib.sha256(json.dumps(names).encode())
        for values in (codes, self.subjects, self.folds):
            digest.update(values.astype("<i8").tobytes())
        return digest.hexdigest()


def load_listed_pairs(path: Path, table: CropTable) -> ListedPairs:
    lookup = SourceLookup(table.list_unique("source"))
    pair_list = read_pair_list(path, lookup.contains_filename)
    file_images = lookup.find_indices(pair_list.files, path)
    _check_files(pair_list, file_images < 0, f"{table.path} does not have", "Add them, or remove those pairs.")
    row_images = table.factorize("source")
    subjects = table.rows["user_id"].take(find_first_indices(row_images)[file_images]).combine_chunks()
    subjects = pa.array(pair_list.subjects) if pair_list.subjects else subjects
    is_unlabeled = np.asarray(subjects.is_null().to_numpy(zero_copy_only=False))
    _check_files(pair_list, is_unlabeled, f"have no subject in {table.path}", "Label them.")
    file_subjects = np.asarray(subjects.dictionary_encode().indices.to_numpy(), np.int64)
    pair_subjects = renumber_by_appearance(file_subjects[pair_list.file_indices].ravel()).reshape(-1, 2)
    images, first_files = np.unique(file_images, return_index=True)
    table = table.take(is_listed := np.isin(row_images, images))
    row_subjects = subjects.take(first_files[np.searchsorted(images, row_images[is_listed])])
    table = table.assign_columns(user_id=table.rows["user_id"].fill_null(row_subjects))
    folds = _assign_folds(pair_list, pair_subjects[:, 0] == pair_subjects[:, 1])
    return ListedPairs(path, table, np.searchsorted(images, file_images)[pair_list.file_indices], pair_subjects, folds)


def _check_files(pair_list: PairList, is_invalid: Mask, problem: str, remedy: str) -> None:
    if files := [pair_list.files[index] for index in np.flatnonzero(is_invalid)]:
        row_number = pair_list.row_numbers[is_invalid[pair_list.file_indices].any(axis=1).argmax()]
        raise InputError(
            f"{pair_list.path} names {format_count(len(files), 'image')} that {problem}, first in row {row_number}: "
            f"{format_truncated_list(files)}.\n{remedy}"
        )


def _assign_folds(pair_list: PairList, is_genuine: Mask) -> Codes:
    path, column = pair_list.path, pair_list.folds
    if is_genuine.all() or not is_genuine.any():
        raise InputError(f"{path} has no {'impostor' if is_genuine.any() else 'genuine'} pair. It needs both kinds.")
    if pair_list.labels and (flags := pair_list.labels.to_flags()) is not None:
        is_wrong, is_ambiguous = flags != is_genuine, pair_list.labels is column
        if not is_ambiguous or 1 - is_wrong.mean() > _MIN_LABEL_AGREEMENT:
            if is_wrong.any():
                raise InputError(
                    f"{path} contradicts the subjects' labels in {format_count(int(is_wrong.sum()), 'pair')}, first "
                    f"in row {pair_list.row_numbers[is_wrong.argmax()]}. Correct the list or the labels."
                )
            column = None if is_ambiguous else column
    if column:
        folds = _parse_folds(pair_list, column)
    else:
        fold_count = pair_list.declared_fold_count or _count_lfw_folds(is_genuine)
        folds = np.arange(len(is_genuine)) * fold_count // len(is_genuine)
    if folds.max() >= MAX_FOLDS:
        raise InputError(f"{path} has {folds.max() + 1:,} folds; the limit is {MAX_FOLDS}. Check its fold column.")
    return folds if folds.any() else generate_folds(is_genuine)


def _parse_folds(pair_list: PairList, column: PairColumn) -> Codes:
    """Every fold counts equally in the accuracy, so a mistyped one must not pass as a fold of its own."""
    names = np.array([(normalize_value(unicodedata.normalize("NFKC", v)) or "").casefold() for v in column.values])
    folds = renumber_by_appearance(np.unique(names, return_inverse=True)[1][column.codes])
    sizes = np.bincount(folds)
    if (is_invalid := (names == "")[column.codes] | (sizes == 1)[folds] & (np.median(sizes) > 2)).any():
        row = is_invalid.argmax()
        raise InputError(
            f"{pair_list.path}, row {pair_list.row_numbers[row]}: the fold {column.values[column.codes[row]]!r} is "
            "missing or has no other pair. Correct it."
        )
    return folds


def _count_lfw_folds(is_genuine: Mask) -> int:
    """Each of LFW's folds is n genuine pairs and then n impostor pairs. Return 1 for any other order."""
    class_size = int(is_genuine.argmin())
    if class_size < _DEFAULT_FOLD_COUNT or len(is_genuine) % (2 * class_size):
        return 1
    is_regular = np.array_equal(is_genuine, np.arange(len(is_genuine)) // class_size % 2 == 0)
    return len(is_genuine) // (2 * class_size) if is_regular else 1


def generate_folds(is_genuine: Mask) -> Codes:
    """Consecutive tenths of the list or, if one of them would lack a kind of pair, stratified folds."""
    fold_count = min(_DEFAULT_FOLD_COUNT, len(is_genuine))
    sizes = [len(indices) for indices in np.array_split(np.arange(len(is_genuine)), fold_count)]
    folds = np.repeat(np.arange(fold_count), sizes)
    if all(len(np.unique(folds[mask])) == fold_count for mask in (is_genuine, ~is_genuine)):
        return folds
    folds[np.argsort(is_genuine, kind="stable")] = np.arange(len(folds)) % fold_count
    return renumber_by_appearance(folds)
