"""Missing values, spellings and dates in subject and session labels."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

import periprep
from periprep.sources.labels import normalize_sessions, normalize_subject_ids, rank_sessions


@pytest.mark.parametrize("normalize", [normalize_subject_ids, normalize_sessions])
def test_missing_value_markers_are_null_but_names_survive(normalize):
    markers = ["NA", "#N/A", "NULL", "NaN", "nan", "n/a", "None", "<NA>", "#REF!", "-", " ", "\u200b"]
    assert normalize([*markers, "Na", "Nan", "Null"]) == [None] * len(markers) + ["Na", "Nan", "Null"]


def test_equivalent_subject_spellings_are_merged():
    values = ["Ann Berg", "Ann\xa0Berg", " Ann  Berg\u200b", "2", "2.0", "007", '="007"', "1.1", "1.10"]
    assert normalize_subject_ids(values) == ["Ann Berg"] * 3 + ["2", "2", "007", "007", "1.1", "1.10"]


@pytest.mark.parametrize("spellings", [("Ann", "ann"), ("001", "1"), ("P01", "p1"), ("ann", 'ann"')])
def test_possibly_equal_subject_spellings_are_rejected(spellings):
    with pytest.raises(periprep.InputError, match="'{}' and '{}'".format(*spellings)):
        normalize_subject_ids(["bob", *spellings])


def test_subject_id_in_scientific_notation_is_rejected():
    with pytest.raises(periprep.InputError, match="rounded by a spreadsheet"):
        normalize_subject_ids(["1.23457E+11"])


def test_equivalent_session_spellings_are_merged():
    assert normalize_sessions(["s1", "S1", "s 01", "S2", "3", "3.0"]) == ["S1", "S1", "S1", "S2", "3", "3"]


DATE_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y_%m_%d", "%Y年%m月%d日", "%Y-%m-%dT00:00:00Z", "%Y-%m-%d 00:00:00.000"),
    *("%d/%m/%Y", "%d.%m.%Y", "%d. %m. %Y", "%d%m%Y", "%d/%m/%y", "%m/%d/%Y", "%m-%d-%y", "%m/%d/%Y 12:00:00 AM"),
    *("%d-%b-%y", "%d%b%Y", "%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y", "%dth of %B %Y", "%Y-%b-%d", "%a %b %d 0:00 %Y"),
]


@pytest.mark.parametrize("date_format", DATE_FORMATS)
def test_dates_are_normalized_to_iso_8601(date_format):
    dates = [date(2024, 1, 28), date(2024, 11, 3), date(2023, 12, 20)]
    sessions = [value.strftime(date_format) for value in dates]
    assert normalize_sessions(sessions) == list(map(str, dates))
    assert rank_sessions(sessions) == [1, 2, 0]


@given(dates=st.lists(st.dates(date(2021, 1, 1), date(2024, 12, 31)), min_size=2, max_size=4, unique=True))
def test_dates_are_ranked_correctly_or_rejected_as_ambiguous(dates):
    for date_format in DATE_FORMATS:
        try:
            ranks = rank_sessions(normalize_sessions([value.strftime(date_format) for value in dates]))
        except periprep.InputError:
            assert date_format.startswith(("%d", "%m"))
            assert "%y" in date_format or all(value.day <= 12 for value in dates)
        else:
            assert ranks == [sorted(dates).index(value) for value in dates]


@pytest.mark.parametrize(
    "sessions",
    [
        ["S2", "s10"],
        ["set 2", "test 1"],
        ["20240131", "20240132"],
        ["March", "April"],
        ["Dec-23", "Apr-24"],
        ["9-Mar", "2-Apr"],
        ["12/2023", "01/2024"],
        ["Q4 2023", "Q1 2024"],
        ["Spring 2024", "Autumn 2024"],
        ["28. März 2024", "3 déc. 2024"],
        ["visit 28-01-2024", "control 03-11-2024"],
        ["1/28/2024 9:30 AM", "1/28/2024 1:00 PM"],
        ["2024-01-28T10:00+02:00", "2024-01-28T09:00+00:00"],
        ["2024-01-28", "45400", "30/11/2024"],
        ["01/02/2024", "01/03/2024"],
    ],
)
def test_sessions_are_ranked_in_time(sessions):
    assert rank_sessions(sessions) == rank_sessions(normalize_sessions(sessions)) == list(range(len(sessions)))


@pytest.mark.parametrize(
    ("sessions", "message"),
    [
        (["01/02/2024", "02/01/2024"], "01/02/2024 and 02/01/2024 is ambiguous"),
        (["24-01-28", "24-11-03"], "is ambiguous"),
        (["December", "January"], "without a year"),
        (["28/01/2024", "01/29/2024"], "01/29/2024 cannot be read"),
        (["28/01/2024", "31/02/2024"], "31/02/2024 cannot be read"),
        (["2024-01-28", "baseline"], "baseline cannot be read"),
        (["2024-01-28", "January 2024"], "different precision"),
    ],
)
def test_ambiguous_session_order_is_rejected(sessions, message):
    assert len(set(normalize_sessions(sessions))) == len(sessions)
    with pytest.raises(periprep.InputError, match=message):
        rank_sessions(sessions)
