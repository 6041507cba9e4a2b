"""Conversion between JSON files, plain documents and typed records."""

import json
from pathlib import Path
from typing import Any, Self

import msgspec

from periprep.atomic_io import write_atomically


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A stored record. Field names are stored keys: to rename a field, keep its key with `field(name=...)`."""

    def to_document(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))

    def replace_fields(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


def write_json(path: Path, document: Any) -> None:
    write_atomically(path, json.dumps(document, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
