"""An image's label, and the normalization that directories, patterns and tables share."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from periprep.errors import InputError
from periprep.sources.session_dates import SessionDate, parse_session_dates

IS_LEFT_BY_NAME = {"l": True, "left": True, "r": False, "right": False}
# Na, Nan and Null are names, so these markers are case-sensitive.
_MISSING_VALUE = re.compile(
    r"NA|NULL|null|-?NaN|-?nan|NaT|None|\\N|[-–—?.]*"
    r"|(?i:#?n/a|n\.a\.?|<na>|\(null\)|\(blank\)|unknown|missing|#(na|nv|ref|value|name|null|num|div/0)[!?]?)"
)
_INVISIBLE_CHARACTERS = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_JOINERS = "\u200c\u200d"  # part of the spelling inside Persian and Indic words
_FORMATTED_NUMBER = re.compile(r"""(\d+)[.,]00?|'(\d+)|="(.+)"|'([-=+@'].*)""")
_ROUNDED_NUMBER, _DIGITS = re.compile(r"\d([.,]\d+)?[Ee]\+\d\d"), re.compile(r"(\d+)")
_QUOTES_AND_JOINERS = re.compile(f"[{_JOINERS}\"'\u2018\u2019\u201c\u201d]")


class Label(NamedTuple):
    subject: str | None = None
    session: str | None = None
    capture: str | None = None
    is_labeled_left: bool | None = None  # interpreted according to a SideConvention
    attributes: tuple[tuple[str, str | None], ...] = ()  # the name and value of each other column of a label table
    linked_capture_id: str | None = None  # of the still image that a clip belongs to

    def to_columns(self, source: str) -> dict[str, str | None]:
        # Datasets restart their capture numbers for each subject and session.
        capture_id = "/".join(filter(None, (self.subject, self.session, self.capture))) if self.capture else source
        capture_id = self.linked_capture_id or capture_id
        columns = {"source": source, "user_id": self.subject, "session": self.session, "capture_id": capture_id}
        return columns | dict(self.attributes)


def list_attribute_names(labels: Iterable[Label]) -> list[str]:
    """All labels from one table have the same attributes."""
    return next(([name for name, _ in label.attributes] for label in labels if label.attributes), [])


def normalize_unicode(text: str) -> str:
    """macOS stores file names in decomposed form; other systems use composed form."""
    return unicodedata.normalize("NFC", text)


def normalize_text(text: str) -> str:
    """Remove invisible characters and padding, and collapse whitespace. Fixed-width exports pad with NUL."""
    visible = normalize_unicode(_INVISIBLE_CHARACTERS.sub("", text)).replace("\0", " ")
    return " ".join(visible.split()).strip(f"{_JOINERS} ")


def normalize_value(value: str) -> str | None:
    """Return None for a missing value. Undo what spreadsheets and data frames do to values: 2.0, '002, ="002", '=a."""
    text = normalize_text(value)
    if _MISSING_VALUE.fullmatch(text):
        return None
    number = _FORMATTED_NUMBER.fullmatch(text)
    return next(filter(None, number.groups())) if number else text


def normalize_attribute(value: str) -> str | None:
    """Only an empty cell is missing: `None` may be a mask type."""
    return normalize_value(value) or normalize_text(value) or None


def normalize_subject_ids(values: Sequence[str]) -> list[str | None]:
    """Return the ID for each value. Raise if two spellings may or may not be one subject."""
    subjects = list(map(normalize_value, values))
    spellings: dict[tuple[str | int, ...], str] = {}
    for subject in sorted(set(filter(None, subjects))):
        if _ROUNDED_NUMBER.fullmatch(subject):
            raise InputError(f"The subject ID {subject} was rounded by a spreadsheet. Save the IDs as text.")
        if (other := spellings.setdefault(_get_spelling_key(subject), subject)) != subject:
            raise InputError(
                f"The subject IDs {other!r} and {subject!r} differ only in case, leading zeros or quotes. "
                "Use one spelling if they are one subject, or distinct IDs if they are two."
            )
    return subjects


def find_subject(user: str, subjects: Collection[str], gallery: Path) -> str:
    """Return the enrolled ID that `user` names. A similar one is only suggested."""
    if subject := next((name for name in (str(user), normalize_value(str(user))) if name in subjects), None):
        return subject
    similar = [name for name in subjects if _get_spelling_key(name) == _get_spelling_key(str(user))]
    remedy = f"Did you mean {similar[0]!r}?" if similar else "Run 'periprep gallery list' for the IDs."
    raise InputError(f"{gallery} has no subject {user!r}. {remedy}", "unknown_user")


def normalize_sessions(values: Sequence[str]) -> list[str | None]:
    """Return one spelling for each session: ISO 8601 for a date that has only one interpretation."""
    sessions = list(map(normalize_value, values))
    distinct = sorted(set(filter(None, sessions)))
    try:
        interpretations = parse_session_dates(distinct)
    except InputError:  # only `rank_sessions` depends on the order
        interpretations = []
    dates = interpretations[0] if len(interpretations) == 1 else {}
    spellings: dict[object, str] = {}
    normalized = {}
    for session in distinct:
        date = dates.get(session)
        normalized[session] = spellings.setdefault(_get_session_key(session, date), (date and date.iso_text) or session)
    return [session and normalized[session] for session in sessions]


def rank_sessions(sessions: Sequence[str]) -> list[int]:
    """Return each session's position in time: by date, or else with S2 before S10. Raise if that is ambiguous."""
    rankings = []
    for dates in parse_session_dates(sessions) or [{}]:
        keys = [_get_session_key(session, dates.get(session)) for session in sessions]
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        rankings.append([ranks[key] for key in keys])
    for ranking in rankings[1:]:
        if moved := [session for session, a, b in zip(sessions, rankings[0], ranking, strict=True) if a != b]:
            raise InputError(
                f"The order of the sessions {' and '.join(moved[:2])} is ambiguous: it depends on which field is the "
                "day and which the month or year. Write the dates as YYYY-MM-DD."
            )
    return rankings[0]


def _get_session_key(session: str, date: SessionDate | None) -> tuple[tuple[int, ...], tuple[str | int, ...]]:
    text = date.other_text if date else session
    return date.fields if date else (), _get_spelling_key(re.sub(r"(?<=[^\W\d_])[ _-](?=\d)", "", text))


def _get_spelling_key(text: str) -> tuple[str | int, ...]:
    """Ignore case, character width, quotes and leading zeros, and sort S2 before S10."""
    parts: list[str | int] = _DIGITS.split(_QUOTES_AND_JOINERS.sub("", unicodedata.normalize("NFKC", text).casefold()))
    parts[1::2] = map(int, parts[1::2])
    return tuple(parts)
