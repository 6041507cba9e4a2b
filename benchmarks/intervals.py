"""How often the 95% interval holds a known EER, and a known difference between two models."""

from tests.simulation import measure_coverage, measure_difference_coverage


def main():
    for subjects, pairs, trials in (
        (27, 325, 1000),
        (300, 3000, 1000),
        (3000, 4200, 1000),
        (30, None, 200),
    ):
        coverage = measure_difference_coverage(subjects, pairs, trials)
        print(f"Difference, {subjects} subjects, {pairs or 'all'} pairs, {trials} trials: {coverage}", flush=True)
    for eer, noise in (("2%", 0.55), ("7%", 0.8), ("16%", 1.2)):
        for subjects, trials in ((16, 400), (45, 400), (150, 200)):
            covered_count = measure_coverage(subjects, trials, image_count=4, noise=noise)
            print(f"EER near {eer}, {subjects} subjects, {trials} trials: {covered_count:.1%}", flush=True)
