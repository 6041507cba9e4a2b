"""Runs the named benchmarks, or all. Keep the machine otherwise idle."""

import importlib
import sys

from benchmarks.harness import WORK_DIRECTORY

NAMES = (
    "cropping",
    "sources",
    "scaling",
    "tables",
    "rates",
    "pair_lists",
    "intervals",
    "training",
    "large_sets",
    "inference",
    "identification",
    "galleries",
    "faces",
    "real_faces",
    "accuracy",
    "robustness",
    "flips",
)

WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
for name in sys.argv[1:] or NAMES:
    if name not in NAMES:
        sys.exit(f"There is no benchmark named {name}. Choose from: {', '.join(NAMES)}.")
    print(f"\n# {name}", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
