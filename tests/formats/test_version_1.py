"""Everything that format version 1 stored opens, and gives the results that it gave."""

import json

import numpy as np
import pandas as pd
import pytest

import periprep

RECIPES = ["tuned", "paper"]


def test_decisions_are_reproduced(v1_directory):
    for expected in json.loads((v1_directory / "decisions.json").read_text()):
        decision = periprep.verify(expected["run"], expected["first"], expected["second"])
        assert (decision.match, decision.threshold) == (expected["match"], expected["threshold"])
        assert decision.score == pytest.approx(expected["score"], abs=0.1)  # the landmarks have moved since


@pytest.mark.parametrize("recipe", RECIPES)
def test_embeddings_are_reproduced_and_serve_as_a_gallery(recipe, v1_directory):
    expected = pd.read_parquet(f"{recipe}-embeddings.parquet")
    actual = pd.read_parquet(periprep.embed(f"runs/{recipe}", "out").path)
    actual = expected[["source", "side"]].merge(actual)
    assert np.stack(actual.embedding) == pytest.approx(np.stack(expected.embedding), abs=1e-4)
    best = periprep.identify(f"runs/{recipe}", f"{recipe}-embeddings.parquet", "raw/002/0.jpg").candidates[0]
    assert (best.user_id, best.source) == ("002", "002/0.jpg")


@pytest.mark.parametrize("recipe", RECIPES)
def test_metrics_are_reproduced(recipe, v1_directory):
    expected = json.loads((v1_directory / "runs" / recipe / "metrics.json").read_text())
    actual = periprep.evaluate(f"runs/{recipe}", output="result").metrics
    for key in ("eer", "eer_same_side", "eer_fused", "auc", "d_prime", "rank1", "cmc"):
        assert actual[key] == pytest.approx(expected[key], abs=1e-4)
    for key in ("counts", "counts_same_side", "counts_fused"):
        assert actual[key]["impostor_pairs"] == expected[key]["impostor_pairs"]
        assert actual[key]["at_eer"] == pytest.approx(expected[key]["at_eer"], abs=1e-4)


def test_crop_directory_resumes_and_splits_identically(v1_directory):
    expected_crops = pd.read_parquet("out/crops.parquet")
    assert periprep.crop("raw", "out").cropped_now == 0
    pd.testing.assert_frame_equal(pd.read_parquet("out/crops.parquet")[expected_crops.columns], expected_crops)
    expected_manifest = pd.read_parquet("manifest.parquet")
    periprep.split("out", output="new.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("new.parquet")[expected_manifest.columns], expected_manifest)
    assert periprep.inspect("manifest.parquet").statuses == {"ok": 160}
    assert len(periprep.ManifestDataset("manifest.parquet", "test")) == 30
