"""The rows that `gallery add` stores."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from periprep.acquisition import Status
from periprep.cropping.inputs import ImageInput
from periprep.enums import Side
from periprep.errors import InputError, NoDecisionError
from periprep.formats.embedding_table import EMBEDDING_COLUMN, build_metadata
from periprep.formats.gallery_file import GalleryFile
from periprep.formats.run_directory import Run
from periprep.formatting import format_truncated_list
from periprep.inference.embedding_sources import iter_embedding_chunks
from periprep.inference.feature_extractor import FeatureExtractor
from periprep.sources.labeling import LabelingOptions
from periprep.sources.labels import normalize_subject_ids

type SkippedImage = tuple[str, str, str | None]  # its source, status and detail
_NO_SUBJECT, _ALREADY_ENROLLED = "no_subject", "already_enrolled"
_KEY_COLUMNS = ("source", "sha256", "user_id", "side", "capture_id")


def embed_enrolment(
    extractor: FeatureExtractor,
    inputs: Sequence[ImageInput],
    user: str | None,
    options: LabelingOptions,
    side: Side | str | None,
) -> tuple[pa.Table, list[SkippedImage]]:
    """Return the usable eyes that have a subject, and the images that have none."""
    if not inputs:
        raise InputError("Pass at least one image, video, directory or table to enrol.")
    subject = None if user is None else normalize_subject_ids([str(user)])[0]
    if user is not None and (subject is None or options.has_labels):
        raise InputError(f"--user must be a subject's ID, without --pattern, --labels or --layout, got {user!r}.")
    chunks = (chunk for item in inputs for chunk in _iter_chunks(extractor, item, subject, options, side))
    rows = pa.concat_tables(chunks, promote_options="permissive")
    is_enrolled = pc.and_(rows[EMBEDDING_COLUMN].is_valid(), rows["user_id"].is_valid())
    enrolled, failures = rows.filter(is_enrolled), dict[str, SkippedImage]()
    enrolled_hashes = set(enrolled["sha256"].drop_null().to_pylist())
    for row in rows.select(["source", "sha256", "status", "detail"]).filter(pc.invert(is_enrolled)).to_pylist():
        cause = (_NO_SUBJECT, "it has no subject; add --user") if row["status"] == Status.OK else None
        if row["sha256"] not in enrolled_hashes:
            failures.setdefault(row["source"], (row["source"], *(cause or (row["status"], row["detail"]))))
    if not len(enrolled):
        causes = format_truncated_list([f"{source}: {detail}" for source, _, detail in failures.values()])
        raise NoDecisionError(f"Nothing was enrolled. {causes}.", next((s for _, s, _ in failures.values()), None))
    return enrolled.replace_schema_metadata(build_metadata(extractor.run)), list(failures.values())


def _iter_chunks(
    extractor: FeatureExtractor,
    item: ImageInput,
    subject: str | None,
    options: LabelingOptions,
    side: Side | str | None,
) -> Iterator[pa.Table]:
    if subject is None:
        yield from iter_embedding_chunks(extractor, item, options, side)
        return
    labeled_subjects = set()
    for chunk in iter_embedding_chunks(extractor, item, options, side, subject):
        labeled_subjects.update(chunk["user_id"].drop_null().unique().to_pylist())
        if len(labeled_subjects) > 1:  # one ID for several subjects would let each pass as the others
            listing = format_truncated_list(sorted(labeled_subjects))
            raise InputError(f"{item!s} holds several subjects ({listing}). Omit --user, or pass one subject's images.")
        yield _replace_column(chunk, "user_id", [subject] * len(chunk))


def select_new_rows(rows: pa.Table, file: GalleryFile, path: Path, run: Run) -> tuple[pa.Table, list[SkippedImage]]:
    """Drop the eyes that the gallery has, and make the others' names unique. The caller holds the lock."""
    stored = file.read_columns(*_KEY_COLUMNS, "status", "model_id")
    if set(stored["model_id"].unique().to_pylist()) - {None, run.model_id}:
        raise InputError(f"{path} holds embeddings of another run. Use that run, or start another gallery.")
    normalize_subject_ids([*stored["user_id"].drop_null().unique().to_pylist(), *rows["user_id"].unique().to_pylist()])
    is_related = pc.or_(*(pc.is_in(stored[name], rows[name]) for name in ("sha256", "source")))
    subjects, eyes, hashes = dict[str, str](), set[tuple[str, str]](), dict[str, str]()
    is_enrolled = pc.field("user_id").is_valid() & (
        pc.field("status").is_null() | (pc.field("status") == Status.OK.value)
    )
    for row in stored.filter(is_related).filter(is_enrolled).to_pylist():
        subjects[row["sha256"]], hashes[row["source"]] = row["user_id"], row["sha256"]
        eyes.add((row["sha256"], row["side"]))
    kept, repeated = list[tuple[int, str, str]](), dict[str, SkippedImage]()
    for index, row in enumerate(rows.select(_KEY_COLUMNS).to_pylist()):
        source, capture_id, sha256 = row["source"], row["capture_id"], row["sha256"] or _hash_text(row["source"])
        if (owner := subjects.setdefault(sha256, row["user_id"])) != row["user_id"]:
            raise InputError(f"{source} is an image of {owner} and cannot also be one of {row['user_id']}. Remove one.")
        if (sha256, row["side"]) in eyes:
            repeated[source] = source, _ALREADY_ENROLLED, "it is already enrolled"
            continue
        eyes.add((sha256, row["side"]))
        if hashes.setdefault(source, sha256) != sha256:  # a kiosk may save every image under one name
            source, capture_id = f"{source}~{sha256[:12]}", f"{capture_id}~{sha256[:12]}"
        kept.append((index, source, capture_id))
    indices, sources, capture_ids = zip(*kept, strict=True) if kept else ((), (), ())
    rows = _replace_column(rows.take(pa.array(indices, pa.int64())), "source", sources)
    return _replace_column(rows, "capture_id", capture_ids), list(repeated.values())


def _replace_column(rows: pa.Table, name: str, values: Sequence[str]) -> pa.Table:
    return rows.set_column(rows.column_names.index(name), name, pa.array(values, pa.string()))


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
