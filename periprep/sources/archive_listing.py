"""The images of a zip or tar archive, listed as those of the unpacked directory would be."""

import posixpath
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from periprep.acquisition import AcquisitionError
from periprep.errors import InputError
from periprep.formats.output_paths import OUTPUT_MARKER_FILENAME
from periprep.imaging.file_types import SIGNATURE_BYTES, classify_filename, detect_format
from periprep.sources.archive_reader import ARCHIVE_ERRORS, ArchiveMember, close_archive, get_archive
from periprep.sources.filesystem import DirectoryListing, is_skipped_directory
from periprep.sources.input_files import ImageFile, escape_filename

_MAX_NAME_BYTES = 2048
_UTF8_FLAG = 0x800


def scan_archive(path: Path) -> DirectoryListing:
    try:
        files, unsafe_names = _list_files(str(path.resolve()))
    except ARCHIVE_ERRORS as error:
        raise InputError(
            f"{path} is not a directory, or a complete zip or tar archive ({error}). Pass the images' directory."
        ) from None
    finally:
        close_archive()
    crop_prefixes = tuple(s.removesuffix(OUTPUT_MARKER_FILENAME) for s in files if s.endswith(OUTPUT_MARKER_FILENAME))
    files = {source: image for source, image in files.items() if not source.startswith(crop_prefixes)}
    prefix = _find_wrapper_prefix([source for source, image in files.items() if image])
    images = [image._replace(source=source.removeprefix(prefix)) for source, image in files.items() if image]
    others = [source.removeprefix(prefix) for source, image in files.items() if not image]
    return DirectoryListing(images, others, [], [], unsafe_names)


def _list_files(path: str) -> tuple[dict[str, ImageFile | None], list[str]]:
    """None is a file that is not an image. Of equal names the last one counts, as in unpacking."""
    files, members, links, unsafe_names = dict[str, ImageFile | None](), {}, {}, []
    for name, member in _iter_members(path):
        *directories, filename = parts = [part for part in name.split("/") if part not in ("", ".")] or [".."]
        if ".." in parts or "\0" in name or len(name.encode()) > _MAX_NAME_BYTES:
            unsafe_names.append(name[:100])
            continue
        members[source := "/".join(parts)] = member
        if any(map(is_skipped_directory, directories)):
            continue
        is_image = classify_filename(filename)
        is_image = _has_image_signature(path, member) if is_image is None else is_image
        files[source] = ImageFile(source, path, member) if is_image else None
        if is_image and isinstance(info := member.info, tarfile.TarInfo) and (info.islnk() or info.issym()):
            start = directories if info.issym() else []
            links[source] = posixpath.normpath(posixpath.join(*start, escape_filename(info.linkname)))
    files |= {source: ImageFile(source, path, members[target]) for source, target in links.items() if target in members}
    return files, unsafe_names


def _iter_members(path: str) -> Iterator[tuple[str, ArchiveMember]]:
    if isinstance(archive := get_archive(path), tarfile.TarFile):
        yield from ((escape_filename(info.name), ArchiveMember(info)) for info in archive if not info.isdir())
        return
    for info in archive.infolist():
        if not (name := _decode_zip_name(info).replace("\\", "/")).endswith("/"):
            yield name, ArchiveMember(info)


def _decode_zip_name(info: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without declaring it."""
    with suppress(UnicodeError):
        return info.filename if info.flag_bits & _UTF8_FLAG else info.filename.encode("cp437").decode()
    return info.filename


def _has_image_signature(path: str, member: ArchiveMember) -> bool:
    with suppress(AcquisitionError), member.open_stream(path) as stream:
        return detect_format(stream.read(SIGNATURE_BYTES)) is not None
    return False


def _find_wrapper_prefix(sources: list[str]) -> str:
    """A directory that holds all images, most of them in subdirectories, is the one that was archived."""
    prefix = ""
    while len({source.partition("/")[0] for source in sources}) == 1:
        if 2 * sum(source.count("/") > 1 for source in sources) <= len(sources):
            break
        prefix += sources[0].partition("/")[0] + "/"
        sources = [source.partition("/")[2] for source in sources]
    return prefix
