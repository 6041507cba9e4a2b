"""The run that `--weights` names, and what a run that is fine-tuned from it must remember."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from periprep.enums import InitialWeights
from periprep.formats.crop_table import CropTable
from periprep.formats.run_directory import CONFIG_FILENAME, WEIGHTS_FILENAME, Run, open_run
from periprep.formats.schema import TEST, TRAIN
from periprep.leakage.provenance import TrainingProvenance


def find_parent_run(weights: str | None) -> Run | None:
    """A run's weights file has the same history as the run."""
    if weights is None or weights in InitialWeights:
        return None
    if (path := Path(weights)).name == WEIGHTS_FILENAME and path.with_name(CONFIG_FILENAME).is_file():
        return open_run(path.parent)
    return open_run(path) if path.is_dir() else None


def list_seen_subjects(parent: Run, manifest: CropTable, same_subjects: bool | None) -> list[str]:
    """Return the subjects that cannot calibrate the new run. Raise if the parent was trained on a test image."""
    provenance = TrainingProvenance(parent, same_subjects)
    provenance.check_no_trained_images(manifest.filter_by("split", TEST))
    overlap = provenance.find_subject_overlap(manifest, np.ones(len(manifest), bool))
    is_seen = np.any([data.find_trained_images(manifest) for data in provenance.history], axis=0)
    return [*overlap.trained, *overlap.undecided, *manifest.take(is_seen).list_unique("user_id")]


def write_ancestor_manifests(parent: Run, run: Run) -> None:
    """In the copies, `train` marks exactly the rows that were trained on."""
    for index, (manifest, is_trained) in enumerate(TrainingProvenance(parent).history):
        marked = manifest.assign_columns(split=pc.if_else(pa.array(is_trained), TRAIN, TEST))
        marked.rebase_crop_paths(run.get_ancestor_path(index)).write()
