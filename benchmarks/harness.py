"""Timing whole processes, and the directories that the benchmarks share."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tests.support import DATA, ROOT

WORK_DIRECTORY = Path(os.environ.get("PERIPREP_BENCHMARK_WORK", ROOT / "benchmarks" / "work"))
MUCT, LONDON = DATA / "muct" / "photos", DATA / "london" / "photos"
PERIPREP = Path(sys.executable).with_name("periprep")
# A process starts with its parent's peak memory on record, so a small one has to be the parent.
_MEASUREMENT_SCRIPT = """
import os, sys, time
started = time.perf_counter()
redirections = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=redirections), 0)
print(time.perf_counter() - started, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class ResourceUsage(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def measure_process(*command):
    process = subprocess.run(
        [sys.executable, "-c", _MEASUREMENT_SCRIPT, *map(str, command)], capture_output=True, text=True, check=False
    )
    if process.returncode:
        raise RuntimeError(process.stderr)
    return ResourceUsage(*map(float, process.stdout.split()))


def compute_median_usage(usages):
    return ResourceUsage(*map(statistics.median, zip(*usages, strict=True)))


def measure_median_seconds(function, repeats):
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def reset_directory(name):
    shutil.rmtree(WORK_DIRECTORY / name, ignore_errors=True)
    return WORK_DIRECTORY / name


def create_symlink_directory(name, image_paths):
    """A directory of links to these images, each in a directory named as its own."""
    directory = reset_directory(name)
    for image_path in image_paths:
        (directory / image_path.parent.name).mkdir(parents=True, exist_ok=True)
        (directory / image_path.parent.name / image_path.name).symlink_to(image_path)
    return directory


def list_london_images(*suffixes):
    return sorted(image_path for key_suffix in suffixes for image_path in LONDON.glob(f"*{key_suffix}/*.jpg"))
