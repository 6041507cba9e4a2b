import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def eyes(tmp_path, monkeypatch):
    """In the working directory: labels.csv for 12 subjects with 4 images, and eyes.parquet, which lacks 2 images."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rows = [
        (f"s{s:02}/s{s:02}_{n:04}.jpg", f"s{s:02}", "yes" if n > 2 else "No") for s in range(12) for n in (1, 2, 3, 4)
    ]
    labels = pd.DataFrame(rows, columns=["source", "user", "mask"])
    labels.rename(columns={"source": "file"}).to_csv("labels.csv", index=False)
    table = labels.merge(pd.DataFrame({"side": ["L", "R"]}), how="cross")
    vectors = rng.normal(size=(12, 1, 2, 8)) + rng.normal(size=(12, 4, 2, 8))
    table["embedding"] = list(vectors.reshape(-1, 8) / np.linalg.norm(vectors, axis=3).reshape(-1, 1))
    table = table[~table.source.isin(labels.source[[3, 6]])].reset_index(drop=True)
    table[["source", "side", "embedding"]].to_parquet("eyes.parquet")
    return table
