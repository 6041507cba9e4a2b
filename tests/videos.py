"""Video clips that are rendered from photos."""

import av
import cv2
import numpy as np


def render_frame(rgb, index, size_wh=(640, 480), blur_sigma=0):
    """The photo drifts and tilts, as in a handheld camera."""
    (width, height), scale = size_wh, size_wh[1] / len(rgb)
    matrix = cv2.getRotationMatrix2D((rgb.shape[1] / 2, len(rgb) / 2), 4 * np.sin(index / 23), scale)
    matrix[:, 2] += (width - rgb.shape[1]) / 2 + 0.08 * width * np.sin(index / 19), (height - len(rgb)) / 2
    frame = cv2.warpAffine(rgb, matrix, size_wh, borderMode=cv2.BORDER_REPLICATE)
    return cv2.GaussianBlur(frame, (0, 0), blur_sigma) if blur_sigma else frame


def write_clip(path, frames, rotation=0, hflip=False, **codec_options):
    """`rotation` is the tag's counterclockwise angle. The default encoder settings favor speed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", 30, {"preset": "ultrafast", "crf": "18"} | codec_options)
        if rotation or hflip:
            stream.set_display_rotation(rotation, hflip=hflip)
        for index, rgb in enumerate(frames):
            if not index:
                stream.cctx.height, stream.cctx.width = rgb.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")))
        container.mux(stream.encode())
    return path
