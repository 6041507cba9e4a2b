"""Committed files that are generated from the demo. Run this module to regenerate them."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import periprep
from periprep.formats.crop_table import read_crop_table
from periprep.formats.migrations import CROP_TABLE
from periprep.formats.schema import MANIFEST_SCHEMA
from periprep.formats.table_settings import SETTINGS_COLUMN
from tests.support import ROOT, read_dataframe, read_rgb, write_file

SCHEMA, EXAMPLE = ROOT / "manifests" / "schema.json", ROOT / "manifests" / "example.parquet"


def build_schema_document():
    return {
        "format_version": CROP_TABLE.version,
        "columns": {column.name: str(column.type) for column in MANIFEST_SCHEMA} | {SETTINGS_COLUMN: "string"},
    }


def build_example_table(demo):
    table = read_crop_table(demo / "manifest.parquet")
    return table.take(table.is_in("user_id", "000", "001"))


def render_demo_image(demo):
    """Three drawn faces with their landmarks, each beside its two stored crops."""
    panels = []
    for _, eyes in list(read_dataframe(demo / "out").groupby("source"))[:30:10]:
        image = read_rgb(demo / "raw" / eyes.source.iloc[0]).copy()
        for landmarks, color in zip(eyes.landmarks, [(255, 150, 0), (0, 170, 255)], strict=True):
            for point in landmarks.reshape(-1, 2).round().astype(int).tolist():
                cv2.circle(image, point, 2, color, -1, cv2.LINE_AA)
        crops = [read_rgb(demo / "out" / name).copy() for name in eyes.crop]
        for crop, side in zip(crops, eyes.side, strict=True):
            cv2.putText(crop, side, (3, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
        face_rgb = cv2.resize(image[40:360, 80:320], (168, 224), interpolation=cv2.INTER_AREA)
        panels += [face_rgb, np.vstack(crops), np.full((224, 12, 3), 255, np.uint8)]
    return np.hstack(panels[:-1])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        demo_directory = periprep.demo(Path(directory)).folder
        SCHEMA.write_text(json.dumps(build_schema_document(), indent=2) + "\n")
        replace(build_example_table(demo_directory), path=EXAMPLE).write()
        write_file(ROOT / "docs" / "demo.png", render_demo_image(demo_directory), optimize=True)
