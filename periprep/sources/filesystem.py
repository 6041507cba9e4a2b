"""Recursive listing of image files."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from periprep.errors import InputError
from periprep.formats.output_paths import OUTPUT_MARKER_FILENAME
from periprep.formatting import format_count, format_truncated_list
from periprep.imaging.file_types import SIGNATURE_BYTES, classify_filename, detect_format
from periprep.sources.input_files import ImageFile, escape_filename

_SYSTEM_DIRECTORIES = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found", "System Volume Information")


class DirectoryListing(NamedTuple):
    images: list[ImageFile]
    other_files: list[str]
    inaccessible_paths: list[str]
    parent_links: list[str]
    unsafe_names: list[str]

    def describe_skipped_paths(self) -> list[str]:
        groups = {
            ("Ignored {}", "non-image file"): self.other_files,
            ("Skipped {}", "unreadable path"): self.inaccessible_paths,
            ("Skipped {} to a parent directory", "link"): self.parent_links,
            ("Skipped {} with an invalid or outside path", "archive member"): self.unsafe_names,
        }
        return [
            f"{text.format(format_count(len(paths), noun))}: {format_truncated_list(sorted(paths))}."
            for (text, noun), paths in groups.items()
            if paths
        ]


def scan_directory(directory: Path, known_sources: Iterable[str] = ()) -> DirectoryListing:
    """One of `known_sources` is listed unless the scan shows that it no longer exists."""
    if (directory / OUTPUT_MARKER_FILENAME).exists():
        raise InputError(f"{directory} contains periprep's crops. Pass the directory of the original images.")
    listing, root = DirectoryListing([], [], [], [], []), directory.resolve()
    _walk_directory(root, "", (), listing)
    if listing.images and (listing.inaccessible_paths or listing.other_files):
        unrecognized = {*listing.inaccessible_paths, *listing.other_files}
        for source in set(known_sources).difference(image.source for image in listing.images):
            if not unrecognized.isdisjoint([source, *map(str, PurePosixPath(source).parents)]):
                listing.images.append(ImageFile(source, str(root / source)))
    return listing


def is_skipped_directory(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_DIRECTORIES


def _walk_directory(directory: Path, prefix: str, ancestors: tuple[Path, ...], listing: DirectoryListing) -> None:
    with os.scandir(directory) as iterator:
        entries = list(iterator)
    if any(entry.name == OUTPUT_MARKER_FILENAME for entry in entries):
        return
    ancestors = (*ancestors, directory)
    for entry in entries:
        source = prefix + escape_filename(entry.name)
        try:
            if not (Path(entry.path).is_dir() if entry.is_symlink() else entry.is_dir()):
                if _is_image_file(entry):
                    listing.images.append(ImageFile(source, entry.path))
                else:
                    listing.other_files.append(source)
            elif not is_skipped_directory(entry.name):
                subdirectory = Path(os.path.realpath(entry.path))
                if entry.is_symlink() and any(ancestor.is_relative_to(subdirectory) for ancestor in ancestors):
                    listing.parent_links.append(source)
                else:
                    _walk_directory(subdirectory, f"{source}/", ancestors, listing)
        except OSError:
            listing.inaccessible_paths.append(source)


def _is_image_file(entry: os.DirEntry[str]) -> bool:
    if (is_image := classify_filename(entry.name)) is not None:
        return is_image
    if not stat.S_ISREG(entry.stat().st_mode):
        return False
    with Path(entry.path).open("rb") as file:
        return detect_format(file.read(SIGNATURE_BYTES)) is not None
