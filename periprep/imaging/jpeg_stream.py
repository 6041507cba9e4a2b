"""A JPEG's segments: its metadata, and the repair of deviations that leave the pixels intact."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_START_OF_SCAN, _EXIF_MARKER, _ICC_MARKER, _ADOBE_MARKER = 0xDA, 0xE1, 0xE2, 0xEE
_SEQUENTIAL_MARKERS = {0xC0, 0xC1, 0xC9}
_FIRST_ARITHMETIC_MARKER = 0xC9
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")


class JpegHeader(NamedTuple):
    width: int
    height: int
    bit_depth: int
    channel_count: int
    exif: bytes
    icc_profile: bytes


def read_header(content: bytes) -> JpegHeader:
    frame, exif, icc_chunks = b"", b"", []
    for marker, start, end in _iter_segments(content):
        if marker in _FRAME_MARKERS:
            frame = content[start + 4 : end]
        elif marker == _EXIF_MARKER and content.startswith(b"Exif\0\0", start + 4):
            exif = exif or content[start + 4 : end]
        elif marker == _ICC_MARKER and content.startswith(b"ICC_PROFILE\0", start + 4):
            icc_chunks.append(content[start + 16 : end])  # the chunk's number, the chunk count, and the data
    if len(frame) < 6:
        raise ValueError("no frame header")
    profile = b"".join(chunk[2:] for chunk in sorted(icc_chunks))
    return JpegHeader(int.from_bytes(frame[3:5]), int.from_bytes(frame[1:3]), frame[0], frame[5], exif, profile)


def repair_stream(content: bytes) -> bytes:
    """libjpeg reports only its first warning, so a harmless one must not hide one about the compressed pixels."""
    segments, frame, end = [b"\xff\xd8"], bytes(10), 2
    for marker, start, end in _iter_segments(content):
        segment = content[start:end]
        frame = segment if marker in _FRAME_MARKERS else frame
        if marker == _START_OF_SCAN and frame[1] in _SEQUENTIAL_MARKERS:  # some cameras write a spectral range of 0
            segments.append(segment[:-3] + b"\0\x3f\0")
        elif segment.startswith(b"JFIF\0", 4):  # it determines the color space, whatever its version
            segments.append(segment[:9] + b"\1" + segment[10:])
        elif marker < 0xE0 or marker == _ADOBE_MARKER:
            segments.append(segment)
    scans = segments.pop() + content[end:]
    return b"".join([*segments, scans, b"\xff\xd9" if _has_all_scans(scans, frame) else b""])


def _has_all_scans(scans: bytes, frame: bytes) -> bool:
    """Before an end marker, libjpeg detects a truncated Huffman-coded scan, but not a missing scan."""
    coefficient_count = 0
    for scan in scans.split(b"\xff\xda")[1:]:
        first, last, approximation = scan[: int.from_bytes(scan[:2])][-3:]
        if not approximation & 0x0F:  # the scan holds the lowest bit
            coefficient_count += scan[2] * (last - first + 1)
    return frame[1] < _FIRST_ARITHMETIC_MARKER and coefficient_count >= 64 * frame[9]


def is_padding_warning(message: str, content: bytes) -> bool:
    """Damaged data can also end early and leave extraneous bytes, but those are not one repeated value."""
    if not (warning := re.search(r"(\d+) extraneous bytes before marker 0x(\w\w)", message)):
        return False
    count, marker = int(warning[1]), bytes([0xFF, int(warning[2], 16)])
    *_, (_, _, scan_start) = _iter_segments(content)
    scan = b"".join(content[scan_start:].partition(b"\xff\xd9")[:2])
    return any(len(set(part[-count:])) == 1 for part in scan.split(marker)[:-1])


def _iter_segments(content: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the marker, start and end of each segment up to the first scan header, and skip bytes between them."""
    marker, end = 0, 2
    while marker != _START_OF_SCAN and (match := _MARKER.search(content, end)):
        marker, start = match[0][1], match.start()
        end = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        yield marker, start, end
