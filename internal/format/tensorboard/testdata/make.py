"""Write the events of tensorboard_test.go beside this script, with TensorBoard's own messages and record writer."""

from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

NOW = 1700000000.25
values = [Summary.Value(tag="train/loss", simple_value=2.5), Summary.Value(tag="é", simple_value=1e-4)]
with (Path(__file__).parent / "events.bin").open("wb") as file:
    for event in (
        Event(wall_time=NOW, file_version="brain.Event:2"),
        Event(wall_time=NOW, step=300, session_log=SessionLog(status=SessionLog.START)),
        Event(wall_time=NOW, step=301, summary=Summary(value=values)),
    ):
        RecordWriter(file).write(event.SerializeToString())
