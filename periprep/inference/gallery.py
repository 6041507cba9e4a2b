"""The enrolled captures that `identify` searches, sorted by subject."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from periprep.calibration.decision_policy import DecisionPolicy
from periprep.calibration.impostor_tail import ImpostorDistribution
from periprep.calibration.operating_points import convert_fpir_to_fmr
from periprep.codes import combine_codes
from periprep.comparison.fusion import EyeEmbeddings, compute_pose_weights, group_eyes
from periprep.errors import InputError
from periprep.formats.crop_table import CropTable
from periprep.formats.embedding_table import (
    EMBEDDING_COLUMN,
    EMBEDDING_SCHEMA,
    JOINT_COLUMN,
    MIRRORED_COLUMN,
    STATISTICS_COLUMN,
    read_vector_column,
)
from periprep.formats.run_config import RunConfig
from periprep.formats.threshold_file import Calibration
from periprep.formatting import format_count
from periprep.progress import logger
from periprep.quality.image_statistics import STATISTIC_COUNT
from periprep.types import Indices

_MIN_IMPOSTOR_SUBJECTS, _MAX_IMPOSTOR_CAPTURES = 10, 1000


class Gallery:
    def __init__(
        self, chunks: Iterable[pa.Table], path: Path, config: RunConfig, calibration: Calibration, fpir: float | None
    ) -> None:
        table, eyes = select_usable_eyes(chunks, path, config)
        subjects, indices = table.factorize("user_id"), group_captures(table)
        indices = indices[np.argsort(subjects[indices.max(axis=1)], kind="stable")]
        self._subject_codes, self.subjects = subjects[indices.max(axis=1)], table.list_unique("user_id")
        logger.info(f"Gallery: {format_count(len(table), 'eye')} of {format_count(len(self.subjects), 'subject')}.")
        self.subject_offsets = np.searchsorted(self._subject_codes, np.arange(len(self.subjects) + 1))
        self.sources = (
            table.select("source").take(np.where(indices[:, 0] < 0, indices[:, 1], indices[:, 0])).rows["source"]
        )
        self._calibration, self._fpir, self.embedding_dim = calibration, fpir, eyes.embeddings.shape[1]
        self.captures = DecisionPolicy(calibration, fpir).build_captures(eyes, indices)
        self._impostors = self._score_impostors()

    def build_policy(self, probe_count: int) -> tuple[DecisionPolicy, float]:
        """Also return the threshold that the gallery's own impostor scores require."""
        comparison_count = probe_count * len(self._subject_codes)
        policy = DecisionPolicy(self._calibration, self._fpir, comparison_count)
        if self._impostors.subject_count < _MIN_IMPOSTOR_SUBJECTS:
            return policy, -1
        fpir = policy.operating_points[int(self.captures.is_usable.sum(axis=1).max())].fmr
        return policy, round(
            float(self._impostors.estimate_thresholds([convert_fpir_to_fmr(fpir, comparison_count)])[0]), 6
        )

    def _score_impostors(self) -> ImpostorDistribution:
        """The gallery's subjects are impostors to each other, under the conditions of the deployment."""
        eye_counts = self.captures.is_usable.sum(axis=1)
        indices = np.flatnonzero(eye_counts == eye_counts.max())
        indices = indices[:: -(-len(indices) // _MAX_IMPOSTOR_CAPTURES)]
        templates, subjects = self.captures.templates[indices], self._subject_codes[indices]
        is_usable = self.captures.is_usable[indices]
        first, second = np.nonzero((subjects[:, None] < subjects) & (is_usable @ is_usable.T))
        impostors = ImpostorDistribution(len(self.subjects))
        impostors.add_scores(templates.compute_scores(templates)[first, second], (subjects[first], subjects[second]))
        return impostors


def group_captures(table: CropTable) -> Indices:
    subjects = table.factorize("user_id")
    images, captures = (combine_codes(table.factorize(column), subjects) for column in ("source", "capture_id"))
    return group_eyes(images, captures, table.is_right)


def select_usable_eyes(chunks: Iterable[pa.Table], path: Path, config: RunConfig) -> tuple[CropTable, EyeEmbeddings]:
    is_usable = pc.field(EMBEDDING_COLUMN).is_valid() & pc.field("user_id").is_valid()
    rows = pa.concat_tables(
        [EMBEDDING_SCHEMA.empty_table(), *(chunk.select(EMBEDDING_SCHEMA.names) for chunk in chunks)]
    )
    if not len(table := CropTable(rows.filter(is_usable), path, config.crop).filter_by_side(config.side)):
        raise InputError(f"{path} has no usable eye with a subject. Use one directory per subject, or --pattern.")
    if skipped_count := len(rows) - len(table):
        logger.info(f"Skipped {format_count(skipped_count, 'eye')} of {path} that are unusable or have no subject.")
    embedding_dim, *other_lengths = pc.list_value_length(table.rows[EMBEDDING_COLUMN]).unique().to_pylist()
    if other_lengths:
        raise InputError(f"{path} holds embeddings of different lengths. Embed all images with one run.")
    statistics = np.full((len(table), STATISTIC_COUNT), np.nan, np.float32)
    statistics[table.is_valid(STATISTICS_COLUMN)] = read_vector_column(table.rows[STATISTICS_COLUMN], STATISTIC_COUNT)
    joint = np.zeros((len(table), pc.max(pc.list_value_length(table.rows[JOINT_COLUMN])).as_py() or 0), np.float32)
    if joint.size:
        joint[table.is_valid(JOINT_COLUMN)] = read_vector_column(table.rows[JOINT_COLUMN], joint.shape[1])
    return table, EyeEmbeddings(
        read_vector_column(table.rows[EMBEDDING_COLUMN], embedding_dim),
        compute_pose_weights(config.fusion, table.to_numpy("yaw"), table.is_right),
        table.is_valid(MIRRORED_COLUMN),
        read_vector_column(table.rows[MIRRORED_COLUMN], embedding_dim),
        statistics,
        np.full(len(table), -1),
        joint,
        config.fusion.joint_weight,
    )
