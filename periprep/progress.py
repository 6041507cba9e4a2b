"""Log messages and progress bars on stderr, enabled by `verbose()`."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger("periprep")
_LOG_INTERVAL_SECONDS = 15


@contextmanager
def verbose(enabled: bool = True) -> Iterator[None]:
    """Print progress and messages on stderr within this block."""
    level, handlers, propagate = logger.level, logger.handlers, logger.propagate
    logger.setLevel(logging.INFO if enabled else logging.WARNING)
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stderr)], False
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.handlers, logger.propagate = handlers, propagate


def is_verbose() -> bool:
    return logger.level == logging.INFO


@contextmanager
def track_progress(title: str, total: int, unit: str) -> Iterator[Callable[..., None]]:
    """Yield `advance(count, postfix="")`. It draws a bar on a terminal and logs periodically elsewhere."""
    if not (is_verbose() and sys.stderr.isatty()):
        yield _create_progress_logger(title, total, unit)
        return
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    columns = *Progress.get_default_columns(), TextColumn("{task.fields[postfix]}")
    with Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task(title, total=total, postfix="")

        def advance(count: int, postfix: str = "") -> None:
            bar.update(task, advance=count, postfix=f"{bar.tasks[0].speed or 0:,.0f} {unit}/s {postfix}")

        yield advance


def _create_progress_logger(title: str, total: int, unit: str) -> Callable[..., None]:
    start_time = last_log_time = time.monotonic()
    processed_count = 0

    def advance(count: int, postfix: str = "") -> None:
        nonlocal processed_count, last_log_time
        processed_count += count
        if (now := time.monotonic()) - last_log_time >= _LOG_INTERVAL_SECONDS:
            last_log_time, rate = now, processed_count / (now - start_time)
            remaining = f"{(total - processed_count) / rate:,.0f} s remaining"
            logger.info(f"{title}: {processed_count / total:.0%}, {rate:,.0f} {unit}/s, {remaining} {postfix}")

    return advance
