"""The `exclude` column of a label table: which eyes of which images a user has rejected."""

from collections.abc import Iterable, Mapping
from typing import Any

from periprep.acquisition import Status
from periprep.errors import InputError
from periprep.formats.frames import split_frame_source
from periprep.sources.labels import normalize_value

type Exclusions = dict[str, str]  # the excluded sides by the source of a file or a frame: "L", "R", "LR" or ""

_BOTH_WORDS = ("true", "yes", "y", "1", "x", "both", "exclude", "excluded", "lr", "wahr", "vrai", "verdadero")
_NEITHER_WORDS = ("", "false", "no", "n", "0", "keep", "falsch", "faux", "falso")
_SIDES_BY_WORD = {"l": "L", "r": "R"} | dict.fromkeys(_BOTH_WORDS, "LR") | dict.fromkeys(_NEITHER_WORDS, "")


def parse_excluded_sides(cell: str, location: str) -> str:
    if (sides := _SIDES_BY_WORD.get((normalize_value(cell) or "").casefold())) is None:
        raise InputError(f"{location}: exclude must be true, false, L, R or empty, got {cell!r}.")
    return sides


def update_exclusions(stored: Exclusions, listed: Exclusions, sources: Iterable[str]) -> Exclusions:
    """A table decides for the files that it lists, with all their frames. The other `sources` keep their marks."""
    unlisted = set(sources).difference(split_frame_source(source)[0] for source in listed)
    kept = {source: sides for source, sides in stored.items() if split_frame_source(source)[0] in unlisted}
    return {source: sides for source, sides in sorted((kept | listed).items()) if sides}


def apply_exclusions(row: dict[str, Any], exclusions: Mapping[str, str]) -> dict[str, Any]:
    """Only an `ok` row changes, so that a failure keeps its cause."""
    if exclusions and row["status"] == Status.OK:
        sources = row["source"], split_frame_source(row["source"])[0]
        if any(row["side"] in exclusions.get(source, "") for source in sources):
            return row | {"status": Status.EXCLUDED, "detail": "excluded by a label table"}
    return row
