"""The options of `gallery add`, `gallery remove` and `gallery list`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import periprep
from periprep import defaults
from periprep.cli import options
from periprep.cli.output import declare_output

_Gallery = Annotated[Path, Argument(help="An embedding table.")]
_KEYS = "path", "subjects", "skipped"


@declare_output("gallery add", *_KEYS)
def add_subjects(
    run: options.Run,
    gallery: Annotated[Path, Argument(help="An embedding table. It is created if it does not exist.")],
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Images, videos, directories or tables.")],
    user: Annotated[str | None, Option(help="The subject of all inputs. Default: their labels.")] = None,
    pattern: options.Pattern = None,
    labels: options.Labels = None,
    layout: options.Layout = None,
    eyes: options.Eyes = False,
    left_is: options.LeftIs = None,
    side: options.SingleEye = None,
    frames: options.Frames = defaults.FRAME_COUNT,
    mirrored: options.Mirrored = None,
    faces: options.Faces = None,
    allow_region_mismatch: options.AllowRegionMismatch = False,
    device: options.Device = "cpu",
) -> object:
    """Enrol images. An image that the gallery already has is skipped."""
    return periprep.add_to_gallery(run, gallery, *inputs, **options.omit_keys(locals(), "run", "gallery", "inputs"))


@declare_output("gallery remove", *_KEYS)
def remove_subject(gallery: _Gallery, user: Annotated[str, Argument(metavar="ID", help="The subject.")]) -> object:
    """Remove everything that the gallery holds of one subject."""
    return periprep.remove_from_gallery(gallery, user)


@declare_output("gallery list", *_KEYS)
def list_subjects(gallery: _Gallery) -> object:
    """List the enrolled subjects."""
    return periprep.list_gallery(gallery)


COMMANDS = {"add": add_subjects, "remove": remove_subject, "list": list_subjects}
