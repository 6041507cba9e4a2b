"""How fast `verify`, `identify` and `evaluate` are, and how well the first two decide on unseen subjects."""

import itertools
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import periprep
from benchmarks.accuracy import prepare_manifest, prepare_run
from benchmarks.harness import (
    MUCT,
    PERIPREP,
    WORK_DIRECTORY,
    compute_median_usage,
    create_symlink_directory,
    measure_median_seconds,
    measure_process,
    reset_directory,
)
from tests.support import read_dataframe


def generate_large_gallery(run, image_paths):
    """100,000 eyes: one photo's rows, with random embeddings and 10,000 names."""
    path = periprep.embed(run, image_paths[0], output=reset_directory("gallery") / "eyes.parquet").path
    table = pq.read_table(path).take(np.arange(100_000) % 2)
    image = pa.array(np.arange(100_000) // 2).cast(pa.string())
    columns = {
        "source": image,
        "capture_id": image,
        "user_id": pa.array(np.arange(100_000) // 10).cast(pa.string()),
        "sha256": image,
    }
    for name, repeat_count in (("embedding", 1), ("joint_embedding", 2)):
        if table[name][0].is_valid:
            shape = 100_000 // repeat_count, (width := len(table[name][0]))
            vectors = np.random.default_rng(0).standard_normal(shape, np.float32).repeat(repeat_count, axis=0)
            columns[name] = pa.FixedSizeListArray.from_arrays(vectors.ravel() / np.float32(width**0.5), width)
    pq.write_table(
        pa.table([columns.get(name, table[name]) for name in table.column_names], schema=table.schema),
        path,
        use_dictionary=False,
        row_group_size=8192,
    )
    return path


def measure_decision_rates(run, frontal):
    verifier = periprep.Verifier(run)
    accepted = [
        verifier.verify(*pair).match for image_paths in frontal for pair in itertools.combinations(image_paths, 2)
    ]
    print(f"Frontal images of unseen subjects in different light: {sum(accepted)} of {len(accepted)} pairs accepted")
    enrolled, non_mated = frontal[::2], frontal[1::2]
    identifier = periprep.Identifier(
        run, create_symlink_directory("enrolled", [image_paths[0] for image_paths in enrolled])
    )
    actual = [
        identifier.identify(image).user_id == image.parent.name for image_paths in enrolled for image in image_paths[1:]
    ]
    false_positives = [
        identifier.identify(image).user_id is not None for image_paths in non_mated for image in image_paths
    ]
    print(
        f"{len(enrolled)} enrolled: {sum(actual)} of {len(actual)} found; "
        f"{sum(false_positives)} of {len(false_positives)} non-mated probes identified"
    )


def main():
    run = shutil.copytree(prepare_run("default"), reset_directory("runs/inference"))
    test_subjects = read_dataframe(prepare_manifest("upper")).query("split == 'test'").user_id.unique()
    frontal = [sorted((MUCT / subject).glob("i????a-*")) for subject in test_subjects]
    measure_decision_rates(run, frontal)
    image_paths, gallery = frontal[0][:2], generate_large_gallery(run, frontal[1])
    print(
        "evaluate, MUCT's test subjects:",
        measure_process(PERIPREP, "evaluate", run, "--output", reset_directory("evaluated")),
    )
    for runtime in ("PyTorch", "ONNX Runtime"):
        verifier, identifier = periprep.Verifier(run), periprep.Identifier(run, gallery)
        verify = measure_median_seconds(lambda verifier=verifier: verifier.verify(*image_paths), 50)
        identify = measure_median_seconds(lambda identifier=identifier: identifier.identify(image_paths[0]), 50)
        cold_start = compute_median_usage(
            measure_process(PERIPREP, "verify", run, image_paths[0], image_paths[0]) for _ in range(3)
        )
        print(f"{runtime}: verify {verify * 1000:.1f} ms; identify {identify * 1000:.1f} ms; cold start {cold_start}")
        print(periprep.export(run))
    shutil.rmtree(WORK_DIRECTORY / "gallery")
