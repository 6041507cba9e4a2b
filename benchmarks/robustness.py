"""The decisions of default runs under masks, degradations and other cameras, on subjects that nothing was tuned on."""

import math
import shutil

import pandas as pd

import periprep
from benchmarks.accuracy import LFW, MFR2, prepare_crops, prepare_london_crops, prepare_manifest, prepare_run
from benchmarks.harness import MUCT, WORK_DIRECTORY, reset_directory
from periprep.formatting import format_percent
from tests.degradations import DEGRADATIONS
from tests.support import DATA, read_dataframe, read_rgb, write_file


def measure_decisions(run, table, **options):
    output = reset_directory("evaluated")
    return periprep.evaluate(run, table, output=output, pictures=False, **options).metrics["at_threshold"]


def print_rates(name, rates):
    keys = ("target_fmr", "fmr", "fnmr", "no_decision_rate")
    print(name, *(f"{key} {format_percent(rates[key])}" for key in keys), sep=", ", flush=True)


def write_subset(directory, name, select_rows):
    rows = read_dataframe(directory)
    rows[select_rows(rows)].to_parquet(path := directory / f"{name}.parquet")
    return path


def select_subjects(parity):
    """Parity 0 gives the tuning subjects, and 1 the others."""
    return lambda rows: rows.user_id.isin(sorted(rows.user_id[rows.status == "ok"].unique())[parity::2])


def measure_degradation(run, eyes, name, first_is_unchanged=False):
    """Images that yield no crop count as no decision."""
    eyes = eyes[eyes.source.duplicated(keep=False)]  # the drawings need both eye centers
    raw, images = reset_directory("degraded-raw"), eyes.groupby("source")
    for source, rows in images:
        rgb, subject = read_rgb(MUCT / source), rows.user_id.iloc[0]
        is_unchanged = first_is_unchanged and not (raw / subject).exists()
        rgb = rgb if is_unchanged else DEGRADATIONS[name](rgb, rows[["center_x", "center_y"]].to_numpy(float))
        write_file(raw / subject / ("reference" if is_unchanged else "probe") / f"{source[4:]}.bmp", rgb)
    periprep.crop(raw, output := reset_directory("degraded"), pattern="{user}/{session}/*")
    counts = eyes.groupby("user_id").source.nunique()
    genuine_count = (counts - 1).sum() if first_is_unchanged else sum(math.comb(count, 2) for count in counts)
    pair_count = genuine_count * len(counts) if first_is_unchanged else math.comb(len(images), 2)
    if read_dataframe(output).query("status == 'ok'").user_id.nunique() < 2:
        return {"target_fmr": None, "fmr": 0, "fnmr": 1, "no_decision_rate": 1}
    rates = measure_decisions(run, output, enrol_session="reference" if first_is_unchanged else None)
    decided_count = (rates["genuine_pairs"] + rates["impostor_pairs"]) * (1 - rates["no_decision_rate"])
    return rates | {
        "fmr": rates["false_matches"] / (pair_count - genuine_count),
        "fnmr": 1 - (rates["genuine_pairs"] - rates["false_non_matches"]) / genuine_count,
        "no_decision_rate": 1 - decided_count / pair_count,
    }


def measure_degradations(run):
    eyes = read_dataframe(prepare_manifest("upper")).query("split == 'test' and source.str.contains('a-')")
    for name in DEGRADATIONS:
        print_rates(name, measure_degradation(run, eyes, name))
        if name.startswith("mask"):
            print_rates(f"{name}, on one image", measure_degradation(run, eyes, name, first_is_unchanged=True))


def measure_other_cameras(run, lfw):
    mfr2, mask_types = prepare_crops(MFR2, "upper"), pd.read_csv(DATA / "mfr2" / "labels.csv", index_col=0).iloc[:, -1]
    for name, directory in (("London", prepare_london_crops("upper")), ("LFW", lfw), ("MFR2", mfr2)):
        print_rates(name, measure_decisions(run, write_subset(directory, "report", select_subjects(1))))
    for mask_type, sources in mask_types.groupby(mask_types).groups.items():
        if len(sources) >= 10:
            table = write_subset(mfr2, "mask-type", lambda rows, sources=sources: rows.source.isin(sources))
            print_rates(f"MFR2, all subjects, {mask_type}", measure_decisions(run, table))
    periprep.calibrate(
        shutil.copytree(run, copy := reset_directory("runs/recalibrated")),
        write_subset(lfw, "tuning", select_subjects(0)),
    )
    print_rates("LFW, after calibrate", measure_decisions(copy, lfw / "report.parquet"))


def measure_lfw_model(run):
    muct = write_subset(WORK_DIRECTORY / "muct-upper", "report", select_subjects(1))
    for name, table in (("MUCT", muct), ("London", WORK_DIRECTORY / "london-all-upper" / "report.parquet")):
        print_rates(f"Trained on LFW, {name}", measure_decisions(run, table))


def main():
    for pipeline in ("default", "dlib"):
        print_rates(f"{pipeline}, MUCT", measure_decisions(run := prepare_run(pipeline), None))
        measure_degradations(run)
        measure_other_cameras(run, prepare_crops(LFW, "upper"))
        measure_lfw_model(prepare_run(pipeline, photos=LFW))
