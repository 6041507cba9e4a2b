"""`evaluate_scores`: the metrics and the report of a pair list, from arrays of scores."""

import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from periprep.commands.evaluate import Evaluation
from periprep.errors import translate_os_errors
from periprep.evaluation.evaluated_model import ModelSummary
from periprep.evaluation.listed_pairs import generate_folds
from periprep.evaluation.pair_list_evaluator import evaluate_pair_scores
from periprep.evaluation.plan import ProtocolOptions
from periprep.evaluation.result_directory import check_result_paths, is_same_evaluation, lock_directory
from periprep.evaluation.score_arrays import convert_scores, encode_subjects
from periprep.formats.evaluation_files import EVALUATIONS_SUBDIRECTORY, find_metrics
from periprep.metrics.pair_scores import PairScores
from periprep.reports.evaluation import write_evaluation
from periprep.types import StrPath


@translate_os_errors()
def evaluate_scores(
    genuine: ArrayLike,
    impostor: ArrayLike,
    *,
    genuine_subjects: ArrayLike | None = None,
    impostor_subjects: ArrayLike | None = None,
    threshold: float | None = None,
    name: str | None = None,
    output: StrPath | None = None,
) -> Evaluation:
    """A higher score is a better match, and NaN is a failed pair.

    Intervals require one subject for each genuine score, and two for each impostor score.
    """
    mated, non_mated = convert_scores(genuine, "genuine"), convert_scores(impostor, "impostor")
    scores, options = np.concatenate([mated, non_mated]), ProtocolOptions(threshold=threshold)
    subjects = encode_subjects(genuine_subjects, impostor_subjects, (len(mated), len(non_mated)))
    pairs = PairScores(scores, np.arange(len(scores)) < len(mated), subjects)
    model_id, checksum = (
        hashlib.sha256(content).hexdigest()
        for content in (scores.tobytes(), subjects.tobytes() + pairs.is_genuine.tobytes())
    )
    protocol = {
        "sentence": f"{len(mated):,} genuine and {len(non_mated):,} impostor scores; the overlap of their subjects "
        "with the training set was not checked.",
        "test_set": "not known",
        "test_people_seen_in_training": None,
        "comparisons_sha256": checksum,
        # Without subjects, nothing shows that two arrays are of the same pairs.
        "pairs_sha256": {"pair_list": checksum if subjects.min() >= 0 else model_id},
        "images_sha256": None,
    }
    summary = ModelSummary(name, "scores", "arrays of genuine and impostor scores").to_document()
    metrics = {"model_id": model_id, "model": summary, "protocol": protocol, "acquisition": None}
    result = evaluate_pair_scores(metrics, pairs, generate_folds(pairs.is_genuine), options.threshold)
    directory = Path(output or Path(EVALUATIONS_SUBDIRECTORY, f"scores-{model_id[:8]}-{checksum[:8]}"))
    with lock_directory(directory):
        check_result_paths(directory, is_same_evaluation(find_metrics(directory), model_id, checksum))
        return Evaluation(directory, write_evaluation(result, None, directory, None, include_images=False))
