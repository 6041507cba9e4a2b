"""Self-contained HTML pages: autoescaped templates, with images and plots as data URIs."""

import base64
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from periprep.atomic_io import write_atomically
from periprep.enums import Flip
from periprep.formats.crop_files import CropReader
from periprep.formats.crop_table import CropTable
from periprep.formatting import format_percent
from periprep.types import Pixels

THUMBNAIL_SIZE = 112


def write_page(path: Path, template: str, **context: Any) -> None:
    loader = jinja2.PackageLoader("periprep.reports")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"percent": format_percent, "count": "{:,}".format}
    write_atomically(path, environment.get_template(template).render(context))


def encode_image_uri(rgb: Pixels) -> str:
    _, jpeg = cv2.imencode(".jpg", np.ascontiguousarray(rgb[..., ::-1]), (cv2.IMWRITE_JPEG_QUALITY, 88))
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.data).decode()}"


def attach_thumbnails(pairs: list[dict[str, Any]], table: CropTable) -> list[dict[str, Any]]:
    """Add each eye's unflipped crop as `uri`."""
    table = table.filter_by("source", *{eye["source"] for pair in pairs for eye in pair["eyes"]})
    keys, reader = (
        zip(table.to_list("source"), table.to_list("side"), strict=True),
        CropReader(table, Flip.NONE, THUMBNAIL_SIZE),
    )
    uris = {key: encode_image_uri(reader[index]) for index, key in enumerate(keys)}
    return [
        pair | {"eyes": [eye | {"uri": uris[eye["source"], eye["side"]]} for eye in pair["eyes"]]} for pair in pairs
    ]


def can_plot() -> bool:
    """The light install has no Matplotlib."""
    return find_spec("matplotlib") is not None
