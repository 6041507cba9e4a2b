"""Process-wide settings. Only the command line applies them; the Python API leaves its host process unchanged."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import sys
import warnings

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4  # see mallopt(3)


def configure_process(command: str | None) -> None:
    # Diagnostics of other libraries are not part of periprep's output.
    logging.root.addHandler(logging.NullHandler())
    warnings.filterwarnings("ignore", module=r"PIL\.")
    # Imports allocate many objects but little garbage. Each of these saves about 10% of cropping 300 images.
    gc.set_threshold(100_000)
    atexit.register(_skip_final_collection)
    if command in ("embed", "gallery", "identify", "inspect", "split", "verify"):
        _hide_pandas_from_pyarrow()
    if command == "crop":
        from periprep.cropping.local_workers import enable_fork

        enable_fork()
        _configure_malloc({_M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2**26})  # reuses each image's buffers
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting its thread pool costs 4% or more of the same
    if command in ("train", "ablate", "demo"):
        # By default, each training step faults in all blocks above 32 MB again: 88 images/s instead of 111.
        _configure_malloc({_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: -1})


class _PandasBlocker:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _hide_pandas_from_pyarrow() -> None:
    """pyarrow tries once to import pandas, which these commands do not need. That is a quarter of their time."""
    import pyarrow

    sys.meta_path.insert(0, blocker := _PandasBlocker())
    pyarrow.array([])
    sys.meta_path.remove(blocker)


def _skip_final_collection() -> None:
    if "triton" not in sys.modules:  # Triton reports uncollected types as leaks
        gc.freeze()


def _configure_malloc(parameters: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in parameters.items():
            ctypes.CDLL(None).mallopt(parameter, value)
