"""Periocular recognition: crop face images, train a model, and measure its error rates."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

# Public names are imported lazily, so that crop and split never import PyTorch.
_EXPORTS_BY_MODULE = {
    "commands.ablate": ["ablate"],
    "commands.calibrate": ["calibrate"],
    "commands.compare": ["compare"],
    "commands.crop": ["crop"],
    "commands.cropper": ["CroppedFace", "Cropper", "Eye"],
    "commands.demo": ["demo"],
    "commands.embed": ["embed"],
    "commands.evaluate": ["evaluate"],
    "commands.evaluate_scores": ["evaluate_scores"],
    "commands.export": ["export"],
    "commands.gallery": ["add_to_gallery", "list_gallery", "remove_from_gallery"],
    "commands.identify": ["Identification", "Identifier", "identify"],
    "commands.inspect": ["inspect"],
    "commands.split": ["split"],
    "commands.train": ["train"],
    "commands.verify": ["Decision", "Verifier", "verify"],
    "errors": ["InputError", "LeakError", "NoDecisionError", "PeriprepError", "RunError", "TrainingError"],
    "metrics.error_rates": ["eer"],
    "progress": ["verbose"],
    "training.dataset": ["ManifestDataset"],
    "training.losses": ["OEBSLoss"],
}

if TYPE_CHECKING:
    from periprep.commands.ablate import ablate as ablate
    from periprep.commands.calibrate import calibrate as calibrate
    from periprep.commands.compare import compare as compare
    from periprep.commands.crop import crop as crop
    from periprep.commands.cropper import CroppedFace as CroppedFace
    from periprep.commands.cropper import Cropper as Cropper
    from periprep.commands.cropper import Eye as Eye
    from periprep.commands.demo import demo as demo
    from periprep.commands.embed import embed as embed
    from periprep.commands.evaluate import evaluate as evaluate
    from periprep.commands.evaluate_scores import evaluate_scores as evaluate_scores
    from periprep.commands.export import export as export
    from periprep.commands.gallery import add_to_gallery as add_to_gallery
    from periprep.commands.gallery import list_gallery as list_gallery
    from periprep.commands.gallery import remove_from_gallery as remove_from_gallery
    from periprep.commands.identify import Identification as Identification
    from periprep.commands.identify import Identifier as Identifier
    from periprep.commands.identify import identify as identify
    from periprep.commands.inspect import inspect as inspect
    from periprep.commands.split import split as split
    from periprep.commands.train import train as train
    from periprep.commands.verify import Decision as Decision
    from periprep.commands.verify import Verifier as Verifier
    from periprep.commands.verify import verify as verify
    from periprep.errors import InputError as InputError
    from periprep.errors import LeakError as LeakError
    from periprep.errors import NoDecisionError as NoDecisionError
    from periprep.errors import PeriprepError as PeriprepError
    from periprep.errors import RunError as RunError
    from periprep.errors import TrainingError as TrainingError
    from periprep.metrics.error_rates import eer as eer
    from periprep.progress import verbose as verbose
    from periprep.training.dataset import ManifestDataset as ManifestDataset
    from periprep.training.losses import OEBSLoss as OEBSLoss
else:
    from periprep.errors import translate_import_errors

    __all__ = sorted(name for names in _EXPORTS_BY_MODULE.values() for name in names)

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS_BY_MODULE.items():
            if name in names:
                with translate_import_errors(name):
                    return getattr(import_module(f"periprep.{module}"), name)
        raise AttributeError(f"module 'periprep' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
