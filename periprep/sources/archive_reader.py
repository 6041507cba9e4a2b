"""Reading of the members of zip and tar archives, in place."""

import lzma
import os
import tarfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from periprep.acquisition import AcquisitionError, Status
from periprep.formats.crop_directory import read_file_signature

type Archive = zipfile.ZipFile | tarfile.TarFile
# zipfile raises RuntimeError for a password or an unknown compression method, and bz2 raises OSError.
ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)
_thread_state = threading.local()


class ArchiveMember(NamedTuple):
    info: zipfile.ZipInfo | tarfile.TarInfo

    @property
    def size(self) -> int:
        return self.info.size if isinstance(self.info, tarfile.TarInfo) else self.info.file_size

    @property
    def offset(self) -> int:
        return self.info.offset_data if isinstance(self.info, tarfile.TarInfo) else self.info.header_offset

    @contextmanager
    def open_stream(self, path: str) -> Iterator[IO[bytes]]:
        if isinstance(self.info, tarfile.TarInfo) and not self.info.isfile():
            raise AcquisitionError(Status.UNREADABLE, "not a regular file, or a link that leaves the archive")
        if isinstance(self.info, zipfile.ZipInfo) and self.info.flag_bits & 1:
            raise AcquisitionError(Status.UNREADABLE, "encrypted; unpack the archive with its password")
        try:
            archive = get_archive(path)
            open_member = archive.open if isinstance(archive, zipfile.ZipFile) else archive.extractfile
            with open_member(self.info) as stream:  # type: ignore[arg-type,union-attr]
                yield stream
        except ARCHIVE_ERRORS as error:
            raise AcquisitionError(Status.UNREADABLE, f"corrupt or unsupported archive member: {error}") from None


class _OpenArchive:
    def __init__(self, path: str, key: object) -> None:
        self.key, self.archive = key, _open_archive(path)
        weakref.finalize(self, self.archive.close)


def get_archive(path: str) -> Archive:
    """Each thread keeps its last archive open, so that a compressed stream is unpacked only once."""
    key = path, read_file_signature(path), os.getpid()  # a forked process must not share the file position
    if (current := getattr(_thread_state, "current", None)) is None or current.key != key:
        current = _thread_state.current = _OpenArchive(path, key)
    return current.archive


def close_archive() -> None:
    _thread_state.current = None


def _open_archive(path: str) -> Archive:
    """Tar comes first: a tar archive whose last member is a zip file also passes as a zip archive."""
    with suppress(tarfile.ReadError):
        return tarfile.open(path)
    return zipfile.ZipFile(path)
