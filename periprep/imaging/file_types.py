"""Recognition of image and video files by extension and by signature."""

import re

SIGNATURE_BYTES = 64
IMAGE_EXTENSIONS = frozenset(
    [
        *("jpg", "jpeg", "jpe", "jfif", "png", "bmp", "tif", "tiff", "webp", "gif"),
        *("pgm", "ppm", "pbm", "pnm", "heic", "heif", "avif"),
    ]
)
VIDEO_EXTENSIONS = frozenset(
    ["mp4", "m4v", "mov", "3gp", "mkv", "webm", "avi", "mts", "m2ts", "mpg", "mpeg", "wmv", "flv", "ogv"]
)
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst")
# These have a TIFF signature, but only their embedded preview is decodable.
CAMERA_RAW_EXTENSIONS = frozenset(["dng", "cr2", "cr3", "nef", "nrw", "arw", "orf", "rw2", "pef", "raf", "srw"])

_SIGNATURES = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG)|(?P<TIFF>II[*+]\0|MM\0[*+])|(?P<WEBP>RIFF....WEBP)|(?P<GIF>GIF8[79]a)"
    rb"|(?P<BMP>BM....\0\0\0\0)|(?P<PPM>P[1-6]\s+[\d#])"
    rb"|(?P<AVIF>....ftyp(?:m[is]f1(?:....)+?)?avi[fs])"
    rb"|(?P<HEIF>....ftyp(?:hei[cxms]|hev[cx]|m[is]f1))",
    re.DOTALL,
)


def is_video(name: str) -> bool:
    return "." in name and name.rpartition(".")[2].lower() in VIDEO_EXTENSIONS


def is_archive(name: str) -> bool:
    return name.lower().endswith(_ARCHIVE_SUFFIXES)


def classify_filename(name: str) -> bool | None:
    """Whether the file is an image or a video. None if only its signature can tell."""
    extension = name.rpartition(".")[2].lower()
    if name.startswith(".") or extension in CAMERA_RAW_EXTENSIONS:
        return False
    return True if extension in IMAGE_EXTENSIONS or is_video(name) else None


def detect_format(content: bytes) -> str | None:
    """Return Pillow's name for the format of `content`."""
    match = _SIGNATURES.match(content[:SIGNATURE_BYTES])
    return match.lastgroup if match else None
