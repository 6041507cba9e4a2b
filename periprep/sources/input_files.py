"""An input file, on disk or in an archive, and access to its content."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from periprep.acquisition import AcquisitionError, Status
from periprep.formats.crop_directory import FileSignature, read_file_signature
from periprep.imaging.file_types import is_video

if TYPE_CHECKING:
    from periprep.sources.archive_reader import ArchiveMember

MAX_FILE_BYTES, MAX_VIDEO_BYTES = 512 * 2**20, 8 * 2**30
_MAX_SPOOLED_BYTES = 32 * 2**20


class ImageFile(NamedTuple):
    """An image or a video."""

    source: str  # the path relative to the input directory, as stored in tables
    path: str  # of the file, or of its archive
    member: ArchiveMember | None = None

    @classmethod
    def from_path(cls, path: Path) -> ImageFile:
        return cls(escape_filename(path.name), str(path))

    @property
    def storage_offset(self) -> int:
        """A compressed tar archive is fast to read only in this order."""
        return self.member.offset if self.member else 0

    def read_signature(self) -> FileSignature | None:
        signature = read_file_signature(self.path)
        return (self.member.size, *signature[1:]) if self.member and signature else signature

    def read_content(self) -> bytes:
        with self._open_stream() as (stream, size):
            return stream.read(size if self.member else -1)  # a member may unpack to more than it declares

    def compute_sha256(self) -> str:
        with self._open_stream() as (stream, _):
            return compute_stream_sha256(stream)

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """A member is buffered, because each backward seek in a compressed one would unpack it again."""
        from tempfile import SpooledTemporaryFile

        with SpooledTemporaryFile(_MAX_SPOOLED_BYTES) as buffer:
            with self._open_stream() as (stream, _):
                if not self.member:
                    yield stream
                    return
                shutil.copyfileobj(stream, buffer)
            buffer.seek(0)
            yield buffer

    @contextmanager
    def _open_stream(self) -> Iterator[tuple[IO[bytes], int]]:
        """Raises AcquisitionError for every failure to read."""
        path = Path(self.path)
        try:
            if not stat.S_ISREG((file_stat := path.stat()).st_mode):
                raise AcquisitionError(Status.UNREADABLE, "not a regular file")
            size = self.member.size if self.member else file_stat.st_size
            if size > (limit := MAX_VIDEO_BYTES if is_video(self.source) else MAX_FILE_BYTES):
                raise AcquisitionError(Status.TOO_LARGE, f"{size / 2**20:,.0f} MiB; the limit is {limit // 2**20} MiB")
            with self.member.open_stream(self.path) if self.member else path.open("rb") as stream:
                yield stream, size
        except OSError as error:
            cause = "a dangling symbolic link" if path.is_symlink() and not path.exists() else error.strerror
            raise AcquisitionError(Status.UNREADABLE, cause or "read error") from None


def compute_stream_sha256(stream: Any) -> str:
    return hashlib.file_digest(stream, "sha256").hexdigest()


def escape_filename(name: str) -> str:
    """Replace bytes that are not valid UTF-8 with backslash escapes."""
    return os.fsencode(name).decode(errors="backslashreplace")
