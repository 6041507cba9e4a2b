"""Dates in session labels. The order of day, month and year is inferred from the whole column, never from one value."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from periprep.errors import InputError
from periprep.formatting import format_truncated_list

# English, German, French, Spanish, Italian, Portuguese, Dutch and Scandinavian, without accents; and seasons.
_MONTH_NAMES = (
    "january januar janner janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz maerz mrz mars marzo marco maart mrt marts spring",
    "april avril abril aprile",
    "may mai mayo maggio maio mei maj",
    "june juni juin junio giugno junho summer",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus augusti",
    "september septembre septiembre settembre setembro autumn fall",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro desember",
)
_TIME = re.compile(
    r"(?:(?<=\d)t|\bat |(?<![\d:]))(?P<time>(?:\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?|\d\d? ?[ap]m\b))"
    r"(?P<zone> ?(?:z|utc|gmt)\b)?(?P<offset> ?[+-]\d\d(?::?\d\d)?)?"
)
_FILLER_WORDS = re.compile(
    r"(?<=\d)(?:st|nd|rd|th|er)\b|\b(?:of|de|the)\b|[年月日년월일]"
    r"|\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b"
)
_YEAR, _NUMBER, _MONTH, _GAP = r"((?:19|20)\d\d)", r"(\d\d?)", r"<(\d+)>", r"[\s_./,'-]"
_ANY_MONTH = rf"(?:{_GAP}*<|{_GAP}+(?=\d))(\d\d?)(?:>{_GAP}*|{_GAP}+)"


class _Form(NamedTuple):
    regex: str
    orders: tuple[str, ...]  # the meaning of the regex's groups if dates are day-first, month-first or year-first
    is_certain: bool = False  # whether a match can only be a date


_FORMS = (
    _Form(rf"{_YEAR}{_ANY_MONTH}{_NUMBER}", ("ymd",) * 3, True),
    _Form(rf"{_NUMBER}{_GAP}*{_MONTH}{_GAP}*{_YEAR}", ("dmy",) * 3, True),
    _Form(rf"{_MONTH}{_GAP}*{_NUMBER}{_GAP}+(\d{{4}}|\d\d)", ("mdy",) * 3, True),
    _Form(rf"{_NUMBER}{_GAP}*{_MONTH}{_GAP}*(\d\d)", ("dmy",) * 3, True),
    _Form(rf"{_NUMBER}{_GAP}+{_NUMBER}{_GAP}+{_YEAR}", ("dmy", "mdy", ""), True),
    _Form(rf"{_NUMBER}[./-]{_NUMBER}[./-](\d\d)", ("dmy", "mdy", "ymd")),
    _Form(rf"{_YEAR}([01]\d)([0-3]\d)", ("ymd",) * 3),
    _Form(rf"{_NUMBER}(\d\d){_YEAR}", ("dmy", "mdy", "")),
    _Form(r"^(\d\d)(\d\d)(\d\d)$", ("dmy", "mdy", "ymd")),
    _Form(rf"{_MONTH}{_GAP}*{_YEAR}", ("my",) * 3, True),
    _Form(rf"{_YEAR}{_GAP}*{_MONTH}", ("ym",) * 3, True),
    _Form(rf"{_MONTH}(?:-| ?')(\d\d)", ("my",) * 3),  # Excel's Jan-24
    _Form(rf"{_MONTH}{_GAP}*{_NUMBER}", ("md",) * 3),
    _Form(rf"{_NUMBER}{_GAP}*{_MONTH}", ("dm",) * 3),
    _Form(_MONTH, ("m",) * 3),
    _Form(rf"^{_NUMBER}[./-]{_YEAR}", ("my",) * 3),
    _Form(rf"{_YEAR}[./-]{_NUMBER}$", ("ym",) * 3),
    _Form(rf"^{_NUMBER}(?:/|\.(?=\d+\.)){_NUMBER}\.?$", ("dm", "md", "")),
    _Form(_YEAR, ("y",) * 3),  # as in Q4 2023
)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


class SessionDate(NamedTuple):
    fields: tuple[int, ...]  # year to microsecond; 0 where the label has no such field
    other_text: str
    iso_text: str | None  # set if the label is a complete date and nothing else


class _Match(NamedTuple):
    form: _Form
    numbers: tuple[str, ...]
    other_text: str
    time: re.Match[str] | None


def parse_session_dates(sessions: Sequence[str]) -> list[dict[str, SessionDate]]:
    """Return every interpretation under which all sessions are dates, or none if they are not dates."""
    matches = {session: _match_date(session) for session in sessions}
    example = next((session for session, match in matches.items() if match and match.form.is_certain), None)
    if example:  # a spreadsheet exports a cell that has lost its date format as a day count
        for session in filter(re.compile(r"[2-6]\d{4}(\.\d+)?").fullmatch, sessions):
            matches[session] = _match_date(str(_SPREADSHEET_EPOCH + timedelta(seconds=round(float(session) * 86400))))
    has_zones = len({match.time["offset"] for match in matches.values() if match and match.time}) > 1
    candidates = [
        {session: date for session, match in matches.items() if match and (date := _build_date(match, i, has_zones))}
        for i in range(3)
    ]
    valid = [dates for dates in candidates if dates and len(dates) == len(matches)]
    if not valid:
        _check_not_dates(sessions, candidates, example)
        return []
    if valid[-1] is candidates[2] and _compute_year_span(valid[-1]) > _compute_year_span(valid[0]):
        valid.pop()  # 15/01/24 and 03/11/24 are in one year, and not in 2015 and 2003
    _check_precision(valid[0])
    return [dates for index, dates in enumerate(valid) if dates not in valid[:index]]


def _match_date(session: str) -> _Match | None:
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", session).casefold())
    text = re.sub("[\u2010-\u2015]", "-", unicodedata.normalize("NFC", text))
    text = re.sub(r"\b([ap])\. ?m\.?", r"\1m", re.sub(r"(?<=\d)([ap]\.)", r" \1", text))
    if time := _TIME.search(text):
        text = f"{text[: time.start()]} {text[time.end() :]}"
    text = re.sub(r"[a-z]{3,}", lambda word: _mark_month(word[0]), _FILLER_WORDS.sub(" ", text)).strip()
    for form in _FORMS:
        if match := re.search(rf"(?<![\d<]){form.regex}(?![\d>])", text):
            other_text = f"{text[: match.start()]} {text[match.end() :]}".strip(" _.,-'")
            return _Match(form, match.groups(), other_text, time)
    return None


@cache
def _mark_month(word: str) -> str:
    months = [number for number, names in enumerate(_MONTH_NAMES, start=1) if f" {word}" in f" {names}"]
    return f"<{months[0]}>" if len(months) == 1 else word


def _build_date(match: _Match, order_index: int, convert_to_utc: bool) -> SessionDate | None:
    if not (order := match.form.orders[order_index]):
        return None
    fields = dict(zip(order, map(int, match.numbers), strict=True))
    if (year := fields.get("y", 2000)) < 100:
        year += 2000 if year < 69 else 1900
    with suppress(ValueError):
        moment = datetime(year, fields.get("m", 1), fields.get("d", 1))
        if match.time:
            from dateutil.parser import parse

            moment = parse(match.time["time"] + (match.time["offset"] or ""), default=moment)
            moment = (moment.astimezone(UTC) if convert_to_utc and moment.tzinfo else moment).replace(tzinfo=None)
        date = [getattr(moment, name) * (name[0] in order) for name in ("year", "month", "day")]
        is_complete = all(date) and not match.other_text and not match.form.regex.startswith("^")
        iso_text = str(moment).removesuffix(" 00:00:00") if is_complete else None
        return SessionDate((*date, *moment.timetuple()[3:6], moment.microsecond), match.other_text, iso_text)
    return None


def _compute_year_span(dates: dict[str, SessionDate]) -> int:
    years = [date.fields[0] for date in dates.values()]
    return max(years) - min(years)


def _check_not_dates(sessions: Sequence[str], candidates: list[dict[str, SessionDate]], example: str | None) -> None:
    """Alphabetical order would be wrong for a column of dates with one invalid value."""
    dates = max(candidates, key=len)
    invalid = [session for session in sessions if session not in dates]
    is_mostly_dates = 2 * sum(bool(date.iso_text) and not text.isdigit() for text, date in dates.items()) >= len(
        sessions
    )
    if sessions and (example or is_mostly_dates):
        raise InputError(
            f"The sessions include dates, such as {next(iter(dates), example)}, but {format_truncated_list(invalid)} "
            "cannot be read as dates with the same field order. Write all of them as YYYY-MM-DD."
        )


def _check_precision(dates: dict[str, SessionDate]) -> None:
    examples = {tuple(map(bool, date.fields[:3])): session for session, date in dates.items()}
    if len(examples) > 1:
        first, second, *_ = examples.values()
        raise InputError(f"The sessions {first} and {second} are dates of different precision. Write YYYY-MM-DD.")
    if not any(date.fields[0] for date in dates.values()):
        # Calendar order is plausible only if the longest interval without a session includes the turn of the year.
        months = sorted(date.fields[1] for date in dates.values())
        if any(later - earlier > months[0] + 12 - months[-1] for earlier, later in pairwise(months)):
            raise InputError(
                f"The order of the sessions {format_truncated_list(list(dates))} is ambiguous without a year. "
                "Write the dates as YYYY-MM-DD."
            )
