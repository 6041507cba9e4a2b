"""What an evaluation measures. Building the plan checks every input, before any crop is embedded."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from periprep.comparison.fusion import EyeEmbeddings, describe_fusion
from periprep.enums import PairRule
from periprep.errors import InputError
from periprep.evaluation.acquisition_rates import summarize_acquisition
from periprep.evaluation.evaluated_model import EvaluatedModel
from periprep.evaluation.groups import Grouping, build_grouping
from periprep.evaluation.listed_pairs import ListedPairs, load_listed_pairs
from periprep.evaluation.protocol import EvaluationProtocol, build_protocol
from periprep.formats.crop_table import CropTable
from periprep.formats.schema import TEST
from periprep.formatting import format_count
from periprep.leakage.provenance import SubjectOverlap
from periprep.leakage.split_overlap import check_no_leaked_images
from periprep.tables.failed_images import get_dataset_name


@dataclass(frozen=True)
class ProtocolOptions:
    pair_rule: PairRule | None = None
    enrollment_session: str | None = None
    pair_list: Path | None = None
    group_column: str | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.pair_list and (self.pair_rule or self.enrollment_session is not None):
            raise InputError("--pair-list fixes the pairs. Omit --pairs and --enrol-session.")
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise InputError(f"--threshold must be finite, got {self.threshold}.")


@dataclass(frozen=True)
class EvaluationPlan:
    model: EvaluatedModel
    protocol: EvaluationProtocol
    listed: ListedPairs | None
    images: CropTable | None  # the test images with their failures, or None if those are unknown
    all_images: CropTable  # with a manifest's train rows
    grouping: Grouping | None
    threshold: float | None

    @property
    def checksum(self) -> str:
        listed = self.listed.checksum if self.listed else ""
        return (
            hashlib.sha256((self.protocol.checksum + listed).encode()).hexdigest() if listed else self.protocol.checksum
        )

    def build_header(self, eyes: EyeEmbeddings | None) -> dict[str, Any]:
        """The keys of metrics.json that describe the model, the protocol and the acquisition."""
        model, protocol = self.model, self.protocol
        overlap = SubjectOverlap(is_checked=False)
        if model.provenance:
            overlap = model.provenance.find_subject_overlap(protocol.table, protocol.is_probe)
        fusion = "each image has one embedding" if model.is_whole_image else describe_fusion(model.fusion)
        document = protocol.to_document(overlap, fusion)
        document |= {"test_set": get_dataset_name(self.all_images), "comparisons_sha256": self.checksum}
        document["by"] = self.grouping and self.grouping.column
        if model.summary.kind in ("embeddings", "scores"):
            document["region"] = None
        if listed := self.listed:
            counts = format_count(len(listed.folds), "pair"), format_count(int(listed.subjects.max()) + 1, "subject")
            sentence = f"The {counts[0]} of {listed.path.name} have {counts[1]}, {overlap.describe()}; {fusion}."
            document |= {"sentence": sentence, "pairs": "list", "pairs_sha256": {"pair_list": listed.checksum}}
        document["images_sha256"] = _hash_images(listed.table if listed else protocol.table)
        acquisition = None if self.images is None else summarize_acquisition(self.images)
        if acquisition and self.all_images.is_manifest and not listed:
            acquisition["with_train_images"] = summarize_acquisition(self.all_images)
        model_id = model.model_id or (eyes and hashlib.sha256(np.ascontiguousarray(eyes.embeddings)).hexdigest())
        return {
            "model_id": model_id,
            "model": model.summary.to_document(),
            "protocol": document,
            "acquisition": acquisition,
        }


def plan_evaluation(
    model: EvaluatedModel, table: CropTable, has_all_failures: bool, options: ProtocolOptions
) -> EvaluationPlan:
    """`table` includes the failed images."""
    if model.side:
        table = table.take(~table.is_in("side", model.side.opposite))
    if listed := load_listed_pairs(options.pair_list, table) if options.pair_list else None:
        images = listed.table
        crops = images.take(images.is_labeled_crop)
        if not len(crops):
            raise InputError(f"No image of {listed.path} has a crop in {table.path}. Run 'periprep inspect'.")
        protocol = EvaluationProtocol(crops, np.ones(len(crops), bool), PairRule.ALL)
    else:
        table = table.take(table.is_valid("user_id"))
        images = table.filter_by("split", TEST) if table.is_manifest else table
        protocol = build_protocol(table, model.side, options.pair_rule, options.enrollment_session)
    if model.provenance:
        model.provenance.check_no_trained_images(protocol.table.take(protocol.is_probe))
    if protocol.table.is_manifest and not listed:
        check_no_leaked_images(protocol.table)
    grouping = None
    if options.group_column is not None:
        grouping = build_grouping(table if not protocol.is_probe.all() else images, options.group_column)
    known_images = images if has_all_failures else None
    return EvaluationPlan(model, protocol, listed, known_images, table, grouping, options.threshold)


def _hash_images(table: CropTable) -> str | None:
    """Return None unless the table has the hashes of its images."""
    hashes = sorted(table.list_unique("sha256"))
    return hashlib.sha256("".join(hashes).encode()).hexdigest() if hashes else None
