"""The options of `crop`, `inspect` and `split`. They are passed unchanged to the Python API."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import periprep
from periprep import defaults
from periprep.cli import options
from periprep.cli.options import create_enum_option
from periprep.cli.output import declare_output
from periprep.enums import FaceSelection, Flip, IdentityUnit, Roi, SplitProtocol
from periprep.formats.crop_config import CropConfig

_CROP_DEFAULTS = CropConfig()


@declare_output(
    "crop", "table", "photos", "cropped_now", "removed_crop_count", "statuses", "suggested_protocol", "notes"
)
def crop(
    raw: Annotated[
        Path, Argument(help="A directory, or a zip or tar archive; by default, one subdirectory per subject.")
    ],
    out: Annotated[Path, Argument(help="The output directory, for crops/ and crops.parquet.")],
    roi: Annotated[
        Roi | None,
        create_enum_option(
            "upper ends above a mask, wide includes the cheek, frontal is wide without pose, tight is the paper's. "
            f"Default: {_CROP_DEFAULTS.roi}."
        ),
    ] = None,
    size: Annotated[
        int | None, Option(help=f"The crop's width and height, in pixels. Default: {_CROP_DEFAULTS.size}.")
    ] = None,
    flip: Annotated[
        Flip | None,
        create_enum_option(
            f"v flips L crops vertically; h flips R crops horizontally. Default: {_CROP_DEFAULTS.flip}."
        ),
    ] = None,
    pattern: options.Pattern = None,
    labels: options.Labels = None,
    layout: options.Layout = None,
    eyes: options.Eyes = False,
    left_is: options.LeftIs = None,
    mirrored: Annotated[
        bool | None, Option("--mirrored/--not-mirrored", help="Whether the images are mirrored, as many selfies are.")
    ] = None,
    faces: Annotated[
        FaceSelection | None,
        create_enum_option("Reject several faces of similar size (default), or use the largest or the most central."),
    ] = None,
    frames: Annotated[
        int | None,
        Option(
            help=f"The number of best frames to keep of each video; 0 skips videos. Default: {defaults.FRAME_COUNT}."
        ),
    ] = None,
    landmarks: Annotated[
        Path | None,
        Option(help="Another OUT, whose landmarks are reused, or a table of eye centers or face boxes."),
    ] = None,
    jobs: Annotated[int | None, Option(help="The number of parallel workers. Default: one per core.")] = None,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler, as tcp://HOST:PORT.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the existing crops in OUT.")] = False,
    prune: Annotated[bool, Option("--prune", help="Remove the crops of any number of missing images.")] = False,
    recrop_outdated: Annotated[
        bool, Option("--recrop-outdated", help="Replace the crops that another algorithm version made.")
    ] = False,
) -> object:
    """Crop both periocular regions of every image and video. Repeat the command to resume; OUT keeps its settings."""
    return periprep.crop(**locals())


@declare_output(
    "inspect", "people", "classes", "statuses", "leaked_photos", "suspect_images", "suspect_subject_pairs", "lines"
)
def inspect(
    table: Annotated[Path, Argument(help="A crop directory or a manifest.")] = Path(defaults.CROP_DIRECTORY),
    html: Annotated[
        Path | None, Option(help="Also write a page for reviewing and excluding crops to this path.")
    ] = None,
    run: Annotated[Path | None, Option(help="Rank likely wrong labels with this run.")] = None,
    allow_region_mismatch: options.AllowRegionMismatch = False,
    device: options.Device = "auto",
) -> object:
    """Summarize a table: subjects, failures, duplicates, quality and leakage."""
    return periprep.inspect(**locals())


@declare_output("split", "manifests", "test_shares", "notes")
def split(
    out: Annotated[list[Path] | None, Argument(help="One or several crop directories. Default: out.")] = None,
    protocol: Annotated[
        SplitProtocol, create_enum_option("Test on held-out captures, held-out subjects, or each last session.")
    ] = SplitProtocol.OPEN_SET,
    test_fraction: Annotated[float | None, Option(help="The fraction of crops in the test set. Default: 0.2.")] = None,
    identity: Annotated[
        IdentityUnit, create_enum_option("Whether each session of a subject is a separate identity.")
    ] = IdentityUnit.SUBJECT,
    folds: Annotated[int | None, Option(help="The number of cross-validation folds, one manifest each.")] = None,
    seed: options.Seed = 0,
    same_subjects: Annotated[
        bool,
        Option("--same-subjects/--different-subjects", help="Whether equal IDs in several tables are one subject."),
    ] = False,
    pair_list: Annotated[Path | None, Option(help="Keep the subjects of this pair list out of training.")] = None,
    output: Annotated[Path, Option(help="The manifest path.")] = Path(defaults.MANIFEST_PATH),
    imagefolder: Annotated[Path | None, Option(help="Also copy the crops to train/CLASS and test/CLASS here.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a manifest that has other settings.")] = False,
) -> object:
    """Assign the crops to train and test, and write a manifest."""
    return periprep.split(**locals())


COMMANDS = (crop, inspect, split)
