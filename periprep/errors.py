"""Errors that the user can correct. Each message states the cause and the remedy."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_WRITE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_TRAINING_PACKAGES = ("torch", "timm", "safetensors")


class PeriprepError(Exception):
    """Base class. The command line prints the message and exits with code 2."""

    code = "error"  # the machine-readable cause

    def __init__(self, message: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class InputError(PeriprepError):
    """A file, directory or option is invalid."""

    code = "invalid_input"


class RunError(PeriprepError):
    """A run directory is missing, corrupt, unfinished or has a newer format version."""

    code = "invalid_run"


class LeakError(PeriprepError):
    """Test or calibration data overlaps the training data."""

    code = "leak"


class TrainingError(PeriprepError):
    """Training was aborted. The last checkpoint is intact."""

    code = "training_failed"


class NoDecisionError(PeriprepError):
    """The images contain no comparable eyes. The code is the failed image's status, if there is one."""

    code = "no_common_eye"


def build_missing_extra_error(feature: str, extra: str) -> InputError:
    message = f"{feature} requires the '{extra}' extra: run pip install '.[{extra}]' in periprep's directory."
    return InputError(message, "missing_dependency")


def build_missing_package_error(feature: str, package: str) -> InputError:
    """For what the light install lacks."""
    remedy = "pip install . in periprep's directory" if package in _TRAINING_PACKAGES else f"pip install {package}"
    return InputError(f"{feature} requires {package}: run {remedy}.", "missing_dependency")


@contextmanager
def translate_import_errors(feature: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (package := (error.name or "").partition(".")[0]) not in (*_TRAINING_PACKAGES, "av", "matplotlib"):
            raise
        raise build_missing_package_error(feature, package) from None


@contextmanager
def translate_os_errors() -> Iterator[None]:
    """Re-raise OSError as InputError. Also usable as a decorator."""
    try:
        yield
    except OSError as error:
        action = "write" if error.errno in _WRITE_ERRNOS else "access"
        message = f"Cannot {action} {error.filename or 'a file'}: {error.strerror or error}."
        raise InputError(message, "io_error") from error


@contextmanager
def attach_path_to_os_errors(path: Path, temporary_path: Path | None = None) -> Iterator[None]:
    """Errors of write() and close() have no file name. Set it to `path`, also in place of `temporary_path`."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            error.filename = str(path)
        raise
