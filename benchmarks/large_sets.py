"""The step time and memory of `train` with many classes, and the time to its first step with a million rows."""

import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pyarrow as pa

from benchmarks.accuracy import prepare_manifest
from benchmarks.harness import reset_directory
from periprep.formats.crop_table import read_crop_table

# The command line, stopped after some steps and one checkpoint.
SCRIPT = """
import os, resource, sys, time
from pathlib import Path
from statistics import median
from periprep.cli.app import main
from periprep.training.loop import TrainingLoop

train_step, times = TrainingLoop._train_step, []

def record_step(self, *arguments):
    loss = train_step(self, *arguments)
    times.append(time.time())
    if len(times) == 9:
        self.state.save_checkpoint(Path(sys.argv[-1], "checkpoint.safetensors"))
        step_seconds = median(end - start for start, end in zip(times[1:], times[2:]))
        print(times[0], step_seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, flush=True)
        os._exit(0)
    return loss

TrainingLoop._train_step = record_step
main()
"""


def write_manifest(row_count, subject_count):
    """MUCT's crops under new names. Ten subjects are test subjects."""
    table = read_crop_table(prepare_manifest("upper"))
    table, images = table.take(np.arange(row_count) % len(table)), np.arange(row_count) // 2
    names, subjects = pa.array(np.strings.zfill(images.astype(str), 7)), images % (subject_count + 10)
    columns = dict.fromkeys(["source", "sha256", "capture_id"], names) | {"user_id": subjects.astype(str)}
    columns |= {"split": np.where(subjects < 10, "test", "train"), "duplicate_group": pa.nulls(row_count, pa.string())}
    replace(table.assign_columns(**columns), path=(path := table.path.with_name("large.parquet"))).write()
    return path


def main():
    # 15% of the subjects are held out, and the others have two classes each.
    for row_count, subject_count in ((2000, 59), (250_000, 58_824), (1_000_000, 58_824)):
        path = write_manifest(row_count, subject_count)
        command, start_time = (
            [sys.executable, "-c", SCRIPT, "train", path, "--output", reset_directory("large")],
            time.time(),
        )
        first_time, step_seconds, megabytes = map(float, subprocess.check_output(command).split())
        print(
            f"{row_count:,} rows, {round(subject_count * 1.7, -1):,.0f} classes: first step after "
            f"{first_time - start_time:.0f} s, then {step_seconds:.2f} s each; {megabytes:,.0f} MB",
            flush=True,
        )
