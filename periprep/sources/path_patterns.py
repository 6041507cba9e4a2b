"""Labels from paths, by a pattern such as `{user}_{session}_*.jpg`."""

import re

from periprep.errors import InputError
from periprep.sources.labels import IS_LEFT_BY_NAME, Label, normalize_unicode

_FIELDS = ("user", "session", "capture", "side")
_TOKENS = re.compile(r"\{(?P<field>\w*)(?::(?P<regex>(?:[^{}]|\{[^{}]*\})+))?\}|\*\*/|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:[^/]+/)*", "*": "[^/]*", "?": "[^/]", "\\": "/"}


class PathPattern:
    """Matches the trailing components of a path, ignoring case. Fields match lazily."""

    def __init__(self, text: str) -> None:
        self._text = text
        try:
            self._lazy_regex, self._greedy_regex = (_compile_pattern(text, field) for field in ("[^/]+?", "[^/]+"))
        except re.error as error:
            raise InputError(f"--pattern {text} contains an invalid regular expression: {error}.") from None
        if not self._lazy_regex.groupindex:
            raise InputError(f"--pattern {text} has no fields. Add {{user}} at the position of the subject ID.")

    def parse_label(self, source: str) -> Label | None:
        match = self._lazy_regex.search(normalize_unicode(source))
        if match is None:
            return None
        fields = match.groupdict()
        if "*" not in self._text and (greedy_fields := self.find_ambiguous_match(source)):
            raise InputError(
                f"--pattern {self._text} is ambiguous for {source}: {fields} or {greedy_fields}.\n"
                "Constrain a field, as in {session:[0-9]+}, or use --labels."
            )
        is_left = IS_LEFT_BY_NAME.get(fields.get("side", "").lower())
        return Label(fields.get("user"), fields.get("session"), fields.get("capture"), is_left)

    def find_ambiguous_match(self, source: str) -> dict[str, str] | None:
        """Return the fields of the greedy match if they differ from those of the lazy match."""
        lazy, greedy = (regex.search(normalize_unicode(source)) for regex in (self._lazy_regex, self._greedy_regex))
        return greedy.groupdict() if lazy and greedy and lazy.groupdict() != greedy.groupdict() else None


def _compile_pattern(text: str, default_field_regex: str) -> re.Pattern[str]:
    parts, defined_fields = [], set()
    for token in _TOKENS.finditer(normalize_unicode(text).removeprefix("./")):
        field = token["field"] and token["field"].lower()
        if field is None:
            parts.append(_WILDCARDS.get(token[0]) or re.escape(token[0]))
        elif field not in _FIELDS:
            raise InputError(f"{token[0]} is not a field of --pattern. The fields are {', '.join(_FIELDS)}.")
        elif field in defined_fields:
            parts.append(f"(?P={field})")
        else:
            defined_fields.add(field)
            regex = token["regex"] or ("left|right|l|r" if field == "side" else default_field_regex)
            parts.append(f"(?P<{field}>{regex})")
    return re.compile(f"(?:^|/){''.join(parts)}\\Z", re.IGNORECASE)
