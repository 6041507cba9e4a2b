"""`--help`, `split` and `inspect`, on MUCT's table and on a million rows."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import periprep
from benchmarks.accuracy import prepare_manifest
from benchmarks.harness import PERIPREP, WORK_DIRECTORY, compute_median_usage, measure_median_seconds, measure_process
from periprep.formats.crop_table import read_crop_table


def generate_million_rows():
    """MUCT's table many times over, with other names and hashes each time."""
    table, path = read_crop_table(WORK_DIRECTORY / "muct-upper"), WORK_DIRECTORY / "muct-upper" / "million.parquet"
    if not path.exists():
        copy = np.arange(1_000_000) // len(table)
        large, suffix = table.take(np.arange(1_000_000) % len(table)), pa.array(copy).cast(pa.string())
        renamed = {
            name: pc.binary_join_element_wise(large.rows[name], suffix, "-")
            for name in ("source", "sha256", "user_id", "capture_id")
        }
        classes = {name: large.to_numpy(name) + copy * 1000 for name in ("class_id", "opposite_class_id")}
        replace(large.assign_columns(**renamed, **classes), path=path).write()
    return path


def main():
    prepare_manifest("upper")
    print("--help:", compute_median_usage(measure_process(PERIPREP, "--help") for _ in range(7)))
    output, page = WORK_DIRECTORY / "split.parquet", WORK_DIRECTORY / "page.html"
    for name, table in (("MUCT", WORK_DIRECTORY / "muct-upper"), ("a million rows", generate_million_rows())):
        for protocol in ("open-set", "kumari2020"):
            print(
                f"{name}, split {protocol}:",
                measure_process(PERIPREP, "split", table, "--protocol", protocol, "--output", output, "--overwrite"),
            )
        print(
            f"{name}, inspect:",
            measure_process(PERIPREP, "inspect", table),
            "; its manifest:",
            measure_process(PERIPREP, "inspect", output),
        )
        print(
            f"{name}, inspect --html:",
            measure_process(PERIPREP, "inspect", table, "--html", page),
            f"; {page.stat().st_size / 1e6:.1f} MB",
        )
        calls = {
            "split": lambda table=table: periprep.split(table, output=output, overwrite=True),
            "inspect": lambda table=table: periprep.inspect(table),
        }
        print(
            f"{name}, API:", {call: f"{measure_median_seconds(function, 1):.2f} s" for call, function in calls.items()}
        )
