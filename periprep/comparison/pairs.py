"""Enumeration of genuine and impostor pairs, scored in blocks of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController

from periprep.comparison.similarity import EXCLUDED_BIN, ScoreBins, Templates, quantize_scores
from periprep.types import Codes, Indices, Mask

_BLOCK_SIZE = 512  # a block then fits the cache, which halves the time of everything but the matrix product
_MIN_BLOCKS_FOR_THREADS, _MAX_THREADS = 8, 6  # the single consumer is the bottleneck beyond 6 threads


@dataclass(frozen=True)
class PairLabels:
    """One code per table row."""

    subject: Codes
    class_id: Codes  # for two-eye templates, the identity
    exclusion_groups: tuple[Codes, ...]  # rows that share a non-null code in any of these are not a genuine pair


@dataclass(frozen=True)
class TemplateSet:
    indices: Indices
    templates: Templates

    @classmethod
    def sort_by_subject(cls, indices: Indices, templates: Templates, labels: PairLabels) -> TemplateSet:
        """After sorting, most blocks contain only impostor pairs."""
        order = np.lexsort((labels.class_id[indices], labels.subject[indices]))
        return cls(indices[order], templates[order])

    def take(self, mask: Mask) -> TemplateSet:
        return TemplateSet(self.indices[mask], self.templates[np.flatnonzero(mask)])


@dataclass(frozen=True)
class ScoredPairs:
    probe_indices: Indices
    reference_indices: Indices
    bins: ScoreBins

    def __getitem__(self, selection: Indices | Mask) -> ScoredPairs:
        return ScoredPairs(self.probe_indices[selection], self.reference_indices[selection], self.bins[selection])

    def __add__(self, other: ScoredPairs) -> ScoredPairs:
        return ScoredPairs(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


NO_PAIRS = ScoredPairs(*np.zeros((3, 0), np.int64))


@dataclass(frozen=True)
class ScoreBlock:
    probe_indices: Indices
    reference_indices: Indices
    impostor: ScoreBins  # probes × references; EXCLUDED_BIN where the pair is not an impostor pair
    genuine: ScoredPairs
    same_subject_impostor: ScoreBins
    has_mated_pairs: bool = True  # otherwise every pair is an impostor pair

    def select_impostors(self, mask: Mask) -> ScoredPairs:
        flat_indices = np.flatnonzero(mask)
        rows, columns = np.divmod(flat_indices, len(self.reference_indices))
        bins = self.impostor.ravel()[flat_indices]
        return ScoredPairs(self.probe_indices[rows], self.reference_indices[columns], bins)


@dataclass(frozen=True)
class PairSet:
    """All probe-reference pairs or, without references, all unordered pairs of probes."""

    labels: PairLabels
    probes: TemplateSet
    references: TemplateSet | None = None

    @property
    def pair_count(self) -> int:
        count = len(self.probes.indices)
        return count * len(self.references.indices) if self.references else count * (count - 1) // 2

    def sample_templates(self, fraction: float) -> PairSet:
        rng = np.random.default_rng(0)

        def sample_set(templates: TemplateSet) -> TemplateSet:
            return templates.take(rng.random(len(templates.indices)) < fraction)

        return PairSet(self.labels, sample_set(self.probes), self.references and sample_set(self.references))

    def select_between(self, is_first: Mask, is_second: Mask) -> list[PairSet]:
        """Return the pairs with one table row in each mask. `is_second` must include `is_first`, or be disjoint."""
        probes, references = self.probes, self.references or self.probes
        is_both, is_other = is_first & is_second, is_second & ~is_first
        masks = [(is_both, is_both), (is_first, is_other), *([(is_other, is_first)] if self.references else [])]
        pair_sets = [
            PairSet(self.labels, probes.take(rows[probes.indices]), references.take(columns[references.indices]))
            for rows, columns in masks
        ]
        return pair_sets if self.references else [PairSet(self.labels, pair_sets[0].probes), *pair_sets[1:]]

    def iter_blocks(self, mated_only: bool = False) -> Iterator[ScoreBlock]:
        """`mated_only` skips the blocks in which no subject is both a probe and a reference."""
        references = self.references or self.probes

        def score_block(offsets: tuple[int, int]) -> ScoreBlock:
            rows, columns = (slice(offset, offset + _BLOCK_SIZE) for offset in offsets)
            bins = quantize_scores(self.probes.templates[rows].compute_scores(references.templates[columns]))
            if self.references is None and rows == columns:
                bins[np.tri(len(bins), dtype=bool)] = EXCLUDED_BIN
            return self._partition_pairs(self.probes.indices[rows], references.indices[columns], bins)

        block_offsets = [
            (row, column)
            for row in range(0, len(self.probes.indices), _BLOCK_SIZE)
            for column in range(0 if self.references else row, len(references.indices), _BLOCK_SIZE)
            if not mated_only
            or self._share_subjects(self.probes.indices[row:][:_BLOCK_SIZE], references.indices[column:][:_BLOCK_SIZE])
        ]
        return _map_with_prefetch(score_block, block_offsets)

    def _share_subjects(self, probes: Indices, references: Indices) -> bool:
        """Both are sorted by subject."""
        subject = self.labels.subject
        return bool(subject[references[0]] <= subject[probes[-1]] and subject[probes[0]] <= subject[references[-1]])

    def _partition_pairs(self, probes: Indices, references: Indices, bins: ScoreBins) -> ScoreBlock:
        subject, class_id = self.labels.subject, self.labels.class_id
        if not self._share_subjects(probes, references):
            return ScoreBlock(probes, references, bins, NO_PAIRS, NO_PAIRS.bins, has_mated_pairs=False)
        rows, columns = np.nonzero((subject[probes, None] == subject[references]) & (bins != EXCLUDED_BIN))
        mated = ScoredPairs(probes[rows], references[columns], bins[rows, columns])
        is_same_class = class_id[mated.probe_indices] == class_id[mated.reference_indices]
        bins[rows[is_same_class], columns[is_same_class]] = EXCLUDED_BIN
        is_genuine = is_same_class.copy()
        for groups in self.labels.exclusion_groups:
            probe_groups = groups[mated.probe_indices]
            is_genuine &= (probe_groups != groups[mated.reference_indices]) | (probe_groups < 0)
        return ScoreBlock(probes, references, bins, mated[is_genuine], mated.bins[~is_same_class])


def _map_with_prefetch[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """The pool replaces BLAS's threads, which would spin while the consumer runs."""
    if len(items) < _MIN_BLOCKS_FOR_THREADS:
        yield from map(function, items)
        return
    blas = ThreadpoolController().select(user_api="blas")
    thread_count = min(max((library["num_threads"] for library in blas.info()), default=1), _MAX_THREADS)
    with blas.limit(limits=1), ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(function, items, buffersize=thread_count + 1)
