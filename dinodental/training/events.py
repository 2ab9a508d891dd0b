"""TensorBoard's event file, written in the trainer's own thread.

TensorBoard's writer has a thread of its own, which on a full disk prints a traceback and can leave ``close`` waiting.
"""

import os
import time
from pathlib import Path

from detectron2.utils.events import EventWriter, get_event_storage
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter


def event_file(folder: Path) -> Path:
    """A new name each time, so that nothing follows a record that was cut short."""
    return folder / f"events.out.tfevents.{time.time():.6f}.{os.getpid()}"


class TensorBoardWriter(EventWriter):
    """Writes the scalars, as medians over the last ``window`` steps."""

    def __init__(self, path: Path, window: int) -> None:
        self.records, self.window = RecordWriter(path.open("wb")), window
        self.written = -1  # the last step
        self.records.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())

    def write(self) -> None:
        storage = get_event_storage()
        for name, (value, step) in storage.latest_with_smoothing_hint(self.window).items():
            if step > self.written:
                summary = Summary(value=[Summary.Value(tag=name, simple_value=value)])
                self.records.write(Event(wall_time=time.time(), step=step, summary=summary).SerializeToString())
        self.written = storage.iter
        self.records.flush()

    def close(self) -> None:
        self.records.close()
