"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from periprep import enums


def create_enum_option(help_text: str) -> Any:
    return Option(help=help_text, case_sensitive=False)


def omit_keys(arguments: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in arguments.items() if key not in keys}


Run = Annotated[Path, Argument(help="A run directory from train, or from export --output.")]
Pattern = Annotated[
    str | None,
    Option(help="Parse labels from paths: {user}, {session}, {capture}, {side} and *, as in '{user}_*.jpg'."),
]
Labels = Annotated[
    Path | None,
    Option(help="A CSV or Parquet table with file, user, and optionally session, capture, side and exclude."),
]
Layout = Annotated[enums.Layout | None, create_enum_option("Parse labels by this public dataset's naming convention.")]
Eyes = Annotated[bool, Option("--eyes", help="The files are single-eye images, with the side in their labels.")]
LeftIs = Annotated[enums.SideConvention | None, create_enum_option("The viewpoint of 'left' in single-eye labels.")]
SingleEye = Annotated[enums.Side | None, create_enum_option("The side of a single-eye image. L is the viewer's left.")]
Mirrored = Annotated[
    bool | None, Option("--mirrored/--not-mirrored", help="Whether the images are mirrored. Default: as in training.")
]
Faces = Annotated[
    enums.FaceSelection | None, create_enum_option("Reject several faces, or select one. Default: as in training.")
]
AllowRegionMismatch = Annotated[
    bool, Option("--allow-region-mismatch", help="Accept a region other than the one the run was trained on.")
]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Fmr = Annotated[
    float | None, Option(help="The false match rate, as a fraction. Default: 0.001, or the lowest supported rate.")
]
Frames = Annotated[int, Option(help="The number of best frames to use of each video.")]
Json = Annotated[bool, Option("--json", help="Print the result, or the error, as JSON.")]
Pairs = Annotated[
    enums.PairRule | None,
    create_enum_option("The genuine pairs to count. Default: cross-session if any subject has several sessions."),
]
Pictures = Annotated[bool, Option("--pictures/--no-pictures", help="Include crops in the report.")]
Recipe = Annotated[enums.RecipeName, create_enum_option("The paper's training recipe, or the tuned one.")]
Weights = Annotated[str, Option(help="The initial weights: imagenet, none, or a timm checkpoint file.")]
Epochs = Annotated[int | None, Option(help="The maximum number of epochs. Default: the recipe's or the preset's.")]
Seed = Annotated[int, Option(help="The random seed.")]
SameSubjects = Annotated[
    bool | None,
    Option(
        "--same-subjects/--different-subjects",
        help="Whether a user_id that also occurs in the run's training set denotes the same subject.",
    ),
]
Convention = Annotated[enums.InputConvention | None, create_enum_option("The input convention of an ONNX model.")]
