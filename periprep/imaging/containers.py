"""The parts of TIFF and WebP containers that Pillow does not expose before it decodes."""

import io
import struct
from typing import Any

from PIL import ExifTags
from PIL.TiffImagePlugin import ImageFileDirectory_v2

Tag = ExifTags.Base
type TiffTags = dict[int, Any]

_MAX_PAGES = 16
_LAYOUT_TAGS = (
    *(Tag.NewSubfileType, Tag.ImageWidth, Tag.ImageLength, Tag.BitsPerSample, Tag.PhotometricInterpretation),
    *(Tag.Orientation, Tag.PlanarConfiguration, Tag.SubIFDs, Tag.SampleFormat, Tag.InterColorProfile),
)


def select_tiff_page(content: bytes) -> tuple[bytes, TiffTags]:
    """Return the file with its main image as the first page, and that page's tags."""
    byte_order, is_big_tiff = "<" if content.startswith(b"II") else ">", b"+" in content[2:4]
    pointer = struct.Struct(byte_order + ("Q" if is_big_tiff else "I"))
    header, file = content[: 2 * pointer.size], io.BytesIO(content)
    offsets = [first_offset := pointer.unpack_from(header, pointer.size)[0]]
    pages: dict[int, TiffTags] = {}
    while offsets and len(pages) < _MAX_PAGES:
        if 0 < (offset := offsets.pop(0)) < len(content) and offset not in pages:
            file.seek(offset)
            (directory := ImageFileDirectory_v2(header)).load(file)
            pages[offset] = {tag: directory[tag] for tag in _LAYOUT_TAGS if tag in directory}
            children = pages[offset].get(Tag.SubIFDs, ())
            offsets += [directory.next, *(children if isinstance(children, tuple) else [children])]
    if first_offset not in pages:
        raise ValueError("no image directory")
    widths = {offset: tags.get(Tag.ImageWidth, 0) for offset, tags in pages.items()}
    largest = max(widths, key=widths.__getitem__)
    is_thumbnail = pages[first_offset].get(Tag.NewSubfileType, 0) & 1 or 2 * widths[first_offset] <= widths[largest]
    if not is_thumbnail or largest == first_offset:
        return content, pages[first_offset]
    return content[: pointer.size] + pointer.pack(largest) + content[len(header) :], pages[largest]


def read_webp_chunks(content: bytes) -> dict[bytes, memoryview]:
    chunks, offset = {}, 12
    while offset + 8 <= len(content):
        name, size = struct.unpack_from("<4sI", content, offset)
        chunks[name] = memoryview(content)[offset + 8 : offset + 8 + size]
        offset += 8 + size + size % 2
    return chunks


def read_webp_size(chunks: dict[bytes, memoryview]) -> tuple[int, int]:
    if header := chunks.get(b"VP8X"):
        return int.from_bytes(header[4:7], "little") + 1, int.from_bytes(header[7:10], "little") + 1
    if header := chunks.get(b"VP8L"):
        bits = int.from_bytes(header[1:5], "little")
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", chunks[b"VP8 "], 6)
    return width & 0x3FFF, height & 0x3FFF
