"""Process-wide library settings that apply while any thread is cropping, and are restored afterwards."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import cv2

_lock = threading.Lock()
_restore_stack = ExitStack()
_reference_count = 0


@contextmanager
def configure_libraries() -> Iterator[None]:
    global _reference_count
    with _lock:
        if not _reference_count:
            # Each worker occupies a core, so OpenCV's thread pool would only add contention.
            _restore_stack.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(0)
            # Decoder diagnostics belong in the image's row, not on stderr.
            _restore_stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module=r"PIL\.")
            for library_logger in map(logging.getLogger, ("PIL", "imagecodecs")):
                library_logger.addHandler(handler := logging.NullHandler())
                _restore_stack.callback(library_logger.removeHandler, handler)
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if not _reference_count:
                _restore_stack.close()
