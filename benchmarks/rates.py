"""The EER beside bob.measure's, and a whole analysis of 50,000 embeddings."""

import subprocess
import sys

import numpy as np

import periprep
from benchmarks.harness import WORK_DIRECTORY, measure_median_seconds, measure_process
from tests import reference

BOB = """
import sys, time, numpy, bob.measure
genuine, impostor = numpy.load(sys.argv[1]).values()
bob.measure.eer(impostor[:99], genuine[:99])  # compiles it
started = time.perf_counter()
print(bob.measure.eer(impostor, genuine), time.perf_counter() - started)
"""
ANALYSIS = """
import numpy
from periprep.metrics.performance import PerformanceStatistics
from periprep.metrics.summary import summarize_performance
from tests.simulation import simulate_comparisons
comparisons = simulate_comparisons(2500, 10, numpy.random.default_rng(0), embedding_dim=512, noise=2)
metrics = summarize_performance(PerformanceStatistics(comparisons))
assert metrics["counts"]["impostor_pairs"] > 1.249e9 and metrics["eer_ci95"] and 0.01 < metrics["eer"] < 0.05
"""


def main():
    rng = np.random.default_rng(0)
    genuine, impostor = rng.normal(0.5, 0.12, 100_000), rng.normal(0, 0.1, 9_900_000)
    np.savez(WORK_DIRECTORY / "scores.npz", genuine, impostor)
    eer, baseline = map(
        float, subprocess.check_output([reference.PYTHON, "-c", BOB, WORK_DIRECTORY / "scores.npz"]).split()
    )
    actual = measure_median_seconds(lambda: periprep.eer(genuine, impostor), 3)
    print(f"10 million scores: periprep {actual:.2f} s, bob.measure {baseline:.2f} s; {baseline / actual:.1f}×")
    print(f"Their EERs: {periprep.eer(genuine, impostor):.6f} and {eer:.6f}")
    print("50,000 embeddings of 512 numbers, all rates and intervals:", measure_process(sys.executable, "-c", ANALYSIS))
