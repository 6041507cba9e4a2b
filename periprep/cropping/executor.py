"""Distribution of batches over threads, processes or a Dask cluster."""

import operator
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import closing
from functools import partial
from itertools import batched
from typing import Any

from periprep.cropping.job import Batch, CropJob
from periprep.cropping.local_workers import get_default_worker_count, map_batches
from periprep.errors import InputError, build_missing_extra_error
from periprep.formats.crop_directory import JournalEntry
from periprep.progress import logger

type BatchCallback = Callable[[list[JournalEntry]], None]
_MAX_BATCH_SIZE = 32
_MIN_EXPECTED_CLUSTER_THREADS = 16  # batches are sized before all workers have joined
_CONNECT_TIMEOUT_SECONDS = 5
_KILLED_WORKER_MESSAGE = "A worker was killed, probably for lack of memory. Finished crops are kept; run again with {}."


def execute_job(
    job: CropJob, images: Batch, worker_count: int | None, scheduler: str | None, on_batch: BatchCallback
) -> None:
    """Call `on_batch` with the journal entries of each finished batch."""
    if scheduler:
        _execute_on_cluster(job, images, scheduler, on_batch)
    else:
        _execute_locally(job, images, worker_count or get_default_worker_count(), on_batch)


def _split_into_batches(images: Batch, worker_count: int) -> Iterator[Batch]:
    batch_size = max(1, min(_MAX_BATCH_SIZE, len(images) // (worker_count * 16)))
    return map(list, batched(images, batch_size, strict=False))


def _execute_locally(job: CropJob, images: Batch, worker_count: int, on_batch: BatchCallback) -> None:
    batches, process_count = _split_into_batches(images, worker_count), min(worker_count, len(images))
    try:
        with closing(map_batches(job.process_batch, batches, process_count, len(images))) as results:
            for entries in results:
                on_batch(entries)
    except BrokenExecutor:
        raise InputError(_KILLED_WORKER_MESSAGE.format(f"--jobs lower than {worker_count}")) from None


def _execute_on_cluster(job: CropJob, images: Batch, address: str, on_batch: BatchCallback) -> None:
    """Submit every batch at once, so that the scheduler can use workers as they join."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise build_missing_extra_error("--scheduler", "cluster") from None
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError, ValueError:
        raise InputError(f"Cannot connect to a Dask scheduler at {address}. Expected tcp://HOST:PORT.") from None
    with client:
        _check_workers(client, job, images[:_MAX_BATCH_SIZE])
        if not (thread_count := sum(client.nthreads().values())):
            logger.info(f"Waiting for a worker. Start one with: dask worker {address}")
        batches = _split_into_batches(images, max(thread_count, _MIN_EXPECTED_CLUSTER_THREADS))
        # partial hides each batch from Dask, which would search lists and tuples for task keys.
        tasks = [partial(job.process_batch, batch) for batch in batches]
        try:
            for future in as_completed(client.map(operator.call, tasks, pure=False), loop=client.loop):
                on_batch(future.result())
        except KilledWorker:
            raise InputError(_KILLED_WORKER_MESSAGE.format("fewer or larger Dask workers")) from None
        except Exception:
            _check_workers(client, job, images[:_MAX_BATCH_SIZE])  # the cause may be a worker that joined later
            raise


def _check_workers(client: Any, job: CropJob, sample: Batch) -> None:
    for worker, error in client.run(job.check_worker, sample, on_error="return").items():
        if isinstance(error, InputError):
            raise InputError(f"{worker}: {error}")
        if error is not None:
            raise InputError(f"{worker} cannot run periprep {job.version} ({error!r}). Install that version on it.")
