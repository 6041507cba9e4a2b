"""A table's crop and split settings.

They are stored in the file's metadata and in a column, because most dataframe libraries discard metadata.
"""

import json
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from periprep.enums import FaceSelection, IdentityUnit, SplitProtocol
from periprep.errors import InputError
from periprep.formats.crop_config import CropConfig
from periprep.formats.documents import Record
from periprep.formats.migrations import CROP_TABLE

SETTINGS_COLUMN = "periprep_settings"
_METADATA_KEY = "periprep"
_PANDAS_METADATA_KEY = b"PANDAS_ATTRS"  # pandas exposes this key as `attrs`


class SplitConfig(Record, frozen=True):
    protocol: SplitProtocol | None  # None, like `seed`, if the manifest has lost its settings
    identity: IdentityUnit
    seed: int | None
    fold_count: int | None = msgspec.field(name="folds")
    test_fraction: float | None
    fold: int | None


type TableSettings = tuple[CropConfig, SplitConfig | None]


def attach_settings(rows: pa.Table, config: CropConfig, split_config: SplitConfig | None) -> pa.Table:
    split = split_config.to_document() if split_config else {}
    document = CROP_TABLE.add_version({"crop": config.to_document(), "split": split})
    text = json.dumps(document).encode()
    # Built from buffers, because pyarrow's other constructors import pandas.
    offsets, zeros = pa.py_buffer(np.array([0, len(text)], np.int32)), pa.py_buffer(np.zeros(len(rows), np.int32))
    dictionary = pa.Array.from_buffers(pa.string(), 1, [None, offsets, pa.py_buffer(text)])
    column = pa.DictionaryArray.from_buffers(
        pa.dictionary(pa.int32(), pa.string()), len(rows), [None, zeros], dictionary
    )
    metadata = {_METADATA_KEY: text, _PANDAS_METADATA_KEY: json.dumps({_METADATA_KEY: document})}
    return rows.append_column(SETTINGS_COLUMN, column).replace_schema_metadata(metadata)


def parse_settings(text: str, path: Path) -> TableSettings:
    return _convert_document(json.loads(text), path)


def find_metadata_settings(metadata: dict[bytes, bytes], path: Path) -> TableSettings | None:
    text = metadata.get(_METADATA_KEY.encode())
    document = json.loads(text) if text else json.loads(metadata.get(_PANDAS_METADATA_KEY, "{}")).get(_METADATA_KEY)
    return None if document is None else _convert_document(document, path)


def merge_settings(settings: list[TableSettings], path: Path) -> TableSettings:
    """Rows of several tables can be combined if their crop settings and their identity unit are equal."""
    selections = {config.faces for config, _ in settings}
    if len(selections) > 1:  # the selection does not affect a crop's pixels, and the default one never guesses
        settings = [(config.replace_fields(faces=FaceSelection.ONE), split) for config, split in settings]
    values = [
        {*config.to_document().items(), ("identity", split.identity if split else IdentityUnit.SUBJECT)}
        for config, split in settings
    ]
    if differences := sorted(set.union(*values) - set.intersection(*values)):
        listing = ", ".join(f"{key} {value}" for key, value in differences)
        raise InputError(f"{path} combines rows with different settings ({listing}). Keep the rows of one setting.")
    config, split = settings[0]
    is_single_split = all(other == split for _, other in settings)
    return config, split if is_single_split or not split else build_unknown_split(split.identity)


def build_unknown_split(identity: IdentityUnit) -> SplitConfig:
    return SplitConfig(None, identity, None, None, None, None)


def _convert_document(stored: dict[str, Any], path: Path) -> TableSettings:
    document = CROP_TABLE.migrate(stored, path)
    split_config = msgspec.convert(document["split"], SplitConfig) if document["split"] else None
    return msgspec.convert(document["crop"], CropConfig), split_config
