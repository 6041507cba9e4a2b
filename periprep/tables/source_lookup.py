"""Matching of file names from another program to a table's sources."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from periprep.errors import InputError
from periprep.formatting import format_truncated_list
from periprep.sources.path_index import PathSuffixIndex
from periprep.types import Indices


class SourceLookup:
    def __init__(self, sources: Sequence[str]) -> None:
        self._sources, self._indices = sources, {source: index for index, source in enumerate(sources)}

    def contains_filename(self, path: str) -> bool:
        return path in self._indices or self._suffixes.contains_filename(path)

    def find_all_indices(self, paths: Sequence[str]) -> list[list[int]]:
        """Return the indices of the sources that each path may denote."""
        roots = set() if all(path in self._indices for path in paths) else self._suffixes.find_roots(paths)
        matches = ([path] if path in self._indices else self._suffixes.find_sources(path, roots, "") for path in paths)
        return [[self._indices[source] for source in sources] for sources in matches]

    def find_indices(self, paths: Sequence[str], origin: Path) -> Indices:
        """Return the index of each path's source, or -1. `origin` is the file that lists `paths`."""
        matches = self.find_all_indices(paths)
        for path, indices in zip(paths, matches, strict=True):
            if len(indices) > 1:
                sources = format_truncated_list([self._sources[index] for index in indices])
                raise InputError(f"{origin}: {path} matches {sources}. Give its full path.")
        return np.array([indices[0] if indices else -1 for indices in matches], np.int64)

    @cached_property
    def _suffixes(self) -> PathSuffixIndex:
        return PathSuffixIndex(Path("/"), self._sources)
