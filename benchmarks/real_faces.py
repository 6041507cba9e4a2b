"""Real images of the subjects that nothing was fitted on: acquisition, covered eyes and the `quality` column."""

import cv2
import numpy as np
from scipy.stats import rankdata

import periprep
from benchmarks.accuracy import prepare_run
from benchmarks.harness import WORK_DIRECTORY, create_symlink_directory
from periprep.formats.crop_files import CropReader
from periprep.formats.crop_table import read_crop_table
from periprep.formats.run_directory import open_run
from periprep.models.runtimes import load_runtime
from scripts.reference_faces import get_cover
from scripts.tuning_subjects import list_images
from tests.support import DATA, read_dataframe, read_rgb

MAX_IMAGES_PER_SUBJECT = 12  # so that a few politicians do not supply most pairs


def prepare_crops(name):
    raw = create_symlink_directory(f"{name}-report-raw", list_images(DATA / name / "photos", parity=1))
    periprep.crop(raw, WORK_DIRECTORY / f"{name}-report", faces="center", jobs=1)
    return WORK_DIRECTORY / f"{name}-report"


def measure_acquisition(name, rows):
    images = rows.assign(is_located=rows.center_x.notna(), is_cropped=rows.status == "ok").groupby("source")
    located_count, cropped_count = images.is_located.any().sum(), images.is_cropped.any().sum()
    print(f"{name}: of {len(images)} images, {located_count} have located eyes, and {cropped_count} a crop")
    covers = rows.source.map(get_cover).fillna("none")
    for cover, statuses in rows.status.groupby(covers):
        print(f"  eyes with the cover {cover}: {statuses.value_counts().to_dict()}")


def measure_appearance(source):
    """Return the lightness of the cheeks, and the brows' contrast with them. LFW is aligned, so both need no mesh."""
    lightness = cv2.cvtColor(read_rgb(DATA / "lfw" / "photos" / source), cv2.COLOR_RGB2Lab)[..., 0]
    skin = np.median(lightness[124:138, 98:152])
    return skin, 1 - np.percentile(lightness[96:106, 94:156], 15) / max(skin, 1)


def measure_failures_by_appearance(rows):
    """The measures are means over each subject's images. They also reflect the lighting."""
    rows = rows[rows.source.map(get_cover).isna()]
    measures = rows.assign(
        **dict(zip(("skin", "brows"), np.array(list(map(measure_appearance, rows.source))).T, strict=True))
    )
    means = measures.groupby("user_id")[["skin", "brows"]].mean().rank(pct=True).loc[rows.user_id]
    groups = {
        "darkest skin": means.skin <= 0.1,
        "lightest skin": means.skin > 0.9,
        "faintest brows": means.brows <= 0.1,
    }
    for name, is_member in groups.items():
        statuses = rows.status[is_member.to_numpy()]
        print(f"  the tenth of subjects with the {name}: {(statuses != 'ok').sum()} of {len(statuses)} eyes fail")


def measure_error_versus_discard(run, directory, excluded_subjects=()):
    """False non-matches of two-eye pairs at the EER threshold, after dropping the images of lowest mean quality."""
    rows = read_dataframe(directory)
    rows = rows[(rows.status == "ok").groupby(rows.source).transform("all") & ~rows.user_id.isin(excluded_subjects)]
    rows = rows.groupby("user_id").head(2 * MAX_IMAGES_PER_SUBJECT)
    run, table = open_run(run), read_crop_table(directory).take(rows.index.to_numpy())
    batches = CropReader(table, run.config.crop.flip, run.config.crop.size).iter_batches()
    embeddings = np.concatenate(list(map(load_runtime(run, "cpu"), batches))).reshape(len(rows) // 2, -1)
    first, second = np.triu_indices(len(embeddings), 1)
    subjects, scores = rows.user_id.factorize()[0][::2], (embeddings @ embeddings.T)[first, second]
    is_mated, rates = subjects[first] == subjects[second], np.linspace(0.001, 0.5, 500)
    thresholds = np.quantile(scores[~is_mated], 1 - rates)
    fnmrs = (scores[is_mated][:, None] < thresholds).mean(axis=0)
    ranks = rankdata(rows.quality.to_numpy().reshape(-1, 2).mean(axis=1)) / len(embeddings)
    pair_ranks = np.minimum(ranks[first], ranks[second])[is_mated]
    for name, index in (("the EER", np.abs(fnmrs - rates).argmin()), ("1% FMR", np.abs(rates - 0.01).argmin())):
        is_error = scores[is_mated] < thresholds[index]
        curve = {
            fraction: round(float(is_error[pair_ranks > fraction].mean()), 4) for fraction in (0, 0.1, 0.2, 0.3, 0.5)
        }
        removed = (pair_ranks[is_error] <= 0.1).mean()
        print(
            f"{run.directory.name} at {name}, {is_mated.sum()} pairs: FNMR by discarded fraction {curve}; the lowest "
            f"tenth holds {removed:.1%} of {is_error.sum()} errors, {removed / (1 - 0.9**2):.2f} times a random tenth's"
        )


def main():
    for name in ("mfr2", "muct", "lfw"):
        measure_acquisition(name, rows := read_dataframe(directory := prepare_crops(name)))
    measure_failures_by_appearance(rows)
    measure_error_versus_discard(prepare_run("default"), directory)
