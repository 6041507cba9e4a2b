"""The evaluation protocol: which rows are probes and references, and which genuine pairs count."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from periprep.codes import count_unique_per_group, factorize_codes, renumber_by_appearance
from periprep.comparison.comparison_set import ComparisonSet
from periprep.enums import PairRule, Side
from periprep.errors import InputError
from periprep.formats.crop_table import CropTable
from periprep.formats.schema import TEST
from periprep.formatting import format_count, format_truncated_list
from periprep.leakage.grouping import group_by_capture
from periprep.leakage.provenance import SubjectOverlap
from periprep.leakage.split_overlap import count_overlapping_subjects
from periprep.tables.loading import check_split_values
from periprep.types import Mask


@dataclass(frozen=True)
class EvaluationProtocol:
    table: CropTable  # only probes and references
    is_probe: Mask
    pair_rule: PairRule
    enrollment_session: str | None = None

    def to_document(self, overlap: SubjectOverlap, fusion: str) -> dict[str, Any]:
        probes = self.table.select("user_id").take(self.is_probe)
        subject_count, reference_count = len(probes.list_unique("user_id")), int((~self.is_probe).sum())
        if not reference_count:
            references = "each other"
        elif self.enrollment_session is None:
            references = format_count(reference_count, "train crop")
        else:
            references = f"{format_count(reference_count, 'crop')} of session {self.enrollment_session}"
        unit = "session" if self.pair_rule is PairRule.CROSS_SESSION else "capture"
        return {
            "sentence": f"{format_count(len(probes), 'test crop')} of {format_count(subject_count, 'subject')}, "
            f"{overlap.describe()}, are compared with {references}; no genuine pair is within one "
            f"{unit}, and {fusion}.",
            "split": self.table.split_config and self.table.split_config.to_document(),
            "pairs": self.pair_rule,
            "enrol_session": self.enrollment_session,
            "region": self.table.config.roi,
            "test_people": subject_count,
            "test_people_seen_in_training": None
            if overlap.undecided or not overlap.is_checked
            else len(overlap.trained),
            "test_crops": len(probes),
            "reference_crops": reference_count,
            "comparisons_sha256": self.checksum,
        }

    @cached_property
    def checksum(self) -> str:
        """A hash of what is compared with what. It is independent of the table's path and added columns."""
        digest = hashlib.sha256(f"{self.pair_rule} {self.enrollment_session!r}".encode())
        has_crops = self.table.is_valid("crop_sha256").all()
        for column in ("crop_sha256" if has_crops else "source", "user_id", "session", "side"):
            digest.update(json.dumps(self.table.to_list(column)).encode())
        for codes in (self.is_probe, factorize_codes(self.table.to_numpy("class_id")), group_by_capture(self.table)):
            digest.update(codes.astype("<i8").tobytes())
        return digest.hexdigest()

    def hash_pair_subsets(self, comparisons: ComparisonSet) -> dict[str, str]:
        """Unlike `checksum`, these ignore the crops, so that `compare` accepts other regions and detectors."""
        sources, labels, hashes = self.table.select("source"), comparisons.labels, {}
        for key, rows in comparisons.get_template_rows().items():
            names = [sources.take(rows).to_list("source"), self.table.list_unique("user_id"), key]
            digest = hashlib.sha256(json.dumps(names).encode())
            for codes in (self.is_probe, labels.subject, labels.class_id, *labels.exclusion_groups):
                digest.update(renumber_by_appearance(codes[rows]).astype("<i8").tobytes())
            hashes[key] = digest.hexdigest()
        return hashes


def build_protocol(
    table: CropTable, side: Side | None, pair_rule: PairRule | None, enrollment_session: str | None = None
) -> EvaluationProtocol:
    table = table.take(table.is_labeled_crop).filter_by_side(side)
    if table.is_manifest:
        check_split_values(table)
    is_probe = table.is_in("split", TEST) if table.is_manifest else np.ones(len(table), bool)
    if not is_probe.any():
        raise InputError(f"{table.path} has no test crop with a subject. Run 'periprep inspect' for the cause.")
    is_closed_set = table.is_manifest and count_overlapping_subjects(table) > 0
    is_reference = ~is_probe & is_closed_set
    if enrollment_session is not None:
        is_enrolled = table.is_in("session", enrollment_session)
        is_reference, is_probe = is_enrolled & (is_reference if is_closed_set else is_probe), is_probe & ~is_enrolled
        if not (is_reference.any() and is_probe.any()):
            sessions = format_truncated_list(sorted(table.list_unique("session")), 10) or "unknown"
            raise InputError(
                f"--enrol-session {enrollment_session} leaves no references or no probes. The sessions are: {sessions}."
            )
    table = table.take(is_included := is_probe | is_reference)
    return EvaluationProtocol(table, is_probe[is_included], _resolve_pair_rule(table, pair_rule), enrollment_session)


def _resolve_pair_rule(table: CropTable, requested: PairRule | None) -> PairRule:
    has_session = table.is_valid("session")
    session_counts = count_unique_per_group(
        table.to_numpy("class_id")[has_session], table.factorize("session")[has_session]
    )
    is_multi_session = (session_counts > 1).any()
    if requested is PairRule.CROSS_SESSION and not is_multi_session:
        raise InputError(f"No subject in {table.path} has two sessions. Omit --pairs cross-session.")
    rule = requested or (PairRule.CROSS_SESSION if is_multi_session else PairRule.ALL)
    if rule is PairRule.CROSS_SESSION and not has_session.all():
        raise InputError(f"Some crops in {table.path} have no session. Label them, or use --pairs all.")
    return rule
