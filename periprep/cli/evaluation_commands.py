"""The options of `evaluate` and `compare`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import periprep
from periprep import defaults
from periprep.cli import options
from periprep.cli.options import create_enum_option
from periprep.cli.output import declare_output
from periprep.enums import ChannelOrder, ScoreFormat
from periprep.errors import InputError


@declare_output("evaluate", "folder", "metrics")
def evaluate(
    run: Annotated[str, Argument(metavar="MODEL", help="A run, timm:NAME, an .onnx file, or a table of embeddings.")],
    table: Annotated[
        Path | None,
        Argument(help="A crop directory or a manifest; for embeddings, also a label table. Default: the model's own."),
    ] = None,
    output: Annotated[
        Path | None, Option(help="The output directory. Default: in the run, or in evaluations/.")
    ] = None,
    name: Annotated[str | None, Option(help="The model's name in reports.")] = None,
    pairs: options.Pairs = None,
    enrol_session: Annotated[str | None, Option(help="Use this session as the references.")] = None,
    pair_list: Annotated[
        Path | None, Option(help="Only these pairs: LFW's pairs.txt, or a table of two files and an optional fold.")
    ] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Also give the rates for each value of a column.")] = None,
    threshold: Annotated[
        float | None, Option(help="The threshold of the reported FMR and FNMR. Default: from the test pairs.")
    ] = None,
    scores: Annotated[ScoreFormat | None, create_enum_option("Also write all scores in this tool's format.")] = None,
    pictures: options.Pictures = True,
    same_subjects: options.SameSubjects = None,
    allow_region_mismatch: options.AllowRegionMismatch = False,
    convention: options.Convention = None,
    input_size: Annotated[int | None, Option(help="The input size of an ONNX or timm model, in pixels.")] = None,
    mean: Annotated[str | None, Option(help="Subtracted from pixel values of 0 to 255; one number or three.")] = None,
    std: Annotated[str | None, Option(help="The divisor after --mean; one number or three.")] = None,
    channel_order: Annotated[ChannelOrder | None, create_enum_option("The model's input order. Default: rgb.")] = None,
    device: options.Device = "auto",
) -> object:
    """Measure a model's error rates, and write a report."""
    arguments = locals().copy()
    arguments |= {"mean": _parse_numbers(mean, "--mean"), "std": _parse_numbers(std, "--std")}
    return periprep.evaluate(**arguments)


def _parse_numbers(text: str | None, option: str) -> list[float] | None:
    try:
        return None if text is None else [float(number) for number in re.findall(r"[^,\s()\[\]]+", text)]
    except ValueError:
        raise InputError(f"{option} must be one number or three, such as 127.5 or 124,116,104, got {text}.") from None


@declare_output("compare", "folder", "rows", "markdown")
def compare(
    results: Annotated[list[Path], Argument(help="Evaluation directories. Differences are from the first.")],
    names: Annotated[str | None, Option(help="Comma-separated names for the table. Default: the models'.")] = None,
    output: Annotated[Path, Option(help="The output directory.")] = Path(defaults.COMPARISON_DIRECTORY),
) -> object:
    """Compare results on the same pairs, with paired intervals."""
    return periprep.compare(
        *results, names=[name.strip() for name in names.split(",")] if names else None, output=output
    )


COMMANDS = (evaluate, compare)
