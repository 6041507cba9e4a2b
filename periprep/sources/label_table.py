"""Labels from a table with a header."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from periprep.errors import InputError
from periprep.formats.frames import get_frame_source, split_frame_source
from periprep.formatting import format_truncated_list
from periprep.sources.exclusions import Exclusions, parse_excluded_sides
from periprep.sources.header_tables import FILE_HEADER_PATTERNS, HEADER_SUFFIX, HeaderTable, Row, TableFormat
from periprep.sources.labels import IS_LEFT_BY_NAME, Label, normalize_attribute, normalize_value

_HEADER_PATTERNS = {
    "file": FILE_HEADER_PATTERNS,
    "user": [
        *(f"{name}(id)?" for name in ("user", "person", "subject")),
        f"(user|person|subject|participant|identity|individual){HEADER_SUFFIX}",
        f"(label|class){HEADER_SUFFIX}|(full)?name",
    ],
    "session": ["session(id)?", f"(session|visit){HEADER_SUFFIX}", "(session|visit)date|dateofvisit|.*session"],
    "capture": [f"capture{HEADER_SUFFIX}"],
    "side": ["side"],
    "exclude": ["excluded?"],
}
_FORMAT = TableFormat(_HEADER_PATTERNS, [["user"], ["exclude"]], "file,user,session")


class LabelTable(NamedTuple):
    labels: dict[str, Label] | None  # by source; None if the table only excludes
    exclusions: Exclusions  # of every listed file, if the table has that column
    notes: list[str]


def read_label_table(path: Path, directory: Path, sources: Sequence[str], *, keep_missing: bool = False) -> LabelTable:
    """With `keep_missing`, every listed file is a source."""
    table = HeaderTable(path, _FORMAT, directory, sources)
    labels: dict[str, tuple[int, Label]] = {}
    attributes, unmatched, exclusions, has_subjects = table.other_columns, [], dict[str, str](), True
    for row_number, match, row in table.iter_rows():
        has_subjects, location = "user" in row, f"{path}, row {row_number}"
        if not (match or (keep_missing and normalize_value(row.get("user", "")))):
            unmatched.append(row["file"])
            continue
        source, label = match or row["file"], _parse_label(row, attributes, location)
        if "exclude" in row:
            if "side" in row and not has_subjects:
                raise InputError(f"{path} has a side column, but no user column. Write L or R in exclude instead.")
            image = get_frame_source(source, split_frame_source(row["file"])[1])
            sides = exclusions.get(image, "") + parse_excluded_sides(row["exclude"], location)
            exclusions[image] = "".join(sorted(set(sides)))
        first_number, first = labels.get(source, (row_number, label))
        if first._replace(attributes=label.attributes) != label:
            raise InputError(f"{path}: rows {first_number} and {row_number} conflict for {source}. Remove one.")
        agreed = (a if a == b else (a[0], None) for a, b in zip(first.attributes, label.attributes, strict=True))
        labels[source] = first_number, label._replace(attributes=tuple(agreed))
    notes = table.describe_missing_files(unmatched)
    if labels and not has_subjects:
        return LabelTable(None, exclusions, notes)
    if attributes:
        notes.insert(0, f"Other columns of {path}, kept as text: {format_truncated_list(attributes, 10)}.")
    return LabelTable({source: label for source, (_, label) in labels.items()}, exclusions, notes)


def _parse_label(row: Row, attributes: list[str], location: str) -> Label:
    subject, session, capture, side = (normalize_value(row.get(name, "")) for name in list(_HEADER_PATTERNS)[1:5])
    if side and side.lower() not in IS_LEFT_BY_NAME:
        raise InputError(f"{location}: side must be L, R, left or right, got {side!r}.")
    values = tuple((name, normalize_attribute(row[name])) for name in attributes)
    return Label(subject, session, capture, IS_LEFT_BY_NAME.get((side or "").lower()), values)
