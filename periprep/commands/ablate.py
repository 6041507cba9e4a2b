"""`ablate`: train the paper's grid of flips, OEBS modes, backbones and sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from periprep import defaults
from periprep.commands.evaluate import evaluate
from periprep.commands.train import run_training
from periprep.enums import Flip, InitialWeights, OebsMode, PairRule, PresetName, RecipeName, Side
from periprep.errors import InputError, translate_os_errors
from periprep.evaluation.ablation_results import AblationResults, AblationVariant
from periprep.evaluation.protocol import build_protocol
from periprep.evaluation.result_directory import get_run_pair_rule
from periprep.formats.evaluation_files import METRICS_FILENAME, has_images
from periprep.formats.output_paths import check_output_directory
from periprep.formats.run_directory import find_run, open_run
from periprep.formatting import format_count
from periprep.models.backbones import create_backbone, resolve_backbone_name
from periprep.models.devices import select_device
from periprep.progress import logger
from periprep.reports.ablation import write_ablation_report
from periprep.tables.loading import load_manifest
from periprep.training.distributed import get_world_size
from periprep.training.options import TrainingOptions, find_option_differences, resolve_run_config
from periprep.types import StrPath


class AblationPreset(NamedTuple):
    backbones: Sequence[str]
    seed_count: int
    epochs: int | None
    single_sides: Sequence[Side]


class PlannedRun(NamedTuple):
    variant: AblationVariant
    manifest: Path
    options: TrainingOptions
    directory: Path


_PRESETS = {
    PresetName.QUICK: AblationPreset([defaults.BACKBONE], seed_count=1, epochs=2, single_sides=list(Side)),
    PresetName.FLIPS: AblationPreset([defaults.BACKBONE], seed_count=3, epochs=None, single_sides=[]),
    PresetName.FULL: AblationPreset(["resnet18", "seresnet18", "mobilenetv2"], 3, None, single_sides=list(Side)),
}


@dataclass(frozen=True)
class Ablation:
    folder: Path
    runs: list[Path]
    markdown: str

    def __str__(self) -> str:
        return f"{self.markdown}\n\nWrote report.html, tables.md, tables.tex and CSV files to {self.folder}."


@translate_os_errors()
def ablate(
    *manifests: StrPath,
    preset: PresetName | str = PresetName.QUICK,
    backbones: Sequence[str] | None = None,
    seeds: int | Sequence[int] | None = None,
    both_readings: bool = False,
    recipe: RecipeName | str = RecipeName.PAPER,
    weights: StrPath = InitialWeights.PRETRAINED,
    epochs: int | None = None,
    pairs: PairRule | str | None = None,
    pictures: bool = True,
    device: str = "auto",
    output: StrPath = defaults.ABLATION_DIRECTORY,
) -> Ablation:
    """Several manifests are folds. `seeds` is a count or a list. Repeating the call resumes the ablation."""
    grid, directory = _PRESETS[PresetName(preset)], Path(output)
    seeds = grid.seed_count if seeds is None else seeds
    seeds = list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds))
    if not (manifests and seeds) or get_world_size() > 1:
        raise InputError("ablate requires a manifest and at least one seed, and runs as a single process.")
    check_output_directory(directory, "an ablation directory", replaceable=(directory / "runs").is_dir())
    names = list(dict.fromkeys(map(resolve_backbone_name, backbones or grid.backbones)))
    oebs_modes = [OebsMode.OFF, OebsMode.LOGIT, *([OebsMode.ROW] if both_readings else [])]
    variants = [AblationVariant(*values) for values in product(names, Flip, oebs_modes)]
    variants += [AblationVariant(name, Flip.NONE, OebsMode.OFF, side) for name in names for side in grid.single_sides]
    shared_options = TrainingOptions(recipe, weights=str(weights), epochs=epochs or grid.epochs, pairs=pairs)
    plan = []
    for seed, (fold, manifest), variant in product(seeds, enumerate(manifests, start=1), variants):
        name = "-".join(filter(None, [*variant, f"fold{fold}" if len(manifests) > 1 else None, f"seed{seed}"]))
        options = replace(shared_options, seed=seed, **variant._asdict())
        plan.append(PlannedRun(variant, Path(manifest), options, directory / "runs" / name))
    finished = [path.parent for path in sorted(directory.glob(f"runs/*/{METRICS_FILENAME}"))]
    _train_pending_runs(plan, device, pictures)
    for run_directory in finished:
        if has_images(run_directory) != pictures:
            evaluate(run_directory, pictures=pictures, device=device)
    runs = {variant: [open_run(run.directory) for run in plan if run.variant == variant] for variant in variants}
    markdown = write_ablation_report(AblationResults(runs), directory, pictures)
    return Ablation(directory, [run.directory for run in plan], markdown)


def _is_finished(planned: PlannedRun, device: str) -> bool:
    if (run := find_run(planned.directory)) is None:
        return False
    manifest, is_finished = load_manifest(planned.manifest), (planned.directory / METRICS_FILENAME).exists()
    config = resolve_run_config(planned.options, manifest, select_device(device))
    keys = find_option_differences(planned.options, manifest, config, run.config)
    if is_finished and not keys:
        rules = {
            build_protocol(manifest, config.side, rule).pair_rule for rule in (config.pairs, get_run_pair_rule(run))
        }
        keys = ["pairs"] if len(rules) > 1 else []
    if keys:
        raise InputError(f"{planned.directory} was trained with another {', '.join(keys)}. Choose another --output.")
    return is_finished


def _train_pending_runs(plan: list[PlannedRun], device: str, pictures: bool) -> None:
    pending = [run for run in plan if not _is_finished(run, device)]
    logger.info(f"{format_count(len(plan), 'run')}: {len(plan) - len(pending)} finished, {len(pending)} pending.")
    for run in {run.options.backbone: run for run in pending}.values():
        config = resolve_run_config(run.options, load_manifest(run.manifest), select_device(device))
        create_backbone(config.network, run.options.initial_weights)  # fail on missing weights before any training
    for number, run in enumerate(pending, start=1):
        logger.info(f"Run {number} of {len(pending)}.")
        run_training(run.manifest, run.options, run.directory, device, pictures)
