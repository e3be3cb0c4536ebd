"""The `TensorBoard` callback, and the event file that it writes."""

import contextlib
import os
import struct
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from trainkit.errors import InputError, RunError
from trainkit.run.callbacks import Callback, Logs, TrainerLike
from trainkit.support.arguments import Configured, Count, Rule, checked, is_real
from trainkit.support.extras import import_extra
from trainkit.support.notices import notify
from trainkit.support.registry import register

_FILE_NAME = "events.out.tfevents.{}.trainkit"
_PATH = Rule("a folder's path", lambda value: isinstance(value, str | os.PathLike), os.fspath, {"type": "string"})


class EventLog:
    """Reads and writes a folder's one event file. tensorboardX's writer queues points, so a kill would lose some."""

    def __init__(self, folder: Path) -> None:
        self._event, self._records = (
            import_extra(f"tensorboardX.{module}", "The TensorBoard callback")
            for module in ("proto.event_pb2", "record_writer")
        )
        self.folder = folder
        self._path = max(folder.glob(_FILE_NAME.format("[0-9]" * 6)), default=folder / _FILE_NAME.format("000000"))

    def _framed(self, content: bytes) -> bytes:
        """Return an event as the file holds it: its length and its content, each followed by a checksum."""
        parts = struct.pack("<Q", len(content)), content
        return b"".join(part + struct.pack("<I", self._records.masked_crc32c(part)) for part in parts)

    def read(self) -> Iterator[tuple[Any, bytes]]:
        """Yield each event that holds scores, with its bytes, up to the first that a crash has torn."""
        content, start = self._path.read_bytes() if self._path.exists() else b"", 0
        while start + 16 <= len(content):
            record = content[start : start + 16 + struct.unpack_from("<Q", content, start)[0]]
            if record != self._framed(record[12:-4]):
                return
            if (event := self._event.Event.FromString(record[12:-4])).summary.value:
                yield event, record
            start += len(record)

    def restart(self, records: list[bytes]) -> None:
        """Rewrite the file with only these records, under a new name so that a running TensorBoard reads it afresh."""
        header = self._event.Event(wall_time=time.time(), file_version="brain.Event:2")
        partial = self.folder / ".partial"  # TensorBoard would read any file with "tfevents" in its name
        self.folder.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(b"".join([self._framed(header.SerializeToString()), *records]))
        partial.replace(self._path)
        number = int(self._path.suffixes[-2][1:]) + 1
        self._path = self._path.replace(self.folder / _FILE_NAME.format(f"{number:06}"))

    def add(self, step: int, scores: Mapping[str, float]) -> None:
        """Append the scores, by tag, at this place on the x axis."""
        event = self._event.Event(wall_time=time.time(), step=step)
        for tag, score in scores.items():
            event.summary.value.add(tag=tag, simple_value=score)
        with self._path.open("ab") as file:
            file.write(self._framed(event.SerializeToString()))


@register("callback")
class TensorBoard(Callback, Configured):
    """Logs each epoch's scores, and a batch's every `every_steps` steps, in `log_dir` under the run folder."""

    _changes_result = False

    @checked
    def __init__(self, log_dir: Annotated[Any, _PATH] = "tensorboard", every_steps: Count = 10) -> None:
        self.log_dir, self.every_steps = log_dir, every_steps
        self._log: EventLog | None = None
        self._written: set[tuple[int, str]] = set()  # epoch and tag

    def on_fit_start(self, trainer: TrainerLike) -> None:
        """Open the log, drop what it has from after the checkpoint, and add the epochs that it lacks."""
        log = EventLog(Path(trainer.out or "", self.log_dir))  # on every rank, so that a missing package stops all
        if trainer.out and log.folder.resolve().is_relative_to((trainer.out / "checkpoints").resolve()):
            raise InputError("TensorBoard's log_dir cannot be in checkpoints/, which holds only checkpoints")
        self._log, self._written = None if trainer.rank else log, set()
        if self._log is None:
            return
        with self._writing():
            events, kept = list(log.read()), []
            for event, record in events:  # what came after the checkpoint will be done, and logged, again
                is_epoch = event.summary.value[0].tag.startswith("epoch/")
                if event.step <= (trainer.state.epoch if is_epoch else trainer.state.step):
                    kept.append(record)
                    self._written |= {(event.step, value.tag) for value in event.summary.value if is_epoch}
            if events and not trainer.state.step:
                notify(f"This run starts from step 0, so it replaces the TensorBoard log in {log.folder}.")
            log.restart(kept)
        self._add_epochs(trainer, first=0)

    def on_step_end(self, trainer: TrainerLike, logs: Logs) -> None:
        """Log the batch's scores, every `every_steps` steps."""
        self._add_epochs(trainer)  # later callbacks may have added to the last row
        if trainer.state.step % self.every_steps == 0:
            self._add(trainer.state.step, _tagged("step", logs))

    def on_epoch_end(self, trainer: TrainerLike) -> None:
        """Log the epoch's scores."""
        self._add_epochs(trainer)

    def on_fit_end(self, trainer: TrainerLike) -> None:
        """Log the scores that later callbacks have added to the last epoch."""
        self._add_epochs(trainer)

    def _add_epochs(self, trainer: TrainerLike, first: int | None = None) -> None:
        """Log the scores that the log lacks, from the row `first` of the history on, or by default of the last row."""
        rows = trainer.state.rows
        for place in range(max(len(rows) - 1, 0) if first is None else first, len(rows)):
            epoch, scores = place + 1, _tagged("epoch", rows[place])
            self._add(epoch, {tag: score for tag, score in scores.items() if (epoch, tag) not in self._written})
            self._written |= {(epoch, tag) for tag in scores}

    def _add(self, step: int, scores: Mapping[str, float]) -> None:
        if self._log is not None and scores:
            with self._writing():
                self._log.add(step, scores)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"could not write the TensorBoard log: {error}. Mend that, then resume the run.") from None


def _tagged(group: str, logs: Logs) -> dict[str, float]:
    scores = {name: score for name, score in logs.items() if name not in ("epoch", "step") and is_real(score)}
    return {f"{group}/{name}": float(score) for name, score in scores.items()}
