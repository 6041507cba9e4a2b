"""LaTeX tables that need no package, and compile with any engine."""

import re
import unicodedata

_ESCAPES = (
    {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "×": r"$\times$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", **{char: f"\\{char}" for char in "&%$#_{}"}}
    | {"[": "{[}", "*": "{*}", "`": r"\`{}", '"': "''", "ß": r"\ss{}", "ø": r"\o{}", "°": r"$^\circ$"}
)
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
# The largest font size at which a row of this many characters fits the text width of the article class.
_FONT_SIZES = ((72, r"\normalsize"), (86, r"\footnotesize"), (96, r"\scriptsize"))
_MAX_ROWS = 44  # of one float; more would overflow a page


def escape_latex(text: str) -> str:
    """A character that LaTeX's default fonts lack appears as its code point."""

    def escape_character(character: str) -> str:
        if character in _ESCAPES or " " <= character <= "~":
            return _ESCAPES.get(character, character)
        base, *marks = list(unicodedata.normalize("NFD", character))
        if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
            return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
        return " " if character.isspace() else f"{{[}}U+{ord(character):04X}]"

    return re.sub("-(?=-)", "-{}", "".join(map(escape_character, unicodedata.normalize("NFC", text))))


def format_latex_table(title: str, rows: list[list[str]]) -> str:
    """The first row is the header."""
    width = sum(max(map(len, column)) + 1 for column in zip(*rows, strict=True))
    size = next((size for max_width, size in _FONT_SIZES if width <= max_width), r"\tiny")
    header, *body = (" & ".join(map(escape_latex, row)) + r" \\" for row in rows)
    row_count = _MAX_ROWS * 2 if size == r"\tiny" else _MAX_ROWS
    lines = []
    for start in range(0, len(body), row_count):
        caption = escape_latex(title) + ", continued" * (start > 0)
        lines += [r"\begin{table}", rf"\caption{{{caption}}}", rf"\centering{size}\setlength{{\tabcolsep}}{{2.5pt}}"]
        lines += [r"\makebox[\linewidth]{%"]  # a table that is still too wide extends into both margins
        lines += [rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}", r"\hline", header, r"\hline"]
        lines += [*body[start : start + row_count], r"\hline", r"\end{tabular}}", r"\end{table}"]
    return "\n".join(lines)
