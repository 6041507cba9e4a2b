"""Decoding of a video's frames, in their display orientation."""

import os
from collections.abc import Iterator
from typing import IO

import av
import numpy as np

from periprep.acquisition import AcquisitionError, Status
from periprep.imaging.image_pyramid import AXES_BY_EXIF_ORIENTATION, ImagePyramid

MAX_FRAME_PIXELS = 8192 * 4320
# Playlist formats are absent, because they open other files and URLs.
_CONTAINER_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg", "protocol_whitelist": "none"}
_ORIENTATIONS = {sum(axes, ()): orientation for orientation, axes in AXES_BY_EXIF_ORIENTATION.items()}
_MAX_DECODER_THREADS = 4


class Frame:
    """Only the frames that are analyzed are converted to RGB."""

    def __init__(self, index: int, frame: av.VideoFrame, pixel_aspect_ratio: float) -> None:
        self.index, self._frame, self._width = index, frame, round(frame.width * pixel_aspect_ratio)
        self._orientation = _read_orientation(frame)

    def convert_to_rgb(self, converter: av.video.reformatter.VideoReformatter) -> ImagePyramid:
        rgb = converter.reformat(self._frame, self._width, format="rgb24", threads=1).to_ndarray()
        return ImagePyramid(np.asarray(rgb, np.uint8), self._orientation)

    def get_luma(self) -> ImagePyramid:
        frame = self._frame
        if frame.format.name not in ("yuv420p", "yuvj420p") or self._width != frame.width:
            frame = frame.reformat(self._width, format="gray", threads=1)
        rows = np.frombuffer(frame.planes[0], np.uint8).reshape(frame.height, -1)
        return ImagePyramid(rows[:, : frame.width], self._orientation)


def create_converter() -> av.video.reformatter.VideoReformatter:
    """It keeps its conversion tables between frames."""
    return av.video.reformatter.VideoReformatter()


def iter_frames(file: IO[bytes]) -> Iterator[Frame]:
    """Raises AcquisitionError for damage anywhere, because the decoder would conceal it with invented pixels."""
    try:
        with av.open(file, "r", container_options=_CONTAINER_OPTIONS) as container:
            if not (stream := container.streams.best("video")) or not isinstance(stream, av.VideoStream):
                raise AcquisitionError(Status.UNREADABLE, "the file has no video stream")
            if stream.cctx is None:
                raise AcquisitionError(Status.UNREADABLE, "the video's codec is unknown")
            if stream.cctx.width * stream.cctx.height > MAX_FRAME_PIXELS:
                raise AcquisitionError(
                    Status.TOO_LARGE, f"{stream.cctx.width}×{stream.cctx.height} pixels; the limit is 8K"
                )
            stream.cctx.options = {"max_pixels": str(2 * MAX_FRAME_PIXELS)}  # frames are padded
            stream.cctx.thread_type, stream.cctx.thread_count = (
                "AUTO",
                min((os.process_cpu_count() or 1) + 1, _MAX_DECODER_THREADS),
            )
            aspect_ratio, index = float(np.clip(float(stream.sample_aspect_ratio or 1), 0.25, 4)), 0
            for packet in container.demux(stream):
                for frame in packet.decode():
                    if frame.is_corrupt:
                        raise AcquisitionError(Status.UNREADABLE, f"corrupt video: frame {index} is damaged")
                    yield Frame(index, frame, aspect_ratio)
                    index += 1
                if packet.is_corrupt:
                    raise AcquisitionError(Status.UNREADABLE, f"corrupt or truncated video near frame {index}")
    except av.FFmpegError as error:
        raise AcquisitionError(Status.UNREADABLE, f"corrupt or truncated video: {error.strerror}") from None


def _read_orientation(frame: av.VideoFrame) -> int:
    """The display matrix may also mirror the frame, which `frame.rotation` would miss."""
    if not frame.side_data or (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    return _ORIENTATIONS.get(tuple(np.sign(np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]]).tolist()), 1)
