"""A crop directory's file names, and the state and journal that make `crop` resumable."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from periprep import defaults
from periprep.acquisition import Status
from periprep.atomic_io import open_atomically
from periprep.enums import FaceSelection, Flip, Side
from periprep.errors import attach_path_to_os_errors
from periprep.formats.crop_config import CropConfig
from periprep.formats.documents import Record, read_json, write_json
from periprep.formats.face_records import FaceHint
from periprep.formats.frames import get_frame_sha256, get_frame_source, split_frame_source
from periprep.formats.migrations import CROP_DIRECTORY

if TYPE_CHECKING:  # crop workers do not need pyarrow
    from periprep.formats.crop_table import CropTable

CROPS_SUBDIRECTORY = "crops"
STATE_PATH, JOURNAL_PATH = ".periprep/state.json", ".periprep/journal.jsonl"
LOCK_PATH, TOKEN_PATH = ".periprep/lock", ".periprep/token"
_MAX_FILENAME_BYTES, _MAX_DIRECTORY_NAME_BYTES = 200, 255

type FileSignature = tuple[int, int, int]  # size, mtime_ns, ctime_ns


class CropState(Record, frozen=True):
    config: CropConfig = msgspec.field(name="settings")
    input_directory: str = msgspec.field(name="raw")  # relative to the crop directory
    managed_sources: list[str] = msgspec.field(name="claimed")  # only their crops are ever replaced or deleted
    frame_count: int = defaults.FRAME_COUNT
    exclusions: dict[str, str] = msgspec.field(default_factory=dict)  # the excluded sides of each image


class EyeRecord(msgspec.Struct, omit_defaults=True):
    """The per-eye columns of the crop table. Field names are stored keys."""

    side: Side | None
    status: Status
    detail: str | None = None
    center_x: float | None = None
    center_y: float | None = None
    landmarks: list[float] | None = None
    transform: list[float] | None = None
    eye_distance: float | None = None
    yaw: float | None = None
    roll: float | None = None
    openness: float | None = None
    in_frame: float | None = None
    sharpness: float | None = None
    brightness: float | None = None
    quality: float | None = None
    flip: Flip | None = None
    crop: str | None = None
    crop_sha256: str | None = None
    frame_index: int | None = None


class JournalEntry(Record, frozen=True):
    """One file's result. Labels are excluded, because they can change without recropping."""

    source: str
    signature: FileSignature | None = msgspec.field(name="stamp")
    sha256: str | None
    perceptual_hash: str | None = msgspec.field(name="fingerprint")
    eyes: list[EyeRecord]
    crop_signatures: dict[str, FileSignature | None] = msgspec.field(name="crop_stamps")
    algorithm_version: int = 1  # release 0.1.0 did not store it
    selection: FaceSelection | None = None  # set if another --faces can change the result
    hint: FaceHint | None = None
    frame_count: int | None = None  # the --frames that a clip was cropped with
    frame_hashes: dict[int, str] = msgspec.field(
        default_factory=dict
    )  # the perceptual hash of each kept frame, by index

    def split_frames(self) -> list[JournalEntry]:
        """Return one entry for each image of the table: this one, or each kept frame of a clip."""
        return [
            self.replace_fields(
                source=get_frame_source(self.source, index),
                sha256=self.sha256 and get_frame_sha256(self.sha256, index),
                perceptual_hash=perceptual_hash,
                eyes=[eye for eye in self.eyes if eye.frame_index == index],
            )
            for index, perceptual_hash in self.frame_hashes.items()
        ] or [self]


def get_crop_path(source: str, side: Side | None, frame_index: int | None = None) -> str:
    """The source's extension is kept, so that a.jpg and a.png get distinct crops."""
    if len(source.encode()) > _MAX_FILENAME_BYTES:
        *directories, name = source.split("/")
        directories = [_shorten_name(directory, _MAX_DIRECTORY_NAME_BYTES) for directory in directories]
        source = "/".join([*directories, _shorten_name(name, _MAX_FILENAME_BYTES)])
    return f"{CROPS_SUBDIRECTORY}/{source}{'' if frame_index is None else f'/{frame_index:06}'}.{side}.png"


def _shorten_name(name: str, max_bytes: int) -> str:
    if len(encoded := name.encode()) <= max_bytes:
        return name
    return f"{encoded[:_MAX_FILENAME_BYTES].decode(errors='ignore')}~{hashlib.sha256(encoded).hexdigest()[:16]}"


def read_file_signature(path: str | Path) -> FileSignature | None:
    try:
        file_stat = os.stat(path)  # noqa: PTH116 - constructing a Path costs more than the system call
    except OSError:
        return None
    return file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns


def read_state(directory: Path) -> CropState | None:
    try:
        return msgspec.convert(CROP_DIRECTORY.migrate(read_json(directory / STATE_PATH), directory), CropState)
    except FileNotFoundError, ValueError:
        return None


def _read_table(directory: Path) -> CropTable | None:
    from periprep.formats.crop_table import CROP_TABLE_FILENAME, read_crop_table

    return read_crop_table(directory) if (directory / CROP_TABLE_FILENAME).exists() else None


def recover_state(directory: Path) -> CropState | None:
    """Like `read_state`, but also for a directory that was copied without its hidden subdirectory."""
    state = read_state(directory)
    if state is None and (table := _read_table(directory)) is not None:
        sources = [split_frame_source(source)[0] for source in table.to_list("source")]
        exclusions = defaultdict[str, str](str)
        for row in table.select("source", "side", "status").filter_by("status", Status.EXCLUDED).rows.to_pylist():
            exclusions[row["source"]] += row["side"]
        return CropState(table.config, "", sources, exclusions=dict(exclusions))
    return state


def find_input_directory(path: Path) -> Path | None:
    """Return the input directory or archive of the crop directory that contains `path`, if it still exists."""
    for directory in (path.resolve(), *path.resolve().parents):
        if (directory / STATE_PATH).is_file() and (state := read_state(directory)):
            return input_directory if (input_directory := directory / state.input_directory).exists() else None
    return None


def write_state(directory: Path, state: CropState) -> None:
    write_json(directory / STATE_PATH, CROP_DIRECTORY.add_version(state.to_document()))


class Journal:
    """An append-only log of entries; the last one for a source is valid."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / JOURNAL_PATH
        self._decoder = msgspec.json.Decoder(JournalEntry)
        self._lines: dict[str, bytes] = {}  # serialized entries take a quarter of the memory
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            for line in file:
                with suppress(msgspec.DecodeError):  # truncated by a kill or a full disk
                    self._lines[self._decoder.decode(line).source] = line.rstrip(b"\n") + b"\n"

    def get(self, source: str) -> JournalEntry | None:
        return self[source] if source in self._lines else None

    def __getitem__(self, source: str) -> JournalEntry:
        return self._decoder.decode(self._lines[source])

    def get_image(self, source: str) -> JournalEntry:
        """`source` is that of a table's row, so it may be a frame."""
        file_source = source if source in self._lines else split_frame_source(source)[0]
        return next(entry for entry in self[file_source].split_frames() if entry.source == source)

    def append(self, entries: Iterable[JournalEntry]) -> None:
        lines = {entry.source: msgspec.json.encode(entry) + b"\n" for entry in entries}
        self._lines |= lines
        with attach_path_to_os_errors(self._path), self._path.open("ab") as file:
            file.write(b"".join([b"\n", *lines.values()]))  # the leading newline ends a truncated last line

    def restore_from_table(self) -> None:
        """Refill a lost journal. Without file signatures, an entry serves only if its image cannot be read."""
        if self._lines or (table := _read_table(self._path.parents[1])) is None:
            return
        entries: dict[str, JournalEntry] = {}
        for batch in table.rows.to_batches(2048):
            for row in batch.to_pylist():
                source, frame_index = split_frame_source(row["source"])
                entry = entries.setdefault(
                    source, JournalEntry(source, None, row["sha256"], row["fingerprint"], [], {})
                )
                entry.frame_hashes.update({} if frame_index is None else {frame_index: row["fingerprint"]})
                row |= {"status": Status.OK, "detail": None} if row["status"] == Status.EXCLUDED else {}
                entry.eyes.append(eye := msgspec.convert(row, EyeRecord))
                entry.crop_signatures.update({eye.crop: None} if eye.crop else {})
        self.append(entries.values())

    def compact(self, sources: Iterable[str]) -> None:
        """Rewrite the file with only the entries of `sources`."""
        self._lines = {source: self._lines[source] for source in sources}
        with open_atomically(self._path) as file:
            file.writelines(self._lines.values())
