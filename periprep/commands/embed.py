"""`embed`: write one Parquet row for each eye of the input, failures included."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from periprep import defaults
from periprep.enums import FaceSelection, Layout, Side, SideConvention
from periprep.errors import InputError, translate_os_errors
from periprep.formats.embedding_table import is_embedding_table, open_embedding_writer
from periprep.formats.output_paths import check_output_paths
from periprep.formatting import format_status_counts
from periprep.inference.embedding_sources import iter_embedding_chunks
from periprep.inference.feature_extractor import FeatureExtractor
from periprep.sources.labeling import LabelingOptions
from periprep.types import StrPath


@dataclass(frozen=True)
class EmbedResult:
    path: Path
    statuses: dict[str, int]

    def __str__(self) -> str:
        return f"Wrote {self.path}. {format_status_counts(self.statuses)}"


@translate_os_errors()
def embed(
    run: StrPath,
    source: StrPath,
    *,
    output: StrPath = defaults.EMBEDDINGS_PATH,
    pattern: str | None = None,
    labels: StrPath | None = None,
    layout: Layout | str | None = None,
    eyes: bool = False,
    left_is: SideConvention | str | None = None,
    side: Side | str | None = None,
    frames: int = defaults.FRAME_COUNT,
    mirrored: bool | None = None,
    faces: FaceSelection | str | None = None,
    allow_region_mismatch: bool = False,
    device: str = "auto",
    overwrite: bool = False,
) -> EmbedResult:
    """Embed an image, a video, a directory, an archive or a table. `side` declares one single-eye image."""
    extractor, path = FeatureExtractor(run, mirrored, faces, allow_region_mismatch, device, frames), Path(output)
    check_output_paths([path], "an embedding table", replaceable=is_embedding_table(path))
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another --output, or add --overwrite.")
    options, statuses = LabelingOptions(pattern, labels, layout, eyes, left_is), Counter[str]()
    with open_embedding_writer(path, extractor.run) as write_chunk:
        for chunk in iter_embedding_chunks(extractor, source, options, side):
            write_chunk(chunk)
            statuses.update(chunk["status"].to_pylist())
    return EmbedResult(path, dict(statuses.most_common()))
