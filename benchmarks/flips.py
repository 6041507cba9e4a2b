"""The flip × OEBS grid: on MUCT with the paper's recipe and region, and on LFW with the default ones."""

import periprep
from benchmarks.accuracy import LFW, prepare_manifest
from benchmarks.harness import MUCT, WORK_DIRECTORY
from tests.support import read_dataframe, reduce_input_size


def run_muct_grid():
    # MUCT's tight region is about 50 pixels wide, so small crops lose nothing and train in half the time.
    periprep.crop(MUCT, crops := WORK_DIRECTORY / "flips-out", roi="tight", size=64)
    periprep.split(crops, protocol="open-set", output=(manifest := WORK_DIRECTORY / "flips.parquet"))
    print(periprep.ablate(manifest, preset="flips", epochs=4, output=WORK_DIRECTORY / "flips"))


@reduce_input_size(32)
def run_lfw_grid():
    """Subjects with one image are left out, because they give no genuine pair."""
    rows = read_dataframe(prepare_manifest("upper", LFW))
    rows[rows.groupby("user_id").source.transform("nunique") > 1].to_parquet(
        manifest := WORK_DIRECTORY / "lfw-mated.parquet"
    )
    options = {"recipe": "tuned", "epochs": 3, "seeds": 1, "pictures": False}
    print(periprep.ablate(manifest, preset="flips", output=WORK_DIRECTORY / "flips-lfw", **options))


def main():
    run_muct_grid()
    run_lfw_grid()
