"""Exit codes, error messages and defaults of the command line."""

import inspect
import subprocess
import sys

import pandas as pd
import pytest

import periprep
from periprep.cli.app import COMMANDS
from tests.support import run_cli, snapshot_directory, write_file


def test_pytorch_command_exits_with_empty_stderr(run, image_path):
    assert run_cli("verify", run, image_path, image_path).stderr == ""


@pytest.fixture(scope="module")
def invalid_inputs(image_path, tmp_path_factory):
    directory = tmp_path_factory.mktemp("invalid_inputs")
    (directory / "empty").mkdir()
    for name in ("flat/a.jpg", "single/p/a.jpg"):
        periprep.crop(
            write_file(directory / name, image_path).parents[name.count("/") - 1],
            directory / f"{name.partition('/')[0]}-out",
        )
    pd.DataFrame({"price": [1]}).to_parquet(directory / "prices.parquet")
    return directory


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("crop absent out", "absent is not a directory"),
        ("crop empty out", "contains no images"),
        ("crop single prices.parquet", "Not a directory"),
        ("crop single out --size 3", "--size must be from 32"),
        ("crop single out --flip x", "--flip"),
        ("crop single out --labels absent.csv", "absent.csv"),
        ("crop single-out/crops out", "periprep's crops"),
        ("crop single", "Missing argument"),
        ("split", "out does not exist"),
        ("split flat-out", "has a subject"),
        ("split single-out", "only one subject"),
        ("split single-out --test-fraction 20", "at least 0 and below 1"),
        ("split prices.parquet", "not a crop table"),
        ("inspect flat/a.jpg", "not a crop table"),
        ("verify empty a.jpg b.jpg", "not a run"),
        ("evaluate absent", "not a run"),
        ("frobnicate", "No such command"),
    ],
)
def test_usage_error_prints_short_message_and_writes_nothing(command, cause, invalid_inputs):
    before = snapshot_directory(invalid_inputs)
    process = run_cli(*command.split(), code=2, cwd=invalid_inputs)
    assert cause in process.stderr
    assert len(process.stderr.splitlines()) <= 2
    assert (process.stdout, snapshot_directory(invalid_inputs)) == ("", before)


def test_help_does_not_import_numeric_libraries():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "periprep", "--help"], capture_output=True, text=True, check=True
    )
    assert "crop" in process.stdout
    assert not {"numpy", "torch", "pyarrow"} & {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}


@pytest.mark.parametrize("command", COMMANDS, ids=lambda item: item.__name__)
def test_cli_defaults_equal_api_defaults(command):
    target = {"verify": periprep.Verifier, "identify": periprep.Identifier}.get(command.__name__) or getattr(
        periprep, command.__name__
    )
    cli_defaults, api_defaults = (
        {name: str(item.default) for name, item in inspect.signature(function).parameters.items() if name != "others"}
        for function in (command, target)
    )
    assert api_defaults.items() <= cli_defaults.items()
