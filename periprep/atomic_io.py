"""Atomic writes and file locks: a kill or a full disk never leaves a partial file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from periprep.errors import InputError, attach_path_to_os_errors

TEMPORARY_SUFFIX = ".partial"


@contextmanager
def replace_atomically(path: Path, temporary_path: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path whose file replaces `path` if the block succeeds. By default, its name is unique."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = temporary_path or path.with_name(f".{os.urandom(8).hex()}{TEMPORARY_SUFFIX}")
    try:
        with attach_path_to_os_errors(path, temporary_path):
            yield temporary_path
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    with replace_atomically(path) as temporary_path, temporary_path.open("xb") as file:
        yield file


def remove_temporary_files(directory: Path) -> None:
    """Remove what killed writers left. The caller must hold the directory's lock."""
    for path in directory.glob(f".*{TEMPORARY_SUFFIX}"):
        path.unlink()


def write_atomically(path: Path, content: bytes | str) -> None:
    with open_atomically(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def acquire_lock(lock_path: Path, busy_message: str | None = None) -> Iterator[None]:
    """If another process holds the lock, raise with `busy_message`, or wait if there is none.

    The operating system releases the lock if the process dies.
    """
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(lock_path).acquire(blocking=busy_message is None)
    except Timeout:
        raise InputError(busy_message, "locked") from None
    with lock:
        yield
