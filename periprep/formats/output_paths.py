"""The rule for output paths: a command writes only where nothing exists, or over its own compatible output."""

import os
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from periprep.errors import InputError

OUTPUT_MARKER_FILENAME = ".made-by-periprep"
# Parquet strings are UTF-8, so a path's undecodable bytes (lone surrogates) are stored as private-use characters.
_ESCAPES = {0xDC00 + byte: 0x10FE00 + byte for byte in range(128, 256)}
_UNESCAPES = {escape: surrogate for surrogate, escape in _ESCAPES.items()}


def check_output_paths(paths: Iterable[Path], expected: str, *, replaceable: bool, option: str = "--output") -> None:
    """Raise if any of `paths` exists, unless the caller has identified them as `replaceable`."""
    if not replaceable and (path := next(filter(os.path.lexists, paths), None)):
        raise InputError(f"{path} exists and is not {expected}. Choose another {option}.")


def check_output_directory(directory: Path, expected: str, *, replaceable: bool) -> None:
    """For commands that own the whole directory. An empty one counts as absent."""
    is_empty = directory.is_dir() and not any(directory.iterdir())
    check_output_paths([directory], f"empty or {expected}", replaceable=replaceable or is_empty)


def iter_numbered_paths(path: Path) -> Iterator[Path]:
    """Yield `path`, `path`-2, `path`-3, and so on."""
    yield path
    yield from (path.with_name(f"{path.name}-{number}") for number in count(2))


def write_output_marker(directory: Path) -> None:
    """Exclude a directory of crops from later scans for input images."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / OUTPUT_MARKER_FILENAME).touch()


def get_relative_path(path: Path, start: Path) -> str:
    """Return an absolute path if `path` and `start` are on different Windows drives."""
    try:
        return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()
    except ValueError:
        return path.resolve().as_posix()


def escape_path(path: str) -> str:
    return path.translate(_ESCAPES)


def resolve_stored_path(stored_path: str, directory: Path) -> Path:
    return directory / (stored_path if stored_path.isascii() else stored_path.translate(_UNESCAPES))
