"""Metadata hook: takes the requirements from the full package, so that they are written once."""

import re
import tomllib
from pathlib import Path

from hatchling.metadata.plugin.interface import MetadataHookInterface


def get_package_name(requirement: str) -> str:
    return re.split(r"[^\w-]", requirement)[0]


class LightMetadataHook(MetadataHookInterface):
    def update(self, metadata: dict) -> None:
        project = tomllib.loads((Path(self.root).parent / "pyproject.toml").read_text())["project"]
        optional = (item for items in project["optional-dependencies"].values() for item in items)
        metadata["dependencies"] = [
            *(item for item in project["dependencies"] if get_package_name(item) not in self.config["omit"]),
            *(item for item in optional if get_package_name(item) in self.config["add"]),
        ]
        metadata |= {key: project[key] for key in ("requires-python", "scripts")}
