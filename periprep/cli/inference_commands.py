"""The options and output of `verify`, `identify`, `embed` and `export`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import periprep
from periprep import defaults
from periprep.cli import options
from periprep.cli.output import (
    EXIT_USAGE_ERROR,
    build_document,
    build_error_document,
    declare_output,
    encode_json,
    print_unless_closed,
)
from periprep.errors import NoDecisionError


@declare_output("verify", "match", "score", "threshold", "fmr", "eye_scores", "note")
def verify(
    run: options.Run,
    a: Annotated[Path, Argument(help="The reference image or video; with --user, a gallery.")],
    b: Annotated[list[Path], Argument(help="The probe: one or several images or videos of one subject.")],
    user: Annotated[str | None, Option(help="The claimed ID in the gallery A.")] = None,
    fmr: options.Fmr = None,
    as_json: options.Json = False,
    side: options.SingleEye = None,
    frames: options.Frames = defaults.FRAME_COUNT,
    mirrored: options.Mirrored = None,
    faces: options.Faces = None,
    allow_region_mismatch: options.AllowRegionMismatch = False,
    device: options.Device = "cpu",
) -> object:
    """Compare images, or check a claimed identity. Exits with 0 for a match, 1 for a non-match, 2 for no decision."""
    verifier = periprep.Verifier(**options.omit_keys(locals(), "a", "b", "as_json", "side", "user"))
    decision = verifier.verify(a, b, side=side, user=user)
    print_unless_closed(encode_json(build_document("verify", decision)) if as_json else decision)
    raise Exit(0 if decision.match else 1)


@declare_output("identify", "match", "photo", "user_id", "candidates", "fmr", "extrapolated", "note")
def identify(
    run: options.Run,
    gallery: Annotated[Path, Argument(help="A directory of subjects, a crop table, or stored embeddings.")],
    photos: Annotated[list[Path], Argument(help="The probe images or videos.")],
    together: Annotated[bool, Option("--together", help="All of them are one subject's, and one probe.")] = False,
    fmr: options.Fmr = None,
    as_json: options.Json = False,
    top: Annotated[int, Option(help="The length of the candidate list.")] = 5,
    side: options.SingleEye = None,
    pattern: options.Pattern = None,
    labels: options.Labels = None,
    layout: options.Layout = None,
    eyes: options.Eyes = False,
    left_is: options.LeftIs = None,
    frames: options.Frames = defaults.FRAME_COUNT,
    mirrored: options.Mirrored = None,
    faces: options.Faces = None,
    allow_region_mismatch: options.AllowRegionMismatch = False,
    device: options.Device = "cpu",
) -> object:
    """Search a gallery for the subject of each image (open-set identification)."""
    identifier = periprep.Identifier(**options.omit_keys(locals(), "photos", "as_json", "top", "side", "together"))
    documents = []
    for paths in [photos] if together else [[path] for path in photos]:
        try:
            result = identifier.identify(paths, side=side, top=top)
        except NoDecisionError as error:
            documents.append(
                build_error_document("identify", error.code, str(error)) | {"photo": ", ".join(map(str, paths))}
            )
            print(f"Error: {error}", file=sys.stderr)
            continue
        documents.append(build_document("identify", result))
        if not as_json:
            print(result)
    if as_json:
        print(encode_json(documents))
    raise Exit(EXIT_USAGE_ERROR if any(document["error"] for document in documents) else 0)


@declare_output("embed", "path", "statuses")
def embed(
    run: options.Run,
    source: Annotated[
        Path, Argument(metavar="INPUT", help="An image, a video, a directory, an archive or a crop table.")
    ],
    output: Annotated[Path, Option(help="The Parquet file to write.")] = Path(defaults.EMBEDDINGS_PATH),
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
    device: options.Device = "auto",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing embedding table.")] = False,
) -> object:
    """Write each eye's embedding to a Parquet file."""
    return periprep.embed(**locals())


@declare_output("export", "model", "guide", "largest_difference")
def export(
    run: options.Run,
    output: Annotated[
        Path | None, Option(help="A directory that then serves as the run, and names no subject. Default: in RUN.")
    ] = None,
) -> object:
    """Convert the network to ONNX, with its preprocessing settings and thresholds."""
    return periprep.export(run, output=output)


COMMANDS = (verify, identify, embed, export)
