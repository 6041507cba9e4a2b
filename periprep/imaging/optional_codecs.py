"""The decoders that the light install lacks."""

from importlib import import_module
from types import ModuleType

from periprep.acquisition import AcquisitionError, Status
from periprep.errors import build_missing_package_error


def import_imagecodecs() -> ModuleType:
    try:
        return import_module("imagecodecs")
    except ModuleNotFoundError:
        error = build_missing_package_error("This bit depth or size", "imagecodecs")
        raise AcquisitionError(Status.UNREADABLE, str(error)) from None
