"""A run's history as a TensorBoard event file."""

import tempfile
from pathlib import Path

from msgspec.structs import asdict

from periprep.atomic_io import write_atomically
from periprep.formats.run_directory import EpochRecord

EVENTS_PATH = "tensorboard/events.out.tfevents.periprep"


def write_event_file(run_directory: Path, history: list[EpochRecord]) -> None:
    """Each call writes all epochs with the same bytes, so a resumed run has one file, and TensorBoard can follow it."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter

    events = [Event(file_version="brain.Event:2")]
    for record in history:
        events.append(Event(step=record.epoch))
        for tag, value in asdict(record).items():
            if tag != "epoch" and value is not None:
                events[-1].summary.value.add(tag=tag, simple_value=value)
    with tempfile.TemporaryDirectory() as directory:
        writer = RecordWriter(str(path := Path(directory, "events")))
        for event in events:
            writer.write(event.SerializeToString())
        writer.close()
        write_atomically(run_directory / EVENTS_PATH, path.read_bytes())
