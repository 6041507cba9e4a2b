"""The names of a clip's frames. In a table, each frame is an image with a `source` and a `sha256` of its own."""

import hashlib
import re

from periprep.errors import InputError
from periprep.imaging.file_types import is_video

MAX_FRAME_COUNT = 100


def check_frame_count(frame_count: int, minimum: int) -> int:
    if not minimum <= frame_count <= MAX_FRAME_COUNT:
        raise InputError(f"--frames must be from {minimum} to {MAX_FRAME_COUNT}, got {frame_count}.")
    return frame_count


def get_frame_source(source: str, frame_index: int | None) -> str:
    return source if frame_index is None else f"{source}#{frame_index:06}"


def split_frame_source(source: str) -> tuple[str, int | None]:
    """Return the source of the file, and the frame's index if it is a frame."""
    match = "#" in source and re.fullmatch(r"(.+)#([0-9]{1,9})", source, re.DOTALL)
    return (match[1], int(match[2])) if match and is_video(match[1]) else (source, None)


def get_frame_sha256(file_sha256: str, frame_index: int | None) -> str:
    return hashlib.sha256(get_frame_source(file_sha256, frame_index).encode()).hexdigest()
