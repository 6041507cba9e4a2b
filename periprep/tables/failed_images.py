"""The images that a manifest lacks because they gave no crop. They are read from its crop directories."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from periprep.acquisition import Status
from periprep.codes import combine_codes, find_first_indices
from periprep.errors import InputError
from periprep.formats.crop_directory import CROPS_SUBDIRECTORY
from periprep.formats.crop_table import CROP_TABLE_FILENAME, CropTable
from periprep.formats.output_paths import resolve_stored_path
from periprep.formats.schema import TEST, TRAIN
from periprep.sources.input_files import escape_filename
from periprep.tables.loading import load_crop_table
from periprep.types import Mask


def iter_crop_directories(table: CropTable) -> Iterator[tuple[Path | None, Mask]]:
    """Yield each crop directory with its rows. It is None for the rows whose directory has no table."""
    is_pending = table.is_valid("crop").copy()
    while is_pending.any():
        parents = PurePosixPath(table.rows["crop"][int(is_pending.argmax())].as_py()).parents
        paths = {
            p: resolve_stored_path(str(p.parent), table.path.parent) for p in parents if p.name == CROPS_SUBDIRECTORY
        }
        prefix = next((p for p, path in paths.items() if (path / CROP_TABLE_FILENAME).is_file()), None)
        is_member = pc.starts_with(table.rows["crop"], f"{prefix}/").fill_null(False).to_numpy() & is_pending
        if not is_member.any():
            yield None, is_pending
            return
        yield paths[prefix] if prefix else None, is_member
        is_pending = is_pending & ~is_member


def get_dataset_name(table: CropTable) -> str:
    """A manifest has the names of its crop directories, which its copy in a run shares."""
    directories = [directory for directory, _ in iter_crop_directories(table)] if table.is_manifest else []
    path = table.path.resolve()
    names = [directory.resolve().name for directory in directories if directory]
    return escape_filename(", ".join(names) or (path.parent.name if path.name == CROP_TABLE_FILENAME else path.name))


def append_failed_images(manifest: CropTable) -> tuple[CropTable, bool]:
    """Return the manifest with the failed images' rows, and whether every crop directory could be read."""
    parts, is_complete = [manifest.rows], True
    for directory, is_member in iter_crop_directories(manifest):
        try:
            crops = load_crop_table(directory, skip_columns=["landmarks", "transform"]) if directory else None
        except InputError:
            crops = None
        is_complete &= crops is not None
        if crops is not None:
            parts.append(_select_failed_rows(crops, manifest.take(is_member), manifest.rows.schema))
    combined = CropTable(pa.concat_tables(parts), manifest.path, manifest.config, manifest.split_config)
    return _assign_split(combined, len(manifest)), is_complete


def _select_failed_rows(crops: CropTable, manifest: CropTable, schema: pa.Schema) -> pa.Table:
    """Rows are renamed as the manifest renames the cropped ones. An unknown subject stays only if it has no crop."""
    images, is_ok = crops.factorize("source"), crops.is_in("status", Status.OK)
    failed = crops.take(crops.is_valid("user_id") & ~np.isin(images, images[is_ok]))
    matches = np.asarray(pc.index_in(manifest.rows["crop_sha256"], crops.rows["crop_sha256"]).fill_null(-1))
    original, renamed = crops.select("source", "user_id").take(matches[matches >= 0]), manifest.take(matches >= 0)
    if not len(failed) or not len(original):
        return schema.empty_table()
    new_ids = dict(zip(original.to_list("user_id"), renamed.to_list("user_id"), strict=True))
    old_source, new_source = (table.rows["source"][0].as_py() for table in (original, renamed))
    prefix = new_source.removesuffix(old_source) if new_source.endswith(old_source) else ""
    id_prefix = prefix if all(new.startswith(prefix) for new in new_ids.values()) else ""
    omitted_ids = set(crops.take(is_ok).list_unique("user_id")) - new_ids.keys()
    failed = failed.take(~failed.is_in("user_id", *omitted_ids))
    subjects = pa.array([new_ids.get(old, id_prefix + old) for old in failed.to_list("user_id")], pa.string())
    sources = pc.binary_join_element_wise(prefix, failed.rows["source"], "")
    columns = {"source": sources, "capture_id": sources, "user_id": subjects}
    # A listed pair's image must not occur twice.
    is_new = pc.invert(pc.is_in(sources, manifest.rows["source"]))
    for field in schema:
        if field.name in failed.rows.column_names and failed.rows[field.name].type == field.type:
            columns.setdefault(field.name, failed.rows[field.name])
        elif field.name not in columns:
            columns[field.name] = _get_subject_values(renamed, field, subjects)
    return pa.table(columns).select(schema.names).cast(schema).filter(is_new)


def _get_subject_values(manifest: CropTable, field: pa.Field, subjects: pa.Array) -> pa.ChunkedArray | pa.Array:
    """A column that was added to the manifest is known for a failed image if it is constant for each subject."""
    if field.name == "split" or pa.types.is_nested(field.type):
        return pa.nulls(len(subjects), field.type)
    codes, subject_codes = manifest.factorize(field.name), manifest.factorize("user_id")
    first_rows = find_first_indices(subject_codes)
    rows = pa.array(first_rows).take(pc.index_in(subjects, manifest.rows["user_id"].take(first_rows)))
    if not np.array_equal(codes, codes[first_rows][subject_codes]):
        return pa.nulls(len(subjects), field.type)
    return manifest.rows[field.name].take(rows if codes.any() else rows.fill_null(0))


def _assign_split(table: CropTable, known_count: int) -> CropTable:
    """A failed image follows its subject or its session. Of the others, the manifest's test fraction is test."""
    is_known, is_test = np.arange(len(table)) < known_count, table.is_in("split", TEST).copy()
    subjects, images, is_decided = table.factorize("user_id"), table.factorize("source"), is_known.copy()
    test_fraction = is_test[is_known].mean()
    for groups in (subjects, combine_codes(subjects, table.factorize("session"))):
        has_test, has_train = (np.isin(groups, groups[is_known & mask]) for mask in (is_test, ~is_test))
        is_test |= ~is_decided & has_test & ~has_train
        is_decided |= has_test != has_train
    ranks = np.unique(images[~is_decided], return_inverse=True)[1]
    is_test[~is_decided] = np.ceil((ranks + 1) * test_fraction) > np.ceil(ranks * test_fraction)
    return table.assign_columns(split=pc.if_else(pa.array(is_test), TEST, TRAIN))
