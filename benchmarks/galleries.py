"""`gallery` on 100,000 eyes, the FMR of probes of several images, and the ranking of wrong labels."""

import time

import numpy as np

import periprep
from benchmarks.accuracy import LFW, prepare_manifest, prepare_run
from benchmarks.harness import MUCT, PERIPREP, WORK_DIRECTORY, compute_median_usage, measure_process, reset_directory
from benchmarks.inference import generate_large_gallery
from periprep.calibration.decision_policy import DecisionPolicy
from periprep.evaluation.label_errors import rank_label_errors
from periprep.formats.embedding_table import iter_row_groups
from periprep.formats.run_directory import open_run
from periprep.formats.threshold_file import require_calibration
from periprep.inference.gallery import group_captures, select_usable_eyes
from periprep.inference.matching import match_captures
from tests.support import read_dataframe

SWAP_COUNT, TOP_COUNT, TRIAL_COUNT = 20, 50, 20


def time_changes(run):
    images = sorted(MUCT.glob("*/i????a-*"))[::3]
    gallery, exported = (
        generate_large_gallery(run, images),
        periprep.export(run, output=reset_directory("exported")).model.parent,
    )
    usages = [
        measure_process(PERIPREP, "gallery", "add", exported, gallery, images[n], "--user", f"new{n}")
        for n in range(1, 6)
    ]
    start_time = time.perf_counter()
    periprep.add_to_gallery(exported, gallery, images[6], user="new6")
    seconds, megabytes = time.perf_counter() - start_time, gallery.stat().st_size / 1e6
    print(f"{megabytes:.0f} MB: add {compute_median_usage(usages)}; in Python {seconds:.2f} s")
    print("verify --user", measure_process(PERIPREP, "verify", exported, gallery, images[1], "--user", "new1"))
    print("list", measure_process(PERIPREP, "gallery", "list", gallery))
    print("remove", measure_process(PERIPREP, "gallery", "remove", gallery, "new1"), flush=True)


def load_test_eyes(run, photos):
    manifest = prepare_manifest("upper", photos)
    read_dataframe(manifest).query("split == 'test'").to_parquet(test := manifest.with_name("test.parquet"))
    path = periprep.embed(run.directory, test, output=WORK_DIRECTORY / "e.parquet", overwrite=True).path
    return select_usable_eyes(iter_row_groups(path), path, run.config)


def measure_probes(run, table, eyes):
    """Each subject's first image is enrolled. A probe is the next images of a subject that has at least four."""
    indices, calibration = group_captures(table), require_calibration(run)
    subjects = table.factorize("user_id")[indices.max(axis=1)]
    rows = [indices[subjects == subject] for subject in range(subjects.max() + 1)]
    for image_count in (1, 3):
        policy, counts = DecisionPolicy(calibration, None, image_count), np.zeros((2, 2))
        references = policy.build_captures(eyes, np.array([own[0] for own in rows]))
        for subject, own in enumerate(rows):
            if len(own) >= 4:
                probe = policy.build_captures(eyes, own[1 : 1 + image_count])
                is_match = match_captures(policy, probe, references).margins >= 0
                np.add.at(counts, (1 * (np.arange(len(rows)) == subject), 1 * is_match), 1)
        (fmr, _), (_, fnmr) = counts[:, ::-1] / counts.sum(axis=1, keepdims=True)
        print(
            f"Probes of {image_count}: FMR {fmr:.3%} of {counts[0].sum():.0f}, FNMR {fnmr:.1%} of {counts[1].sum():.0f}"
        )


def count_found_swaps(table, eyes, rng):
    """Images of different subjects with five or more exchange their labels. All subjects stay in the table."""
    labels = table.select("source", "user_id").rows.to_pandas()
    images = (
        labels.drop_duplicates()
        .groupby("user_id")
        .filter(lambda group: len(group) >= 5)
        .sample(frac=1, random_state=rng)
    )
    swapped = images.drop_duplicates("user_id")[:SWAP_COUNT]
    new_labels = labels.source.map(dict(zip(swapped.source, swapped.user_id[::-1], strict=True))).fillna(labels.user_id)
    table = table.assign_columns(user_id=new_labels.tolist(), duplicate_group=table.rows["sha256"])
    return sum(image.source in set(swapped.source) for image in rank_label_errors(table, eyes)[0][:TOP_COUNT])


def main():
    time_changes(prepare_run("default"))
    time_changes(prepare_run("default", photos=LFW))
    for photos, trained_on in ((MUCT, MUCT), (LFW, LFW), (LFW, MUCT)):
        print(f"{photos.parent.name}, trained on {trained_on.parent.name}")
        table, eyes = load_test_eyes(run := open_run(prepare_run("default", photos=trained_on)), photos)
        if photos == trained_on:
            measure_probes(run, table, eyes)
        counts = [count_found_swaps(table, eyes, np.random.default_rng(seed)) for seed in range(TRIAL_COUNT)]
        print(
            f"Of {SWAP_COUNT} swaps, the first {TOP_COUNT} hold {np.mean(counts):.1f} ({min(counts)} to {max(counts)})"
        )
