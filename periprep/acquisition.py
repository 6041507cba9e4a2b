"""The outcome of acquiring an eye from an image."""

from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    NO_FACE = "no_face"
    SEVERAL_FACES = "several_faces"
    PROFILE = "profile"
    HIDDEN = "hidden"
    UNUSABLE = "unusable"  # only in embedding tables
    EXCLUDED = "excluded"
    NO_SIDE = "no_side"
    UNREADABLE = "unreadable"
    TOO_LARGE = "too_large"


# These can change while the file does not: a mount returns, or more memory is available.
READ_FAILURES = (Status.UNREADABLE, Status.TOO_LARGE)


class AcquisitionError(Exception):
    """A failure to acquire. It is recorded in the image's rows and never aborts a command."""

    def __init__(self, status: Status, detail: str) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
