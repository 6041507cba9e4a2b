"""Text formatting for messages and reports."""

from collections.abc import Mapping, Sequence


def format_truncated_list(values: Sequence[object], limit: int = 3) -> str:
    text = ", ".join(str(value) for value in values[:limit])
    return f"{text} and {len(values) - limit:,} more" if len(values) > limit else text


def format_count(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_status_counts(counts: Mapping[str, int]) -> str:
    return f"Eyes: {', '.join(f'{count:,} {status}' for status, count in counts.items())}."


def format_percent(fraction: float | None, interval: Sequence[float] | None = None) -> str:
    if fraction is None:
        return "n/a"
    text = f"{round(fraction * 100, 2):g}%" if fraction >= 0.001 else f"{float(f'{fraction * 100:.2g}'):g}%"
    return f"{text} ({format_percent(interval[0])} to {format_percent(interval[1])})" if interval else text


def escape_csv_formula(text: str) -> str:
    """A leading apostrophe prevents a spreadsheet from evaluating the cell."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@", "'")) or text[:1] in "\t\r" else text
