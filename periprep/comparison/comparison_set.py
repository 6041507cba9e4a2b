"""The same-side, cross-side and two-eye pairs of a set of eyes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from periprep.codes import combine_codes
from periprep.comparison.fusion import MISSING_EYE, EyeEmbeddings, group_eyes
from periprep.comparison.pairs import PairLabels, PairSet, TemplateSet
from periprep.comparison.similarity import Templates
from periprep.enums import PairRule
from periprep.formats.crop_table import CropTable
from periprep.formats.schema import get_identities
from periprep.leakage.grouping import group_by_capture
from periprep.types import Codes, Indices, Mask


@dataclass(frozen=True)
class ComparisonSet:
    """Arrays have one element per eye. Non-probes are references; without any, probes are compared with each other."""

    eyes: EyeEmbeddings
    labels: PairLabels
    is_right: Mask
    is_probe: Mask
    image: Codes
    capture: Codes
    is_whole_image: bool = False  # each image has one embedding, stored as its L eye

    @classmethod
    def from_table(
        cls, table: CropTable, eyes: EyeEmbeddings, is_probe: Mask, rule: PairRule, is_whole_image: bool = False
    ) -> ComparisonSet:
        sessions = [table.factorize("session")] if rule is PairRule.CROSS_SESSION else []
        labels = PairLabels(
            table.factorize("user_id"), table.to_numpy("class_id"), (group_by_capture(table), *sessions)
        )
        images, captures = table.factorize("source"), table.factorize("capture_id")
        return cls(eyes, labels, table.is_right, is_probe, images, captures, is_whole_image)

    @property
    def has_references(self) -> bool:
        return not self.is_probe.all()

    def build_same_side_pairs(self) -> list[PairSet]:
        references = self._references if self.has_references else [None, None]
        return [PairSet(self.labels, *sets) for sets in zip(self._probes, references, strict=True)]

    def build_cross_side_pairs(self) -> list[PairSet]:
        if not self.has_references:
            return [PairSet(self.labels, *self._probes)]
        return [PairSet(self.labels, *sets) for sets in zip(self._probes, self._references[::-1], strict=True)]

    def build_fused_pairs(self) -> list[PairSet]:
        """Only captures with both eyes."""
        if self.is_whole_image:
            return self.build_same_side_pairs()
        return self.build_capture_pairs(*[self._group_complete_captures()] * 2)

    def get_template_rows(self) -> dict[str, Indices]:
        """For the key of each EER, the rows that identify its templates."""
        rows = np.arange(len(self.image))
        if self.is_whole_image:
            return {"eer_fused": rows}
        return {"eer_same_side": rows, "eer_fused": np.sort(self._group_complete_captures().max(axis=1))}

    def _group_complete_captures(self) -> Indices:
        indices = self.group_captures()
        return np.asarray(indices[(indices != MISSING_EYE).all(axis=1)])

    def group_captures(self) -> Indices:
        captures = combine_codes(
            combine_codes(self.capture, get_identities(self.labels.class_id)), self.is_probe.astype(np.int64)
        )
        return group_eyes(self.image, captures, self.is_right)

    def build_capture_pairs(self, indices: Indices, compared_indices: Indices) -> list[PairSet]:
        """Each capture is identified by its highest row in `indices`, and scored on the eyes in `compared_indices`."""
        labels = PairLabels(self.labels.subject, get_identities(self.labels.class_id), self.labels.exclusion_groups)
        rows = indices.max(axis=1)

        def build_templates(mask: Mask) -> TemplateSet:
            return TemplateSet.sort_by_subject(rows[mask], self.eyes.fuse_eyes(compared_indices[mask]), labels)

        references = build_templates(~self.is_probe[rows]) if self.has_references else None
        return [PairSet(labels, build_templates(self.is_probe[rows]), references)]

    @cached_property
    def _probes(self) -> list[TemplateSet]:
        return self._split_by_side(self.is_probe)

    @cached_property
    def _references(self) -> list[TemplateSet]:
        return self._split_by_side(~self.is_probe)

    def _split_by_side(self, mask: Mask) -> list[TemplateSet]:
        sides = map(np.flatnonzero, (mask & ~self.is_right, mask & self.is_right))
        return [TemplateSet.sort_by_subject(rows, Templates(self.eyes.embeddings[rows]), self.labels) for rows in sides]
