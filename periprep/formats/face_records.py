"""What the networks found in each image. It is independent of the region and size, so `--landmarks` can reuse it."""

import hashlib
from contextlib import suppress
from pathlib import Path

import msgspec

from periprep.acquisition import Status
from periprep.enums import FaceSelection
from periprep.formats.documents import Record

FACES_PATH = ".periprep/faces"


class FaceHint(Record, frozen=True):
    """A user's position of a face: two eye centers, or the corners of a box, in pixels of the upright file."""

    points_xy: tuple[tuple[float, float], tuple[float, float]]
    is_box: bool


class FaceRecord(Record, frozen=True):
    status: Status
    detail: str | None = None
    selection: FaceSelection | None = None  # None if every selection gives this result
    hint: FaceHint | None = None
    landmarks: bytes = b""  # 468 × 3 little-endian float32 values, after undoing any mirroring
    occlusions: tuple[str | None, ...] = ()  # for each eye, the reason why it is hidden
    qualities: tuple[float, ...] = ()


class StoredFace(Record, frozen=True):
    algorithm_version: int
    mirrored: bool
    sha256: str
    perceptual_hash: str
    face: FaceRecord


_DECODER = msgspec.msgpack.Decoder(StoredFace)


def get_face_path(directory: Path, source: str) -> Path:
    """One file for each image, so that workers read and write it, and the client's memory does not grow with it."""
    digest = hashlib.sha256(source.encode()).hexdigest()
    return Path(f"{directory}/{FACES_PATH}/{digest[0]}/{digest[1:32]}")


def encode_face(stored: StoredFace) -> bytes:
    return msgspec.msgpack.encode(stored)


def read_face(directory: Path, source: str) -> StoredFace | None:
    """A missing or truncated file only means that the networks must run."""
    with suppress(OSError, msgspec.DecodeError):
        return _DECODER.decode(get_face_path(directory, source).read_bytes())
    return None
