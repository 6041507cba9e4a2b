import json
import sys

import numpy as np
import pytest
import typer

from periprep.cli import app
from tests.support import write_file


@pytest.fixture
def run_json(monkeypatch, capsys):
    monkeypatch.setattr(app, "configure_process", lambda command: None)

    def run_main(*arguments):
        monkeypatch.setattr(sys, "argv", ["periprep", *map(str, arguments), "--json"])
        with pytest.raises(SystemExit) as exit_info:
            app.main()
        document = json.loads(capsys.readouterr().out)
        return exit_info.value.code, document[0] if arguments[0] == "identify" else document

    return run_main


def list_command_names():
    commands = typer.main.get_command(app.app).commands
    return [*(name for name in commands if name != "gallery"), *(f"gallery {n}" for n in commands["gallery"].commands)]


@pytest.mark.parametrize("name", list_command_names())
def test_every_command_reports_a_usage_error_with_its_keys(name, run_json):
    code, document = run_json(*name.split(), "--no-such-option")
    assert (code, document["error"]["code"]) == (2, "usage")
    assert len(document) > 2


def test_success_and_failure_have_one_shape(
    run_json, small_manifest, exported_run, unseen_pairs, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    image, raw = unseen_pairs[0][0], write_file(tmp_path / "raw" / "ann" / "1.jpg", unseen_pairs[0][0]).parents[1]
    blank = write_file(tmp_path / "blank.png", np.zeros((99, 99), np.uint8))
    small_run = ["--epochs", "0", "--weights", "none", "--output", "run"]
    for valid, invalid, cause in [
        (["crop", raw, "out"], ["crop", "absent", "out"], "invalid_input"),
        (["inspect"], ["inspect", "absent"], "invalid_input"),
        (["split", small_manifest.parent / "out"], ["split", "out"], "invalid_input"),
        (["train", small_manifest, *small_run], ["train", "absent"], "invalid_input"),
        (["evaluate", "run", "--output", "result"], ["evaluate", "raw"], "invalid_run"),
        (["compare", "run", "result"], ["compare", "run"], "invalid_input"),
        (["embed", exported_run, raw], ["embed", "raw", raw], "invalid_run"),
        (["verify", exported_run, image, image], ["verify", exported_run, image, blank], "no_face"),
        (["identify", exported_run, raw, image], ["identify", exported_run, raw, "absent.jpg"], "unreadable"),
        (
            ["gallery", "add", exported_run, "g", raw],
            ["gallery", "add", exported_run, "g", blank, "--user", "a"],
            "no_face",
        ),
        (["gallery", "remove", "g", "ann"], ["gallery", "remove", "g", "ann"], "unknown_user"),
    ]:
        (success_code, success), (failure_code, failure) = run_json(*valid), run_json(*invalid)
        assert (success_code, success["error"], failure_code, failure["error"]["code"]) == (0, None, 2, cause), valid
        assert list(success) == list(failure)
