"""Shared test utilities."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("PERIPREP_TEST_DATA", ROOT.parent / "shared" / "data"))
PERIPREP = [sys.executable, "-m", "periprep"]


def require_dependency(is_available, description):
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {description}")


def run_cli(*arguments, code=0, **options):
    process = subprocess.run([*PERIPREP, *map(str, arguments)], capture_output=True, text=True, check=False, **options)
    assert process.returncode == code, process.stderr
    return process


def kill_when(condition, *arguments, **options):
    """Start a command, and kill it as soon as the condition holds."""
    with subprocess.Popen([*PERIPREP, *map(str, arguments)], stderr=subprocess.PIPE, **options) as process:
        while not condition():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -9


@contextmanager
def reduce_input_size(input_size):
    """Training time is proportional to the pixel count."""
    from periprep.training.recipes import RECIPES

    with pytest.MonkeyPatch.context() as patch:
        for name, recipe in RECIPES.items():
            patch.setitem(RECIPES, name, replace(recipe, input_size=input_size))
        yield


def copy_subjects(muct, directory, subject_slice, image_count=None):
    for subject in sorted(muct.iterdir())[subject_slice]:
        (directory / subject.name).mkdir(parents=True)
        for image_path in sorted(subject.iterdir())[:image_count]:
            shutil.copy(image_path, directory / subject.name)
    return directory


def write_file(path, content, **options):
    """Write bytes, a file's content, a PIL image or an array."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Path | bytes):
        path.write_bytes(content.read_bytes() if isinstance(content, Path) else content)
    else:
        (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path, **options)
    return path


def deny_directory_listing(monkeypatch, directory):
    """Unlike chmod, this also applies to root."""
    scandir = os.scandir

    def scan_unless_denied(path):
        if path == directory:
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scan_unless_denied)


def read_rgb(path):
    return np.asarray(Image.open(path).convert("RGB"))


def read_dataframe(path):
    return pd.read_parquet(path / "crops.parquet" if path.is_dir() else path)


def snapshot_directory(directory):
    """Every file's bytes, apart from the notes that crop keeps for resuming."""
    files = (path for path in directory.rglob("*") if path.is_file() and ".periprep" not in path.parts)
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}
