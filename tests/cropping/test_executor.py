"""`crop --scheduler`, on a real scheduler and worker processes on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from distributed import Client

import periprep
from tests.cropping.test_crop_retention import create_images, crop_eyes
from tests.support import ROOT, kill_when, run_cli, snapshot_directory

DASK = [sys.executable, "-m", "dask"]


def find_free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"tcp://127.0.0.1:{server.getsockname()[1]}"


@contextmanager
def start_process(command, **options):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def scheduler():
    address = find_free_address()
    with start_process([*DASK, "scheduler", "--host", address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]):
        yield address


@contextmanager
def start_worker(address, setup_script="", **options):
    """One worker process, after it has joined. It runs `setup_script` first."""
    name = f"worker-{os.urandom(4).hex()}"  # Dask converts a name of only digits to an integer
    script = f"{setup_script}\nfrom dask.__main__ import main\nmain()"
    flags = [
        "--host",
        "127.0.0.1",
        "--no-nanny",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--nthreads",
        "1",
    ]
    with (
        Client(address) as client,
        start_process([sys.executable, "-c", script, "worker", address, "--name", name, *flags], **options) as process,
    ):
        while name not in [worker["name"] for worker in client.scheduler_info()["workers"].values()]:
            assert process.poll() is None
            time.sleep(0.05)
        yield process


def test_crop_resumes_after_client_and_worker_are_killed(scheduler, dataset_directory, tmp_path):
    with start_worker(scheduler), start_worker(scheduler) as killed_worker, ThreadPoolExecutor() as pool:
        kill_when(
            (tmp_path / "crops" / "018").exists, "crop", dataset_directory / "raw", tmp_path, "--scheduler", scheduler
        )
        resumed = pool.submit(run_cli, "crop", dataset_directory / "raw", tmp_path, "--scheduler", scheduler)
        while not ((tmp_path / "crops" / "040").exists() or resumed.done()):
            time.sleep(0.005)
        assert not (tmp_path / "crops.parquet").exists()
        killed_worker.kill()
        assert "already cropped" in resumed.result().stdout
    assert snapshot_directory(tmp_path) == snapshot_directory(dataset_directory / "out")


def test_workers_are_used_as_they_join(scheduler, tmp_path):
    """The job starts without workers. The first one blocks in its first batch until the second has written a crop."""
    setup_script = f"""
import os, pathlib, time
from periprep.formats import crop_files
directory, write_crop = pathlib.Path({str(tmp_path)!r}), crop_files.write_crop
def write_after_both_workers_started(path, png):
    (directory / f"worker-{{os.getpid()}}").touch()
    deadline = time.monotonic() + 60
    while len(list(directory.glob("worker-*"))) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    write_crop(path, png)
crop_files.write_crop = write_after_both_workers_started
"""
    create_images(tmp_path / "raw", 12)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(crop_eyes, tmp_path, scheduler=scheduler)
        with start_worker(scheduler, setup_script) as first:
            while not ((tmp_path / f"worker-{first.pid}").exists() or result.done()):
                time.sleep(0.01)
            assert not result.done()  # the client has not cropped the images itself
            with start_worker(scheduler, setup_script) as second:
                assert result.result().statuses == {"ok": 12}
    assert (tmp_path / f"worker-{second.pid}").exists()


def test_unreachable_scheduler_is_reported(small_manifest, tmp_path):
    assert (
        "Cannot connect to a Dask scheduler"
        in run_cli("crop", small_manifest.parent / "raw", tmp_path, "--scheduler", find_free_address(), code=2).stderr
    )


def test_worker_version_mismatch_is_rejected(scheduler, small_manifest, tmp_path):
    shutil.copytree(ROOT / "periprep", tmp_path / "old" / "periprep")
    entry = tmp_path / "old" / "periprep" / "__init__.py"
    entry.write_text(entry.read_text().replace(periprep.__version__, "0.0.1"))
    with start_worker(scheduler, cwd=tmp_path / "old"), pytest.raises(periprep.InputError, match=r"version 0\.0\.1"):
        periprep.crop(small_manifest.parent / "raw", tmp_path / "out", scheduler=scheduler)


@pytest.mark.parametrize(("inaccessible", "message"), [("raw", "Mount RAW"), ("out", "Mount OUT")])
def test_worker_without_mount_is_rejected(inaccessible, message, scheduler, small_manifest, tmp_path):
    shutil.copytree(small_manifest.parent / "raw", tmp_path / "raw")
    # A mount of its own would need root, so this worker's file system calls are told that the directory is absent.
    patch_script = f"""
import os
def stat(path, original_stat=os.stat, **flags):
    return original_stat("/absent" if str(path).startswith({str(tmp_path / inaccessible)!r}) else path, **flags)
os.stat = stat
"""
    with start_worker(scheduler, patch_script), pytest.raises(periprep.InputError, match=message):
        periprep.crop(tmp_path / "raw", tmp_path / "out", scheduler=scheduler)
    assert not (tmp_path / "out" / "crops.parquet").exists()
