"""`split`: assign the crops of a table to train and test, and write a manifest."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from periprep import defaults
from periprep.acquisition import Status
from periprep.codes import count_unique_per_group
from periprep.enums import IdentityUnit, SplitProtocol
from periprep.errors import InputError, translate_os_errors
from periprep.formats.crop_table import CropTable, read_crop_table
from periprep.formats.imagefolder import write_imagefolder
from periprep.formats.output_paths import check_output_paths
from periprep.formats.schema import TEST, TRAIN, compute_class_ids, get_opposite_class_ids
from periprep.formats.table_settings import SplitConfig
from periprep.formatting import format_count, format_truncated_list
from periprep.leakage.grouping import get_subject_key, group_by_capture, group_by_subject
from periprep.leakage.table_duplicates import merge_duplicate_groups
from periprep.splitting.listed_subjects import find_listed_subjects
from periprep.splitting.protocols import SplitGroups, split_by_capture, split_by_session, split_by_subject
from periprep.tables.identities import rank_identities, rank_sessions, rank_subjects
from periprep.tables.joining import join_tables
from periprep.tables.loading import load_crop_table
from periprep.types import Codes, Mask, StrPath

_EMPTY_SPLIT_MESSAGES: dict[SplitProtocol | None, str] = {
    SplitProtocol.KUMARI2020: "too few subjects have several captures. Add images, or use --protocol open-set.",
    SplitProtocol.OPEN_SET: "it has too few subjects. Add subjects, or lower --test-fraction or --folds.",
    SplitProtocol.CROSS_SESSION: "no subject has two sessions. Use --protocol open-set or kumari2020.",
}


@dataclass(frozen=True)
class SplitResult:
    manifests: list[Path]
    test_shares: list[float]
    notes: list[str]

    def __str__(self) -> str:
        return "\n".join([*self.notes, f"Next: periprep train {shlex.quote(str(self.manifests[0]))}"])


@translate_os_errors()
def split(
    out: StrPath | Sequence[StrPath] | None = None,
    *others: StrPath,
    protocol: SplitProtocol | str = SplitProtocol.OPEN_SET,
    test_fraction: float | None = None,
    identity: IdentityUnit | str = IdentityUnit.SUBJECT,
    folds: int | None = None,
    seed: int = 0,
    same_subjects: bool = False,
    pair_list: StrPath | None = None,
    output: StrPath = defaults.MANIFEST_PATH,
    imagefolder: StrPath | None = None,
    overwrite: bool = False,
) -> SplitResult:
    """Write a manifest of the labeled crops in one or several tables, or one for each fold."""
    config = _resolve_config(
        SplitConfig(SplitProtocol(protocol), IdentityUnit(identity), seed, folds, test_fraction, None)
    )
    paths = [*([out] if isinstance(out, str | os.PathLike) else out or []), *others]
    tables = [load_crop_table(path) for path in paths or [defaults.CROP_DIRECTORY]]
    all_rows, notes = (tables[0], []) if len(tables) == 1 else _join_tables(tables, same_subjects)
    table, selection_notes = _select_labeled_crops(all_rows)
    notes, is_listed = notes + selection_notes, np.zeros(len(table), bool)
    if pair_list is not None:
        table, is_listed, note = _hold_out_listed_subjects(
            table, find_listed_subjects(Path(pair_list), all_rows), config
        )
        notes.append(f"{pair_list} names {note}.")
    subjects = rank_subjects(table)
    groups = SplitGroups(subjects, rank_identities(table, subjects, config.identity), group_by_capture(table))
    test_masks = _compute_test_masks(table, groups, config, is_listed, is_joined=len(tables) > 1)
    class_ids = compute_class_ids(groups.identity, table.is_right)
    labeled = table.assign_columns(class_id=class_ids, opposite_class_id=get_opposite_class_ids(class_ids))
    manifests = []
    for fold, is_test in enumerate(test_masks, start=1):
        path = Path(output).with_stem(f"{Path(output).stem}-fold{fold}") if folds else Path(output)
        manifest = labeled.rebase_crop_paths(path).assign_columns(split=pc.if_else(pa.array(is_test), TEST, TRAIN))
        manifests.append(replace(manifest, split_config=config.replace_fields(fold=fold if folds else None)))
        _check_output_path(manifests[-1], [table.path for table in tables], overwrite)
    for fold, (manifest, is_test) in enumerate(zip(manifests, test_masks, strict=True), start=1):
        if imagefolder is not None:
            write_imagefolder(manifest, Path(imagefolder, f"fold{fold}" if folds else ""))
        manifest.write()
        train_counts, test_counts = (_format_counts(groups.subject[mask]) for mask in (~is_test, is_test))
        notes.append(f"Wrote {manifest.path}. Train: {train_counts}. Test: {test_counts} ({is_test.mean():.1%}).")
    notes += _describe_limitations(table, groups, np.any(test_masks, axis=0), config)
    return SplitResult([manifest.path for manifest in manifests], [float(mask.mean()) for mask in test_masks], notes)


def _resolve_config(config: SplitConfig) -> SplitConfig:
    fraction, fold_count = config.test_fraction, config.fold_count
    if fraction is not None and not 0 <= fraction < 1:
        raise InputError(f"--test-fraction must be at least 0 and below 1, got {fraction}.")
    if fold_count is not None and not (2 <= fold_count <= 100 and fraction is None):
        raise InputError(f"--folds must be from 2 to 100 and excludes --test-fraction, got {fold_count}.")
    if config.seed is not None and config.seed < 0:
        raise InputError(f"--seed must be at least 0, got {config.seed}.")
    if config.protocol is not SplitProtocol.CROSS_SESSION:
        return (
            config
            if fold_count
            else config.replace_fields(test_fraction=defaults.TEST_FRACTION if fraction is None else fraction)
        )
    if fold_count or fraction is not None or config.identity is not IdentityUnit.SUBJECT:
        raise InputError(
            "cross-session tests each subject's last session. Omit --folds, --test-fraction and --identity."
        )
    return config


def _select_labeled_crops(table: CropTable) -> tuple[CropTable, list[str]]:
    crop_count, labeled = int(table.is_in("status", Status.OK).sum()), table.take(table.is_labeled_crop)
    if not crop_count:
        raise InputError(f"{table.path} has no cropped eye. Run 'periprep inspect' for the cause.")
    if not len(labeled):
        raise InputError(
            f"No image in {table.path} has a subject.\n"
            "Crop again with one directory per subject, or with --pattern '{user}_*' or --labels."
        )
    if len(labeled.rows["user_id"].unique()) < 2:
        raise InputError(f"{table.path} has only one subject. Add images of at least one more.")
    unlabeled_count = crop_count - len(labeled)
    return labeled, [f"Excluded {format_count(unlabeled_count, 'crop')} without a subject."] if unlabeled_count else []


def _join_tables(tables: list[CropTable], same_subjects: bool) -> tuple[CropTable, list[str]]:
    cropped = [table.filter_by("status", Status.OK) for table in tables]
    joined, duplicate_count = merge_duplicate_groups(join_tables(tables, same_subjects), list(filter(len, cropped)))
    key_counts = Counter(key for table in tables for key in set(map(get_subject_key, table.list_unique("user_id"))))
    notes = [f"Joined {len(tables)} tables. {format_count(duplicate_count, 'image')} in several, kept on one side."]
    if not same_subjects and (count := sum(count > 1 for count in key_counts.values())):
        notes.append(
            f"{format_count(count, 'ID')} in several tables stay separate subjects; --same-subjects merges them."
        )
    return joined, notes


def _hold_out_listed_subjects(
    table: CropTable, subjects: list[str], config: SplitConfig
) -> tuple[CropTable, Mask, str]:
    """They become test subjects in a single open-set split, and are omitted from any other."""
    subject_groups = group_by_subject(table.factorize("user_id"), group_by_capture(table))
    is_listed = np.isin(subject_groups, subject_groups[table.is_in("user_id", *subjects)])
    count = format_count(len(subjects), "subject")
    if is_listed.all():
        raise InputError(f"--pair-list names every subject of {table.path}. Add another table to train on.")
    if config.protocol is SplitProtocol.OPEN_SET and not config.fold_count:
        return table, is_listed, f"{count} of the table, all in test"
    return table.take(~is_listed), is_listed[~is_listed], f"{count} of the table, all omitted"


def _compute_test_masks(
    table: CropTable, groups: SplitGroups, config: SplitConfig, is_listed: Mask, is_joined: bool
) -> list[Mask]:
    fraction, rng = config.test_fraction or 0, np.random.default_rng(config.seed)
    if config.test_fraction == 0:
        return [is_listed]
    if config.protocol is SplitProtocol.CROSS_SESSION:
        masks = split_by_session(groups, rank_sessions(table, "--protocol cross-session"))
    elif config.protocol is SplitProtocol.OPEN_SET:
        if is_joined:  # equal IDs in two tables may be one subject, so they stay on one side
            keys = np.unique(list(map(get_subject_key, table.list_unique("user_id"))), return_inverse=True)[1]
            groups = replace(groups, subject=keys[table.factorize("user_id")])
        masks = split_by_subject(groups, fraction, config.fold_count, rng, is_listed)
    else:
        masks = split_by_capture(groups, fraction, config.fold_count, rng)
    if any(mask.all() or not mask.any() for mask in masks):
        remedy = _EMPTY_SPLIT_MESSAGES[config.protocol]
        raise InputError(f"Cannot split {table.path} by {config.protocol}: {remedy}")
    return masks


def _check_output_path(manifest: CropTable, input_paths: list[Path], overwrite: bool) -> None:
    path, skipped = manifest.path, ["landmarks", "transform", "fingerprint", "sha256", "crop_sha256"]
    try:
        existing = read_crop_table(path, skip_columns=skipped) if path.is_file() else None
    except InputError:
        existing = None
    is_manifest = existing is not None and existing.is_manifest and not any(map(path.samefile, input_paths))
    check_output_paths([path], "a replaceable manifest", replaceable=is_manifest)
    if existing is not None and existing.split_config != manifest.split_config and not overwrite:
        raise InputError(f"{path} holds a split with other settings. Choose another --output, or add --overwrite.")


def _format_counts(subjects: Codes) -> str:
    return f"{format_count(len(subjects), 'crop')} of {format_count(len(np.unique(subjects)), 'subject')}"


def _describe_limitations(table: CropTable, groups: SplitGroups, is_test: Mask, config: SplitConfig) -> list[str]:
    if not is_test.any():
        return ["Without test rows, train measures no error rate. It still holds out subjects for the thresholds."]
    subjects = sorted(table.list_unique("user_id"))
    has_test_rows = np.bincount(groups.subject[is_test], minlength=len(subjects)) > 0
    if config.protocol is SplitProtocol.OPEN_SET:
        notes, role = ["No user_id is in both train and test."], "impostor pairs"
        is_untested = has_test_rows & (count_unique_per_group(groups.subject, groups.capture_group) < 2)
    else:
        notes = [
            "Test subjects are seen in training, which biases error rates downward; --protocol open-set avoids that."
        ]
        is_untested, role = ~has_test_rows, "training"
    if untested := [subjects[index] for index in np.flatnonzero(is_untested)]:
        unit = "sessions" if config.protocol is SplitProtocol.CROSS_SESSION else "images"
        listing = f"{format_count(len(untested), 'subject')} ({format_truncated_list(untested, 10)})"
        notes.append(f"Too few {unit} to be tested, so used for {role} only: {listing}.")
    if config.test_fraction and abs(is_test.mean() - config.test_fraction) > 0.02:
        notes.append(f"Whole captures and subjects allow no test fraction closer to {config.test_fraction:.0%}.")
    return notes
