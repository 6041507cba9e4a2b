"""Inference in unusual processes: forked, restricted to one core, or with a closed stdout."""

import os
import subprocess
import sys

import pandas as pd
import pytest

import periprep
from tests.support import PERIPREP


@pytest.fixture
def v1_paths(data):
    """An exported run, and two images of one subject."""
    directory = data / "format-v1"
    return [directory / "runs" / "paper", *(directory / "raw" / "000" / name for name in ("0.jpg", "1.jpg"))]


def run_script(script, *arguments):
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    return subprocess.check_output([sys.executable, "-c", script, *arguments], text=True, timeout=90, env=environment)


def test_used_verifiers_decide_in_a_forked_child(v1_paths):
    script = """
import os, signal, sys, periprep
run, *images = sys.argv[1:]
verifiers = [periprep.Verifier(run), periprep.Verifier(run.replace("paper", "tuned"))]
expected = [round(verifier.verify(*images).score, 4) for verifier in verifiers]
if not os.fork():
    signal.alarm(30)
    os._exit([round(verifier.verify(*images).score, 4) for verifier in verifiers] != expected)
print(os.wait()[1])
"""
    assert run_script(script, *v1_paths) == "0\n"


def test_embed_uses_the_export_within_the_affinity_mask(v1_paths, tmp_path):
    script = """
import os, sys
os.sched_setaffinity(0, cores := {min(os.sched_getaffinity(0))})
import periprep
periprep.embed(*sys.argv[1:3], output=sys.argv[3])
verifier = periprep.Verifier(sys.argv[1])
print("torch" in sys.modules, all(os.sched_getaffinity(int(task)) == cores for task in os.listdir("/proc/self/task")))
"""
    assert run_script(script, *v1_paths[:2], tmp_path / "e.parquet") == "False True\n"


def test_match_exits_with_0_when_stdout_is_closed(v1_paths):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    assert subprocess.call([*PERIPREP, "verify", *v1_paths], stdout=write_descriptor, env=environment) == 0
    os.close(write_descriptor)


def test_missing_image_is_reported_without_quality_advice(v1_paths):
    with pytest.raises(periprep.NoDecisionError, match=r"absent.jpg: No such file or directory\.$"):
        periprep.verify(*v1_paths[:2], "absent.jpg")


def test_edited_embedding_table_is_a_gallery(v1_paths, data, tmp_path):
    run, image, _ = v1_paths
    edited = pd.read_parquet(data / "format-v1" / "paper-embeddings.parquet").query("user_id < '003'").iloc[::-1]
    edited.assign(user_id=edited.user_id.replace({"000": "ann"}), age=30).to_parquet(tmp_path / "v1.parquet")
    assert periprep.identify(run, tmp_path / "v1.parquet", image).candidates[0].user_id == "ann"
    current = pd.read_parquet(periprep.embed(run, image, output=tmp_path / "e.parquet").path)
    current.assign(user_id="ann", model_id="other").to_parquet(tmp_path / "other.parquet")
    with pytest.raises(periprep.InputError, match="another run"):
        periprep.identify(run, tmp_path / "other.parquet", image)
