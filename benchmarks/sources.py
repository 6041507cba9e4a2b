"""`crop` on an archive beside the directory, and on 1080p clips beside stock MediaPipe in video mode."""

import shutil
import statistics
from pathlib import Path

import av
import numpy as np

from benchmarks.harness import MUCT, PERIPREP, WORK_DIRECTORY, list_london_images, measure_process, reset_directory
from tests import reference
from tests.support import read_dataframe, read_rgb, snapshot_directory
from tests.videos import render_frame, write_clip

ROUNDS, FRAME_COUNT, SHARP_FRAMES = 3, 300, (41, 42, 227)


def compare_archive(kind):
    archive, ratios = shutil.make_archive(WORK_DIRECTORY / "muct", kind, MUCT.parent, MUCT.name), []
    for _ in range(ROUNDS):
        unpacked, packed = (
            measure_process(PERIPREP, "crop", raw, reset_directory(name))
            for raw, name in ((MUCT, "out"), (archive, "out-2"))
        )
        ratios.append(packed.seconds / unpacked.seconds)
    is_equal = snapshot_directory(WORK_DIRECTORY / "out") == snapshot_directory(WORK_DIRECTORY / "out-2")
    print(
        f"MUCT as {kind}: {statistics.median(ratios):.2f} times the directory's time; equal bytes: {is_equal}",
        flush=True,
    )


def generate_clip():
    """A face that drifts, with a turned stretch and varying blur. Only SHARP_FRAMES are frontal and sharp."""
    if not (path := WORK_DIRECTORY / "clip-300" / "clip.mp4").exists():
        frontal, turned = (read_rgb(list_london_images(view)[7]) for view in ("neutral_front", "neutral_left_3quarter"))
        sigmas = np.where(np.isin(np.arange(FRAME_COUNT), SHARP_FRAMES), 0, 5 + 2 * np.sin(np.arange(FRAME_COUNT) / 9))
        frames = (
            render_frame(turned, index, (1920, 1080))
            if 100 <= index < 160
            else render_frame(frontal, index, (1920, 1080), sigma)
            for index, sigma in enumerate(sigmas)
        )
        write_clip(path, frames, preset="veryfast", crf="17")
    return path


def repeat_clip(path, repeat_count):
    """The packets are copied, not encoded again."""
    (repeated := reset_directory(f"clip-{FRAME_COUNT * repeat_count}x") / "clip.mp4").parent.mkdir()
    with av.open(repeated, "w") as output:
        for number in range(repeat_count):
            with av.open(path) as source:
                template = source.streams.video[0]
                stream = output.streams[0] if number else output.add_stream_from_template(template)
                offset = number * int(FRAME_COUNT / 30 / template.time_base)
                for packet in (packet for packet in source.demux(template) if packet.size):
                    packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                    output.mux(packet)
    return repeated


def compare_clip(path, name, rounds):
    ratios, script = [], Path(__file__).with_name("stock_video.py")
    for _ in range(rounds):
        stock = measure_process(reference.PYTHON, script, path, WORK_DIRECTORY / "best.png")
        usage = measure_process(PERIPREP, "crop", path.parent, reset_directory("out"))
        ratios.append(stock.seconds / usage.seconds)
    kept = read_dataframe(WORK_DIRECTORY / "out").frame_index.unique() % FRAME_COUNT
    print(
        f"{name}: periprep {usage}; stock {stock}; {statistics.median(ratios):.2f}×; kept {kept} of {SHARP_FRAMES}",
        flush=True,
    )


def main():
    compare_clip(path := generate_clip(), "10 s of 1080p", ROUNDS)
    compare_clip(repeat_clip(path, 6), "60 s of 1080p", 1)
    for kind in ("zip", "gztar"):
        compare_archive(kind)
