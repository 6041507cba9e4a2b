"""`evaluate --pair-list` on stored embeddings of 512 numbers, as a whole process and through the API."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import periprep
from benchmarks.harness import PERIPREP, compute_median_usage, measure_median_seconds, measure_process, reset_directory
from tests.simulation import simulate_pair_list

IMAGES_PER_SUBJECT = 4


def write_inputs(directory, subject_count, pair_count, sides):
    rng, image_count = np.random.default_rng(0), subject_count * IMAGES_PER_SUBJECT
    subjects = np.arange(image_count) // IMAGES_PER_SUBJECT
    sources = [f"Subject_{s}/Subject_{s}_{index % IMAGES_PER_SUBJECT + 1:04d}.jpg" for index, s in enumerate(subjects)]
    vectors = rng.standard_normal((subject_count, len(sides), 512), np.float32)[subjects]
    vectors += 2.5 * rng.standard_normal(vectors.shape, np.float32)
    columns = {"source": np.repeat(sources, len(sides)), "side": pa.array(sides * image_count, pa.string())}
    directory.mkdir(parents=True)
    embeddings = pa.FixedSizeListArray.from_arrays(vectors.ravel(), 512)
    pq.write_table(pa.table(columns | {"embedding": embeddings}), directory / "embeddings.parquet")
    (directory / "labels.csv").write_text("file,user\n" + "".join(f"{s},{s.split('/')[0]}\n" for s in sources))
    pairs = simulate_pair_list(subject_count, IMAGES_PER_SUBJECT, pair_count, rng).tolist()
    (directory / "pairs.csv").write_text("".join(f"{sources[a]},{sources[b]}\n" for a, b in pairs))
    return [directory / name for name in ("embeddings.parquet", "labels.csv", "pairs.csv")]


def main():
    for subject_count, pair_count, sides in (
        (3300, 6000, [None]),
        (3300, 6000, ["L", "R"]),
        (6250, 1_000_000, ["L", "R"]),
    ):
        directory = reset_directory("pair-list")
        embeddings, labels, pairs = write_inputs(directory, subject_count, pair_count, sides)
        command = PERIPREP, "evaluate", embeddings, labels, "--pair-list", pairs, "--output", directory / "result"
        usage = compute_median_usage([measure_process(*command) for _ in range(3)])
        call = partial(periprep.evaluate, embeddings, labels, pair_list=pairs, output=directory / "result")
        embedding_count, seconds = subject_count * IMAGES_PER_SUBJECT * len(sides), measure_median_seconds(call, 1)
        print(
            f"{pair_count:,} pairs of {embedding_count:,} embeddings: {usage}; API {seconds:.2f} s",
            flush=True,
        )
