"""`crop`: extract both periocular regions of every image and video in a directory or an archive."""

import os
from dataclasses import replace
from pathlib import Path

import periprep
from periprep.acquisition import AcquisitionError, Status
from periprep.atomic_io import acquire_lock
from periprep.commands.crop_result import CropResult, write_crop_table
from periprep.cropping.job import Batch, CropJob, CropTask
from periprep.cropping.resume import CropDirectoryUpdate
from periprep.enums import FaceSelection, Flip, Layout, Roi, SideConvention
from periprep.errors import InputError, translate_os_errors
from periprep.formats.crop_config import PRECROPPED_ROI, CropConfig
from periprep.formats.crop_directory import LOCK_PATH, CropState, JournalEntry, recover_state
from periprep.formats.crop_table import CROP_TABLE_FILENAME
from periprep.formats.face_records import FACES_PATH, FaceHint
from periprep.formats.frames import check_frame_count
from periprep.formats.output_paths import get_relative_path
from periprep.progress import track_progress
from periprep.sources.dataset_layouts import LAYOUTS
from periprep.sources.exclusions import update_exclusions
from periprep.sources.hint_table import read_hint_table
from periprep.sources.labeling import LabelingOptions, label_images
from periprep.sources.listing import list_inputs
from periprep.types import StrPath


@translate_os_errors()
def crop(
    raw: StrPath,
    out: StrPath,
    *,
    roi: Roi | str | None = None,
    size: int | None = None,
    flip: Flip | str | None = None,
    faces: FaceSelection | str | None = None,
    mirrored: bool | None = None,
    frames: int | None = None,
    landmarks: StrPath | None = None,
    pattern: str | None = None,
    labels: StrPath | None = None,
    layout: Layout | str | None = None,
    eyes: bool = False,
    left_is: SideConvention | str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    prune: bool = False,
    recrop_outdated: bool = False,
) -> CropResult:
    """Crop every image under `raw` into `out`. Repeating the call processes only new and changed images.

    `roi`, `size`, `flip`, `faces`, `mirrored` and `frames` default to the settings that `out` already has.
    `landmarks` is another crop directory, whose landmarks are reused, or a table of eye centers or face boxes.
    """
    input_directory, output_directory = Path(raw), Path(out)
    options = LabelingOptions(pattern, labels, layout, eyes, left_is)
    if options.single_eye and roi is not None and Roi(roi) is not Roi.WIDE:
        raise InputError(f"--roi {roi} requires whole faces, but these are single-eye images. Omit --roi.")
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be at least 1, got {jobs}.")
    previous = recover_state(output_directory)
    if options.single_eye and landmarks is not None:
        raise InputError("--landmarks requires whole faces, but these are single-eye images. Omit --landmarks.")
    landmark_directory, landmark_config = _open_landmark_directory(landmarks)
    stored = previous.config if previous else _get_initial_config(landmark_config, layout)
    face_roi = Roi(roi or (CropConfig() if stored.is_precropped else stored).roi)
    config = CropConfig(
        PRECROPPED_ROI if options.single_eye else face_roi,
        stored.size if size is None else size,
        Flip(flip or stored.flip),
        FaceSelection(faces or stored.faces),
        stored.mirrored if mirrored is None else mirrored,
    )
    stored_state = previous or CropState(config, "", [])
    frame_count = stored_state.frame_count if frames is None else check_frame_count(frames, minimum=0)
    listing = list_inputs(input_directory, stored_state.managed_sources, include_videos=frame_count > 0)
    image_set = label_images(input_directory, listing, options, config.mirrored)
    sources = [image.source for image in image_set.images]
    hints, landmark_notes = dict[str, FaceHint](), list[str]()
    if landmarks is not None and landmark_directory is None:
        hints, landmark_notes = read_hint_table(Path(landmarks), input_directory, sources)
    elif landmark_directory and not (landmark_directory / FACES_PATH).is_dir():
        landmark_notes = [f"{landmarks} has no stored landmarks, so the faces were detected again."]
    tasks = list(map(CropTask, image_set.images, image_set.sides, map(hints.get, sources), strict=True))
    tasks.sort(key=lambda task: task.image.storage_offset)
    (lock_path := output_directory / LOCK_PATH).parent.mkdir(parents=True, exist_ok=True)
    with acquire_lock(lock_path, f"Another crop process is writing to {out}. Wait for it, or choose another OUT."):
        if recover_state(output_directory) != previous:
            raise InputError(f"Another crop process has just changed {out}. Run the command again.")
        exclusions = update_exclusions(stored_state.exclusions, image_set.exclusions, sources)
        relative_path = get_relative_path(input_directory, output_directory)
        state = CropState(config, relative_path, sources, frame_count, exclusions)
        update = CropDirectoryUpdate(output_directory, tasks)
        update.prepare_directory(previous, state, overwrite, prune)
        if pending := update.find_pending_images(state, recrop_outdated):
            token = os.urandom(8).hex()
            job = CropJob(
                input_directory.resolve(),
                output_directory.resolve(),
                config,
                periprep.__version__,
                token,
                landmark_directory,
                frame_count,
            )
            _crop_pending_images(job, pending, update, jobs, scheduler)
        update_notes = update.finish_update()
        cropped_count = len(pending) - len(update.kept_sources)
        result = write_crop_table(
            output_directory / CROP_TABLE_FILENAME, update.journal, image_set, state, cropped_count
        )
        return replace(
            result, notes=update_notes + landmark_notes + result.notes, removed_crop_count=update.removed_crop_count
        )


def _open_landmark_directory(landmarks: StrPath | None) -> tuple[Path | None, CropConfig | None]:
    """Return the crop directory that `landmarks` names, and its settings. Any other file is a table."""
    if landmarks is None:
        return None, None
    path = Path(landmarks)
    directory = path.parent if path.name == CROP_TABLE_FILENAME else path
    if directory.is_file():
        return None, None
    if (state := recover_state(directory)) is None:
        raise InputError(f"--landmarks {path} is neither a crop directory nor a table of eye centers or face boxes.")
    return directory.resolve(), state.config


def _get_initial_config(landmark_config: CropConfig | None, layout: Layout | str | None) -> CropConfig:
    """The defaults for a new directory. Stored landmarks are valid for the settings that they were found with."""
    if landmark_config:
        return CropConfig(faces=landmark_config.faces, mirrored=landmark_config.mirrored)
    selection = LAYOUTS[Layout(layout)].face_selection if layout else None
    return CropConfig(faces=selection) if selection else CropConfig()


def _crop_pending_images(
    job: CropJob, images: Batch, update: CropDirectoryUpdate, jobs: int | None, scheduler: str | None
) -> None:
    from periprep.cropping.executor import execute_job

    # A worker would take a batch of inaccessible images for a missing mount.
    error = AcquisitionError(Status.UNREADABLE, "its directory is inaccessible")
    inaccessible = {task.image: task for task in images if not os.path.lexists(task.image.path)}
    if inaccessible:
        update.record_entries(job.build_failed_entry(task, error) for task in inaccessible.values())
    if not (images := [task for task in images if task.image not in inaccessible]):
        return
    job.token_path.write_text(job.token)
    with track_progress("Cropping", len(images), "images") as advance:

        def record_entries(entries: list[JournalEntry]) -> None:
            update.record_entries(entries)
            advance(len(entries))

        execute_job(job, images, jobs, scheduler, record_entries)
    job.token_path.unlink()
