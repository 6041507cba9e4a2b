"""Export of the scores behind `eer`, in the formats of bob.bio.base and pyeer."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from periprep.atomic_io import open_atomically
from periprep.comparison.pairs import ScoredPairs
from periprep.comparison.similarity import EXCLUDED_BIN, dequantize_scores
from periprep.enums import ScoreFormat
from periprep.errors import InputError
from periprep.evaluation.evaluator import EvaluationResult
from periprep.evaluation.protocol import EvaluationProtocol
from periprep.formats.evaluation_files import SCORE_FILENAMES
from periprep.formatting import escape_csv_formula

MAX_PAIRS = 500_000_000
_BOB_HEADER = b"probe_template_id,probe_subject_id,probe_key,bio_ref_template_id,bio_ref_subject_id,score\n"


def check_pair_count(protocol: EvaluationProtocol) -> None:
    probe_count, reference_count = int(protocol.is_probe.sum()), int((~protocol.is_probe).sum())
    if (pair_count := probe_count * reference_count or probe_count * (probe_count - 1) // 2) > MAX_PAIRS:
        raise InputError(f"--scores would write {pair_count:,} lines; the limit is {MAX_PAIRS:,}. Use a smaller table.")


def write_scores(result: EvaluationResult, score_format: ScoreFormat, directory: Path) -> None:
    paths = [directory / filename for filename in SCORE_FILENAMES[score_format]]
    if score_format is ScoreFormat.BOB:
        _write_bob_scores(result, *paths)
    else:
        _write_pyeer_scores(result, *paths)


def _write_pyeer_scores(result: EvaluationResult, genuine_path: Path, impostor_path: Path) -> None:
    with open_atomically(genuine_path) as genuine_file, open_atomically(impostor_path) as impostor_file:
        for genuine, impostor in _iter_pairs(result):
            _append_csv(genuine_file, dequantize_scores(genuine.bins))
            _append_csv(impostor_file, dequantize_scores(impostor.bins))


def _write_bob_scores(result: EvaluationResult, path: Path) -> None:
    eyes = list(zip(*map(result.plan.protocol.table.to_list, ("class_id", "user_id", "side", "source")), strict=True))
    # The class ID prefix keeps subjects distinct, and cannot start a formula.
    subjects = pa.array([f"c{class_id}_{subject}_{side}" for class_id, subject, side, _ in eyes])
    keys = pa.array([escape_csv_formula(f"{source}#{side}") for *_, side, source in eyes])
    with open_atomically(path) as file:
        file.write(_BOB_HEADER)
        for genuine, impostor in _iter_pairs(result):
            pairs = genuine + impostor
            for chunk in (pairs[indices] for indices in np.array_split(np.arange(len(pairs.bins)), 8)):
                probe, probe_subject = keys.take(chunk.probe_indices), subjects.take(chunk.probe_indices)
                reference = keys.take(chunk.reference_indices), subjects.take(chunk.reference_indices)
                _append_csv(file, probe, probe_subject, probe, *reference, dequantize_scores(chunk.bins))


def _iter_pairs(result: EvaluationResult) -> Iterator[tuple[ScoredPairs, ScoredPairs]]:
    for pair_set in (*result.comparisons.build_same_side_pairs(), *result.comparisons.build_cross_side_pairs()):
        for block in pair_set.iter_blocks():
            yield block.genuine, block.select_impostors(block.impostor != EXCLUDED_BIN)


def _append_csv(file: BinaryIO, *columns: object) -> None:
    table = pa.table(list(columns), [""] * len(columns))
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
