"""`pair_scores.parquet`: one row for each listed pair, in the list's order. It names no image and no subject."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from periprep.atomic_io import open_atomically
from periprep.errors import InputError
from periprep.types import Codes, Floats, Mask

_SINGLE_COLUMNS = ("score", "is_genuine", "is_match", "fold")


class PairScoreTable(NamedTuple):
    scores: Floats  # NaN for a failed pair
    is_genuine: Mask
    is_match: Mask  # at the threshold from the other folds
    folds: Codes
    subjects: Codes  # pairs × 2
    groups: Codes | None  # pairs × 2


def write_pair_scores(path: Path, table: PairScoreTable) -> None:
    columns = dict(zip(_SINGLE_COLUMNS, table[:4], strict=True))
    for name, codes in (("subject", table.subjects), ("group", table.groups)):
        columns |= {} if codes is None else {f"{name}_1": codes[:, 0], f"{name}_2": codes[:, 1]}
    with open_atomically(path) as file:
        pq.write_table(pa.table(columns), file)


def read_pair_scores(path: Path) -> PairScoreTable:
    try:
        with path.open("rb") as file:
            table = pq.ParquetFile(file).read()
        subjects, groups = (
            np.column_stack([table[f"{name}_{n}"] for n in (1, 2)]) if f"{name}_1" in table.column_names else None
            for name in ("subject", "group")
        )
        scores, is_genuine, is_match, folds = (table[name].to_numpy() for name in _SINGLE_COLUMNS)
        return PairScoreTable(scores, is_genuine, is_match, folds, np.asarray(subjects, np.int64), groups)
    except (OSError, pa.ArrowException, KeyError, TypeError) as error:
        raise InputError(f"Cannot read {path}: {error}. Run 'periprep evaluate' again.") from None
