from dataclasses import replace

import pytest

from periprep.training.recipes import RECIPES


@pytest.fixture
def manifest(v1_directory, monkeypatch):
    for name in RECIPES:
        monkeypatch.setitem(RECIPES, name, replace(RECIPES[name], input_size=32))
    return "manifest.parquet"
