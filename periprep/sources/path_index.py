"""Matching of a label table's file names to the images of a directory."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from periprep.formats.frames import split_frame_source
from periprep.sources.labels import normalize_text

type PathParts = tuple[str, ...]


class PathSuffixIndex:
    """Looks up sources by a path that may differ in separators, case, extension and leading directories."""

    def __init__(self, directory: Path, sources: Sequence[str]) -> None:
        self._directory_names = {_split_path(path.name)[-1] for path in (directory.absolute(), directory.resolve())}
        self._by_path: dict[PathParts, list[str]] = defaultdict(list)
        self._by_suffix: dict[PathParts, list[str]] = defaultdict(list)
        for source in sources:
            *directories, name = _split_path(source)
            for parts in {(*directories, name), (*directories, name.rpartition(".")[0] or name)}:
                self._by_path[parts].append(source)
                for start in range(1, len(parts)):
                    self._by_suffix[parts[start:]].append(source)

    def contains_filename(self, path: str) -> bool:
        name = _split_path(path)[-1:]
        return name in self._by_path or name in self._by_suffix

    def find_roots(self, paths: Iterable[str]) -> set[PathParts]:
        """Return the directories that may stand for the input directory: those that contain every listed file."""
        directories: dict[bool, list[PathParts]] = defaultdict(list)
        for path in paths:
            if (parts := _split_path(path)[:-1]) or self.contains_filename(path):  # not a footer
                directories[bool(re.match(r"[\\/~]|\w+:", path))].append(parts)
        common_parts = [tuple(os.path.commonprefix(group)) for group in directories.values()]  # noqa: RUF071
        return {parts[:end] for parts in common_parts for end in range(1, len(parts) + 1)}

    def find_sources(self, path: str, roots: Collection[PathParts], subject: str) -> list[str]:
        """`bob/1.jpg` matches `1.jpg` only if `bob` is the input directory's name, or a root that is not `subject`."""
        parts = _split_path(path)
        matches = self._by_path.get(parts) or self._by_suffix.get(parts, [])
        for start in range(1, len(parts)):
            parent = parts[start - 1]
            if parent in self._directory_names or (parts[:start] in roots and parent != subject.casefold()):
                matches = matches or self._by_path.get(parts[start:], [])
        if not matches and (file_path := split_frame_source(path)[0]) != path:
            return self.find_sources(file_path, roots, subject)
        if len(matches) < 2:
            return matches
        return [source for source in matches if normalize_text(source) == path.replace("\\", "/")] or matches


def _split_path(path: str) -> PathParts:
    return tuple(part for part in re.split(r"[\\/]", normalize_text(path).casefold()) if part not in ("", ".")) or ("",)
