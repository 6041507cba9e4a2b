"""Parallel execution on this machine: forked processes, fresh processes or threads."""

import ctypes
import os
import signal
import sys
import warnings
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor

# Fresh processes take a second to start. Threads start at once, but contend for the GIL between native calls.
MIN_IMAGES_FOR_PROCESS_POOL = 800
_BATCHES_PER_WORKER = 8
_MAX_UNCHECKED_CPU_COUNT = 4
_PR_SET_PDEATHSIG = 1  # see prctl(2)
_is_fork_enabled = False


def enable_fork() -> None:
    """Forked workers have neither drawback, but are safe only in a process whose threads are known: the CLI's."""
    global _is_fork_enabled
    _is_fork_enabled = sys.platform == "linux"


def get_default_worker_count() -> int:
    if (cpu_count := os.process_cpu_count() or 1) <= _MAX_UNCHECKED_CPU_COUNT:
        return cpu_count
    import joblib  # it knows a container's CPU quota, but its import takes as long as cropping 30 images

    return int(joblib.cpu_count())


def map_batches[Batch, Result](
    function: Callable[[Batch], Result], batches: Iterable[Batch], worker_count: int, image_count: int
) -> Generator[Result]:
    """Closing the generator cancels the batches that have not started, and waits for the others."""
    executor: Executor
    if worker_count == 1:
        yield from map(function, batches)
        return
    if _is_fork_enabled:
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        executor = ProcessPoolExecutor(worker_count, get_context("fork"), _bind_to_parent, (os.getpid(),))
    elif image_count <= MIN_IMAGES_FOR_PROCESS_POOL:
        executor = ThreadPoolExecutor(worker_count)
    else:
        from joblib import Parallel, delayed  # unlike multiprocessing, it does not import the caller's script again

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="joblib")  # it warns about cancelled tasks after an error
            parallel = Parallel(worker_count, "loky", return_as="generator_unordered", batch_size=1)
            yield from parallel(map(delayed(function), batches))
        return
    try:
        yield from executor.map(function, batches, buffersize=worker_count * _BATCHES_PER_WORKER)
    finally:
        executor.shutdown(cancel_futures=True)


def _bind_to_parent(parent_id: int) -> None:
    """A worker that outlived a killed client would keep the directory's lock."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the client handles Ctrl-C
    if os.getppid() != parent_id:
        os._exit(1)
