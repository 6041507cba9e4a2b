"""Tables that users have filtered, reordered, joined or corrected."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import periprep
from periprep.comparison.fusion import EyeEmbeddings
from periprep.evaluation.evaluated_model import load_run_model
from periprep.evaluation.evaluator import evaluate_all_pairs
from periprep.evaluation.plan import ProtocolOptions, plan_evaluation
from periprep.formats.crop_table import read_crop_table
from periprep.formats.run_directory import open_run
from periprep.tables.image_tables import load_image_table
from periprep.tables.loading import load_manifest
from tests.support import read_dataframe, write_file

pytestmark = pytest.mark.usefixtures("v1_directory")


def write_without_metadata(dataframe, path, string_type=None):
    table = pa.Table.from_pandas(dataframe).replace_schema_metadata(None)
    types = {pa.string(): string_type, pa.large_string(): string_type}
    pq.write_table(table.cast(pa.schema((f.name, types.get(f.type) or f.type) for f in table.schema)), path)
    return path


def compute_metrics(path):
    model = replace(load_run_model(open_run("runs/tuned"), None, "cpu"), provenance=None)  # the splits are new
    plan = plan_evaluation(model, *load_image_table(Path(path)), ProtocolOptions())
    eyes = (
        plan.protocol.table.select("source", "side").rows.to_pandas().merge(pd.read_parquet("tuned-embeddings.parquet"))
    )
    embeddings = EyeEmbeddings.from_vectors(np.stack(eyes.embedding))
    return evaluate_all_pairs(plan, embeddings).metrics


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.integers(0, 2**32 - 1),
    protocol=st.sampled_from(["open-set", "kumari2020"]),
    string_type=st.sampled_from([pa.string(), pa.large_string(), pa.string_view()]),
    is_version_1=st.booleans(),
)
def test_edited_table_gives_results_of_same_rows_written_by_periprep(seed, protocol, string_type, is_version_1):
    rng, table = np.random.default_rng(seed), read_crop_table("out")
    is_kept = rng.random(len(table)) < rng.uniform(0.5, 1)
    replace(table.take(is_kept), path=Path("out/expected.parquet")).write()
    replace(table, path=Path("out/current.parquet")).write()
    rows = pd.read_parquet("out/crops.parquet" if is_version_1 else "out/current.parquet")
    sites = pd.DataFrame({"user_id": rows.user_id.unique()}).assign(site=lambda frame: "site " + frame.user_id)
    edited = rows[is_kept].merge(sites).sample(frac=1, random_state=seed)[rng.permutation([*rows.columns, "site"])]
    write_without_metadata(edited, "out/actual.parquet", string_type)
    for name in ("expected", "actual"):
        periprep.split(f"out/{name}.parquet", protocol=protocol, seed=seed, output=f"{name}.parquet", overwrite=True)
    actual = pd.read_parquet("actual.parquet")
    assert list(actual.pop("site")) == list("site " + actual.user_id)
    pd.testing.assert_frame_equal(actual, pd.read_parquet("expected.parquet"))
    assert compute_metrics("actual.parquet") == compute_metrics("expected.parquet")


@pytest.mark.parametrize("name", ["duckdb", "pd-merge", "polars", "polars-meta"])
def test_version_1_table_saved_by_other_libraries_is_split(name, data):
    path = write_file(Path("out/edited.parquet"), data / "faults" / "tables" / f"crops-{name}.parquet")
    [manifest] = periprep.split(path, output="edited.parquet").manifests
    assert read_crop_table(manifest).config == read_crop_table("out").config
    assert set(pq.read_schema(path).names) < set(pq.read_schema(manifest).names)
    assert len(read_dataframe(manifest)) == (read_dataframe(path).status == "ok").sum()


@pytest.mark.parametrize(
    "options",
    [{"roi": "wide", "flip": "h", "mirrored": True}, {"roi": "tight", "size": 48}, {"roi": "frontal", "flip": "none"}],
)
def test_version_1_settings_are_recovered_from_crops_alone(options):
    expected = read_crop_table(periprep.crop("raw/000", "single", **options).table).config
    shutil.rmtree("single/.periprep")
    rows = pd.read_parquet("single/crops.parquet").drop(columns="periprep_settings")
    assert read_crop_table(write_without_metadata(rows, "single/crops.parquet")).config == expected
    with pytest.raises(periprep.InputError, match="none of its crops"):
        read_crop_table(write_without_metadata(rows, "elsewhere.parquet"))


def test_rows_with_different_settings_are_rejected():
    tight = pd.read_parquet(periprep.crop("raw/000", "tight", roi="tight").table)
    write_without_metadata(pd.concat([pd.read_parquet("out/crops.parquet"), tight]), "out/mixed.parquet")
    with pytest.raises(periprep.InputError, match="roi tight, roi wide"):
        periprep.inspect("out/mixed.parquet")


def test_classes_follow_corrected_subject_ids():
    rows = pd.read_parquet("manifest.parquet").query("split == 'test'")
    first, second, _ = rows.user_id.unique()
    rows.assign(user_id=rows.user_id.replace(second, first)).to_parquet("merged.parquet")
    # Per side, 10 crops of one subject and 5 of another.
    assert compute_metrics("merged.parquet")["counts"]["genuine_pairs"] == 2 * (45 + 10)


@pytest.mark.parametrize(("identity", "class_count"), [("person", 30), ("person-session", 60)])
@pytest.mark.parametrize("dropped_columns", [[], ["periprep_settings"], ["class_id", "opposite_class_id"]])
def test_edited_manifest_keeps_its_identity_unit(identity, class_count, dropped_columns):
    rows = pd.read_parquet("out/crops.parquet")
    rows.assign(session=np.where(rows.source.str[4] < "2", "S1", "S2")).to_parquet("out/sessions.parquet")
    periprep.split("out/sessions.parquet", identity=identity, output="m.parquet")
    edited = pd.read_parquet("m.parquet").replace({"user_id": {"007": "002"}}).drop(columns=dropped_columns)
    table = load_manifest(write_without_metadata(edited, "m.parquet")).rows.to_pandas()
    assert table.class_id.nunique() == class_count
    assert table.groupby("class_id")[["user_id", "side"]].nunique().max().tolist() == [1, 1]


def test_edited_labels_are_normalized():
    rows = pd.read_parquet("out/crops.parquet")
    rows.replace({"user_id": {"000": "NA", "001": "002\xa0"}}).to_parquet("out/edited.parquet")
    assert periprep.inspect("out/edited.parquet").people == 14
    rows.replace({"user_id": {"001": "2"}}).to_parquet("out/edited.parquet")
    with pytest.raises(periprep.InputError, match="'002' and '2'"):
        periprep.split("out/edited.parquet", output="m.parquet")


def test_split_values_ignore_case_and_dataset_keeps_row_order():
    rows = pd.read_parquet("manifest.parquet").query("user_id != '000'")[::-1]
    rows.assign(split=rows.split.mask(rows.side == "L", rows.split.str.title())).to_parquet("m.parquet")
    dataset = periprep.ManifestDataset("m.parquet", "test")
    assert [dataset[index][1] for index in range(len(dataset))] == list(rows.query("split == 'test'").class_id)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: pd.concat([rows, rows[:3]]), r"3 repeated rows \(000/0.jpg, 000/1.jpg\)"),
        (lambda rows: rows.loc[[0, 1, 1, 2]], "1 repeated row"),
        (lambda rows: rows.replace({"split": {"test": "val"}}), "train or test, got val in 30 rows"),
        (lambda rows: rows.replace({"side": {"L": "X"}}), "L or R, got X"),
        (lambda rows: rows.drop(columns="sha256"), "lacks the columns sha256"),
    ],
)
def test_invalid_edits_are_rejected(edit, message):
    edit(pd.read_parquet("manifest.parquet")).to_parquet("m.parquet")
    with pytest.raises(periprep.InputError, match=message):
        periprep.evaluate("runs/tuned", "m.parquet")


@pytest.mark.parametrize("name", ["out-13:50", "~", os.fsdecode(b"caf\xe9")])
def test_unusual_directory_names_are_literal_paths(name, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    Path("out").rename(name)
    for output in ("m.parquet", f"{name}/m.parquet"):
        periprep.split(name, output=output)
        assert periprep.ManifestDataset(output)[0][0].shape == (3, 112, 112)
    assert not (tmp_path / "home").exists()


def test_crop_paths_are_absolute_across_drives(monkeypatch):
    def raise_drive_error(path, start):
        raise ValueError("path is on mount 'C:', start on mount 'D:'")

    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", raise_drive_error)
        periprep.split("out", output="a/m.parquet")
    periprep.split("a/m.parquet", output="b/c/m.parquet")
    assert pd.read_parquet("b/c/m.parquet").crop[0] == Path("out/crops/000/0.jpg.L.png").resolve().as_posix()
