"""Export of a manifest as train/CLASS/ and test/CLASS/ directories, for torchvision and timm."""

import hashlib
import re
import shutil
from contextlib import suppress
from pathlib import Path

from periprep.atomic_io import write_atomically
from periprep.formats.crop_table import CropTable
from periprep.formats.output_paths import (
    OUTPUT_MARKER_FILENAME,
    check_output_paths,
    resolve_stored_path,
    write_output_marker,
)
from periprep.formats.schema import TEST, TRAIN

_CLASS_MAP_FILENAME = "classes.txt"
_TEST_ALIAS = "validation"  # timm's default; if it is absent, timm reads train and test together


def write_imagefolder(manifest: CropTable, directory: Path) -> None:
    class_names = _name_classes(manifest)
    class_map = "".join(f"{name}\n" for name in class_names.values()).encode()
    sources_by_target = {}
    for crop, split, class_id in zip(*map(manifest.to_list, ("crop", "split", "class_id")), strict=True):
        filename = f"{_sanitize_name(Path(crop).stem)}-{hashlib.sha256(crop.encode()).hexdigest()[:10]}.png"
        target = directory / split / class_names[class_id] / filename
        sources_by_target[target] = resolve_stored_path(crop, manifest.path.parent)
    # Loaders number the sorted subdirectories, so test/ has one for every class, even if it is empty.
    class_directories = {directory / TEST / name for name in class_names.values()}
    class_directories |= {target.parent for target in sources_by_target}
    _check_existing_paths(directory, {*sources_by_target, *class_directories}, class_map)
    write_output_marker(directory)
    write_atomically(directory / _CLASS_MAP_FILENAME, class_map)
    for class_directory in class_directories:
        class_directory.mkdir(parents=True, exist_ok=True)
    for target, source in sources_by_target.items():
        shutil.copyfile(source, target)
    with suppress(OSError):  # it exists, or the file system has no symbolic links
        (directory / _TEST_ALIAS).symlink_to(TEST, target_is_directory=True)


def _name_classes(manifest: CropTable) -> dict[int, str]:
    """A name starts with the loader's index. Training classes come first, so train/ needs no empty directory."""
    columns = map(manifest.to_list, ("class_id", "user_id", "side"))
    labels = {
        class_id: f"{_sanitize_name(subject)}_{side}" for class_id, subject, side in set(zip(*columns, strict=True))
    }
    trained = set(manifest.filter_by("split", TRAIN).list_unique("class_id"))
    class_ids = sorted(labels, key=lambda class_id: (class_id not in trained, class_id))
    digit_count = len(str(len(labels) - 1))
    return {class_id: f"{index:0{digit_count}}_{labels[class_id]}" for index, class_id in enumerate(class_ids)}


def _check_existing_paths(directory: Path, expected: set[Path], class_map: bytes) -> None:
    expected = expected | {directory / name for name in (TRAIN, TEST, OUTPUT_MARKER_FILENAME)}
    if (path := directory / _CLASS_MAP_FILENAME).is_file() and path.read_bytes() == class_map:
        expected.add(path)
    if (path := directory / _TEST_ALIAS).is_symlink() and path.readlink() == Path(TEST):
        expected.add(path)
    other_paths = (path for path in directory.rglob("*") if path not in expected)
    check_output_paths(other_paths, "part of this split", replaceable=False, option="--imagefolder")


def _sanitize_name(text: str) -> str:
    return re.sub(r"[^\w-]", "_", text)[:50]
