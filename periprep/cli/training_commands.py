"""The options of `train`, `ablate`, `calibrate` and `demo`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import periprep
from periprep import defaults
from periprep.cli import options
from periprep.cli.options import create_enum_option
from periprep.cli.output import declare_output
from periprep.enums import Flip, InitialWeights, LossName, OebsMode, Precision, PresetName, RecipeName, Side
from periprep.errors import InputError


@declare_output("train", "folder", "metrics")
def train(
    manifest: Annotated[Path, Argument(help="A manifest from split.")],
    recipe: Annotated[RecipeName | None, create_enum_option("The paper's recipe, or the tuned one (default).")] = None,
    backbone: Annotated[
        str | None,
        Option(help="resnet18 (default), resnet34, seresnet18, seresnet34, mobilenetv2, mobilenetv3, or a timm name."),
    ] = None,
    weights: Annotated[
        str | None, Option(help="The initial weights: imagenet (default), none, a checkpoint file, or a run.")
    ] = None,
    face_model: Annotated[
        str | None, Option(help="A frozen face recognition network: an ONNX file, or hf:OWNER/REPOSITORY/FILE.")
    ] = None,
    convention: options.Convention = None,
    config: Annotated[Path | None, Option(help="A run's settings.json, as the defaults of all options.")] = None,
    loss: Annotated[LossName | None, create_enum_option("Default: the recipe's.")] = None,
    margin: Annotated[float | None, Option(help="The margin of cosface, or of arcface in radians.")] = None,
    oebs: Annotated[
        OebsMode | None,
        create_enum_option("Suppress the opposite eye's logit (default), its classifier row, or nothing."),
    ] = None,
    flip: Annotated[Flip | None, create_enum_option("The flip, without recropping. Default: the manifest's.")] = None,
    side: Annotated[Side | None, create_enum_option("Train and test on this side only.")] = None,
    epochs: options.Epochs = None,
    batch_size: Annotated[int | None, Option(help="Crops per step, over all processes. Default: 64.")] = None,
    learning_rate: Annotated[float | None, Option(help="The peak learning rate. Default: the recipe's.")] = None,
    precision: Annotated[Precision | None, create_enum_option("auto (default) is bf16 if the hardware has it.")] = None,
    seed: Annotated[int | None, Option(help="The random seed. Default: 0.")] = None,
    device: options.Device = "auto",
    output: Annotated[Path | None, Option(help="The run directory. Default: a new one in runs/.")] = None,
    pairs: options.Pairs = None,
    pictures: options.Pictures = True,
    same_subjects: options.SameSubjects = None,
    cache_mb: Annotated[int, Option(help="The memory limit for decoded crops, in MiB.")] = defaults.CACHE_MB,
) -> object:
    """Train a model and evaluate it. Repeat the command to resume."""
    return periprep.train(**locals())


@declare_output("ablate", "folder", "runs", "markdown")
def ablate(
    manifests: Annotated[list[Path], Argument(help="A manifest, or one for each fold.")],
    preset: Annotated[
        PresetName, create_enum_option("quick: 8 short runs. flips: 18, on ResNet-18. full: the paper's 72.")
    ] = PresetName.QUICK,
    backbones: Annotated[list[str] | None, Option(help="Comma-separated names. Default: the preset's.")] = None,
    seeds: Annotated[str | None, Option(help="A count, or a list such as 0,1,2. Default: the preset's.")] = None,
    both_readings: Annotated[bool, Option("--both-readings", help="Include OEBS row as well as logit.")] = False,
    recipe: options.Recipe = RecipeName.PAPER,
    weights: options.Weights = InitialWeights.PRETRAINED.value,
    epochs: options.Epochs = None,
    pairs: options.Pairs = None,
    pictures: options.Pictures = True,
    device: options.Device = "auto",
    output: Annotated[Path, Option(help="The output directory.")] = Path(defaults.ABLATION_DIRECTORY),
) -> object:
    """Run the paper's experiments. Repeat the command to resume."""
    arguments = {name: value for name, value in locals().items() if name != "manifests"}
    arguments["backbones"] = re.findall(r"[^,\s]+", ",".join(backbones or []))
    arguments["seeds"] = _parse_seeds(seeds) if seeds else None
    return periprep.ablate(*manifests, **arguments)


def _parse_seeds(text: str) -> int | list[int]:
    if not re.fullmatch(r"[0-9]+([, ]+[0-9]+)*,?", text.strip()):
        raise InputError(f"--seeds must be a count such as 3, or a list such as 0,1,2, got {text}.")
    values = [int(digits) for digits in re.findall(r"[0-9]+", text)]
    return values[0] if text.strip().isdigit() and values[0] else values


@declare_output("calibrate", "subject_count", "thresholds")
def calibrate(
    run: options.Run,
    table: Annotated[Path, Argument(help="A crop directory or table of subjects that the run was not trained on.")],
    fmr: Annotated[float | None, Option(help="Fail unless the table supports this false match rate.")] = None,
    same_subjects: options.SameSubjects = None,
    allow_region_mismatch: options.AllowRegionMismatch = False,
    device: options.Device = "auto",
) -> object:
    """Replace a run's thresholds, for another camera or population."""
    return periprep.calibrate(**locals())


@declare_output("demo", "folder", "training")
def demo(output: Annotated[Path, Option(help="The output directory.")] = Path(defaults.DEMO_DIRECTORY)) -> object:
    """Crop, split and train on synthetic faces."""
    return periprep.demo(output)


COMMANDS = (train, ablate, calibrate, demo)
