"""The images and videos of RAW, which is a directory or an archive."""

from collections.abc import Iterable
from pathlib import Path

from periprep.errors import InputError
from periprep.imaging.file_types import is_video
from periprep.sources.filesystem import DirectoryListing, scan_directory


def list_inputs(path: Path, known_sources: Iterable[str] = (), *, include_videos: bool = True) -> DirectoryListing:
    """The images are sorted by source."""
    if path.is_file():
        from periprep.sources.archive_listing import scan_archive

        listing = scan_archive(path)
    elif path.is_dir():
        listing = scan_directory(path, known_sources)
    else:
        raise InputError(f"{path} is not a directory. Pass the directory or the archive that contains the images.")
    if not include_videos:
        listing.other_files.extend(image.source for image in listing.images if is_video(image.source))
        listing = listing._replace(images=[image for image in listing.images if not is_video(image.source)])
    if not listing.images:
        problem = f"{path} contains no images. Pass a directory tree with JPEG, PNG or other image files."
        raise InputError(" ".join([problem, *listing.describe_skipped_paths()]))
    listing.images.sort(key=lambda image: image.source)
    return listing
