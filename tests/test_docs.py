"""The manual's commands and snippets, the published files, and the built package."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import typer

import periprep
from periprep.cli.app import app
from periprep.formats.crop_table import read_crop_table
from periprep.formats.schema import MANIFEST_SCHEMA
from tests import generated_files
from tests.support import ROOT, copy_subjects, reduce_input_size

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def find_commands(page, language):
    lines = (
        shlex.split(line, comments=True) for block in find_code_blocks(page, language) for line in block.splitlines()
    )
    return [arguments[1:] for arguments in lines if arguments[:1] == ["periprep"]]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if find_commands(page, "sh") or find_code_blocks(page, "python")],
    ids=lambda page: page.name,
)
@reduce_input_size(32)
def test_documented_commands_and_snippets_run(page, demo, build_once, muct, tmp_path, monkeypatch):
    """`sh` blocks run in a copy of the demo's directory. `console` blocks need a cluster, a licence or hours."""
    unseen_directory = build_once(
        "others",
        lambda directory: periprep.crop(copy_subjects(muct, directory / "raw", slice(190, 198), 10), directory / "out"),
    )
    shutil.copytree(demo, tmp_path, dirs_exist_ok=True)
    shutil.copytree(unseen_directory / "out", tmp_path / "others-out")
    monkeypatch.chdir(tmp_path)
    for arguments in find_commands(page, "sh"):
        code = app([*arguments, *["--epochs", "1"] * (arguments[0] == "train")], standalone_mode=False)
        assert not code or (arguments[0], code) == ("verify", 1), arguments  # "no match" is an answer too
    for snippet in find_code_blocks(page, "python"):
        exec(snippet, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_flags_and_links_exist(page):
    for name, *arguments in find_commands(page, "console"):
        COMMANDS[name].make_context(name, arguments)
    commands = [*COMMANDS.values(), *COMMANDS["gallery"].commands.values()]
    flags = {flag for command in commands for item in command.params for flag in item.opts + item.secondary_opts}
    assert set(re.findall(r"`(--[a-z-]+)", page.read_text())) <= {"--help", *flags}
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target_path = page.parent / (target or page.name)
        assert target_path.exists()
        headings = re.findall(r"^#+ (.*)", target_path.read_text().lower(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_every_column_and_command_is_documented():
    assert [
        name for name in MANIFEST_SCHEMA.names if f"`{name}`" not in (ROOT / "docs" / "tables.md").read_text()
    ] == []
    assert [name for name in COMMANDS if f"| `{name}" not in (ROOT / "docs" / "commands.md").read_text()] == []


def test_generated_schema_and_example_match_demo(demo):
    assert json.loads(generated_files.SCHEMA.read_text()) == generated_files.build_schema_document()
    stored, current = read_crop_table(generated_files.EXAMPLE), generated_files.build_example_table(demo)
    exact = [
        "source",
        "user_id",
        "capture_id",
        "side",
        "anatomical_side",
        "class_id",
        "status",
        "crop",
        "flip",
        "split",
    ]
    assert (stored.config, stored.select(*exact).rows) == (current.config, current.select(*exact).rows)
    assert np.array(stored.to_list("landmarks")) == pytest.approx(np.array(current.to_list("landmarks")), abs=2)


def test_wheel_built_from_git_contains_models_and_crops(demo, tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    assert not [*(tmp_path / "clone").rglob("*.tflite")]
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "./clone"], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("periprep-*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    assert {"NOTICE", "LICENSE", "py.typed", "evaluation.html"} <= {
        path.name for path in (tmp_path / "installed").rglob("*")
    }
    script = f"import periprep; print(periprep.__file__, periprep.crop({str(demo / 'raw' / '000')!r}, 'out').statuses)"
    stdout = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / "installed", text=True)
    assert stdout.strip() == f"{tmp_path / 'installed' / 'periprep' / '__init__.py'} {{'ok': 20}}"
