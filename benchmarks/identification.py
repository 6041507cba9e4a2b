"""The FPIR that `identify` states, beside the one that it gives on LFW's test subjects."""

import numpy as np

import periprep
from benchmarks.accuracy import LFW, prepare_manifest, prepare_run
from benchmarks.harness import WORK_DIRECTORY
from periprep.formats.embedding_table import iter_row_groups
from periprep.formats.run_directory import open_run
from periprep.formats.threshold_file import require_calibration
from periprep.inference.gallery import Gallery
from tests.support import read_dataframe


def measure_identification(run, embeddings_path):
    """Each subject's first image is enrolled. A non-mated search skips the probe's own subject."""
    rows = read_dataframe(embeddings_path).query("status == 'ok'")
    rows[rows.source == rows.groupby("user_id").source.transform("first")].to_parquet(
        path := WORK_DIRECTORY / "enrolled.parquet"
    )
    for fpir in (0.1, 0.01, 0.001):
        gallery, probes = (
            Gallery(iter_row_groups(p), p, run.config, require_calibration(run), fpir) for p in (path, embeddings_path)
        )
        policy, min_threshold = gallery.build_policy(probe_count=1)
        scores = probes.captures.templates.compute_scores(gallery.captures.templates).round(6)
        thresholds = [
            policy.compute_thresholds(row[None], gallery.captures.distances).values for row in probes.captures.distances
        ]
        margins = scores - np.maximum(thresholds, min_threshold)
        is_mated = np.repeat(probes.subjects, np.diff(probes.subject_offsets))[:, None] == np.array(gallery.subjects)
        best_other, is_new = np.where(is_mated, -np.inf, margins).max(axis=1), ~np.isin(probes.sources, gallery.sources)
        is_missed = margins[is_mated] < best_other.clip(min=0)
        counts = f"{(best_other >= 0).sum()} of {len(scores):,} searches"
        print(f"Stated FPIR {fpir:.1%}: {counts}, FNIR {is_missed[is_new].mean():.1%}")


def main():
    run, manifest = open_run(prepare_run("default", photos=LFW)), prepare_manifest("upper", LFW)
    read_dataframe(manifest).query("split == 'test'").to_parquet(test := manifest.with_name("lfw-test.parquet"))
    measure_identification(
        run, periprep.embed(run.directory, test, output=WORK_DIRECTORY / "e.parquet", overwrite=True).path
    )
