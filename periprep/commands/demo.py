"""`demo`: crop, split and train on synthetic faces."""

from dataclasses import dataclass
from pathlib import Path

from periprep import defaults
from periprep.commands.crop import crop
from periprep.commands.split import split
from periprep.commands.train import TrainResult, train
from periprep.enums import InitialWeights, SplitProtocol
from periprep.errors import translate_os_errors
from periprep.formats.output_paths import check_output_directory, iter_numbered_paths
from periprep.progress import logger
from periprep.sources.synthetic_faces import write_synthetic_dataset
from periprep.types import StrPath

_SUBJECT_COUNT, _IMAGES_PER_SUBJECT, _EPOCHS = 30, 10, 4
_MARKER_FILENAME = ".periprep-demo"


@dataclass(frozen=True)
class DemoResult:
    folder: Path
    training: TrainResult

    def __str__(self) -> str:
        return f"{self.training}\nThe faces are synthetic, so the error rates are not meaningful. See {self.folder}."


@translate_os_errors()
def demo(output: StrPath = defaults.DEMO_DIRECTORY) -> DemoResult:
    """Runs offline, because the model starts from random weights."""
    directory = Path(output)
    check_output_directory(directory, "a demo directory", replaceable=(directory / _MARKER_FILENAME).exists())
    raw, out, manifest = directory / "raw", directory / defaults.CROP_DIRECTORY, directory / defaults.MANIFEST_PATH
    run_directory = next(path for path in iter_numbered_paths(directory / "runs" / "demo") if not path.exists())
    directory.mkdir(parents=True, exist_ok=True)
    (directory / _MARKER_FILENAME).touch()
    logger.info(f"Rendering {_SUBJECT_COUNT} synthetic subjects to {raw}.")
    write_synthetic_dataset(raw, _SUBJECT_COUNT, _IMAGES_PER_SUBJECT)
    logger.info(f"\n$ periprep crop {raw} {out}")
    logger.info(crop(raw, out))
    logger.info(f"\n$ periprep split {out} --protocol kumari2020 --output {manifest}")
    logger.info(split(out, protocol=SplitProtocol.KUMARI2020, output=manifest))
    logger.info(f"\n$ periprep train {manifest} --weights none --epochs {_EPOCHS} --output {run_directory}")
    return DemoResult(directory, train(manifest, weights=InitialWeights.RANDOM, epochs=_EPOCHS, output=run_directory))
