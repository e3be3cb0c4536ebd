"""The `TensorBoard` callback, and the event file that it writes."""

import contextlib
import os
import struct
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from trainkit.errors import InputError
from trainkit.history.log_file import LogFile
from trainkit.history.run_folder import RunFolder
from trainkit.run.callbacks import Callback, Logs, TrainerLike
from trainkit.support import files
from trainkit.support.arguments import Configured, Count, Rule, checked, is_real
from trainkit.support.extras import import_extra
from trainkit.support.notices import notify
from trainkit.support.registry import register

_FILE_NAME = "events.out.tfevents.{}.trainkit"
_OWNER = ".trainkit-run"  # in a log folder outside the run's, this file holds the path of the run that logs there
_DEFAULT_FOLDER = "tensorboard"
_PATH = Rule("a folder's path", lambda value: isinstance(value, str | os.PathLike), os.fspath, {"type": "string"})


def _event_files(folder: Path) -> list[Path]:
    """Return our event files in a folder, oldest first. The newest holds the whole log."""
    return sorted(folder.glob(_FILE_NAME.format("[0-9]" * 6)))


class EventLog:
    """Reads and writes a folder's event files. tensorboardX's writer queues points, so a kill would lose some."""

    def __init__(self, folder: Path) -> None:
        self._proto, self._records = (
            import_extra(f"tensorboardX.{module}", "The TensorBoard callback")
            for module in ("proto.event_pb2", "record_writer")
        )
        self.folder = folder

    def _framed(self, content: bytes) -> bytes:
        """Return an event as the file holds it: its length and its content, each followed by a checksum."""
        parts = struct.pack("<Q", len(content)), content
        return b"".join(part + struct.pack("<I", self._records.masked_crc32c(part)) for part in parts)

    def _record(self, **fields: Any) -> bytes:
        return self._framed(self._proto.Event(wall_time=time.time(), **fields).SerializeToString())

    def read(self) -> Iterator[tuple[Any, bytes]]:
        """Yield each event that holds scores, with its bytes, up to the first that a crash has torn."""
        content, start = b"", 0
        with contextlib.suppress(OSError):
            content = b"".join(path.read_bytes() for path in _event_files(self.folder)[-1:])
        while start + 16 <= len(content):
            record = content[start : start + 16 + struct.unpack_from("<Q", content, start)[0]]
            if record != self._framed(record[12:-4]):
                return
            if (event := self._proto.Event.FromString(record[12:-4])).summary.value:
                yield event, record
            start += len(record)

    def restart(self, records: list[bytes], open_file: Callable[[str], LogFile]) -> None:
        """Begin a new file with only these records, and tell a running TensorBoard to forget what it has read.

        That is a `purge_step` of 0, as epochs and steps share one axis. TensorBoard ignores the first purge that it
        meets, so there are two. It also stops reading for good if its file vanishes, so earlier ones are only emptied.
        """
        earlier = _event_files(self.folder)
        number = int(earlier[-1].suffixes[-2][1:]) + 1 if earlier else 1
        purge = self._record(step=0, session_log={"status": self._proto.SessionLog.START})
        self.file = open_file(_FILE_NAME.format(f"{number:06}"))
        self.file.replace(b"".join([self._record(file_version="brain.Event:2"), purge, purge, *records]))
        for path in [] if self.file.is_behind else _event_files(self.folder)[:-1]:
            with contextlib.suppress(OSError):  # TensorBoard may have it open, and the purge does the same for it
                if path.stat().st_size:
                    with files.replacing(path, wait=False):
                        pass

    def add(self, step: int, scores: Mapping[str, float]) -> None:
        """Append the scores, by tag, at this place on the x axis."""
        values = [{"tag": tag, "simple_value": score} for tag, score in scores.items()]
        self.file.append(self._record(step=step, summary={"value": values}))


def _path_in_run(log_dir: str, out: Path) -> Path | None:
    """Return the log folder's path inside the run's folder, or None if it lies outside. No link counts as a way out."""
    folder, run = Path(os.path.abspath(out / log_dir)), os.path.abspath(out)
    return folder.relative_to(run) if folder.is_relative_to(run) else None


@register("callback")
class TensorBoard(Callback, Configured):
    """Logs each epoch's scores, and a batch's every `every_steps` steps, in `log_dir` under the run folder."""

    _changes_result = False

    @checked
    def __init__(self, log_dir: Annotated[Any, _PATH] = _DEFAULT_FOLDER, every_steps: Count = 10) -> None:
        self.log_dir, self.every_steps = log_dir, every_steps
        self._log: EventLog | None = None
        self._written: set[tuple[int, str]] = set()  # epoch and tag
        self._run_folder: RunFolder | None = None

    def _take_folder(self, folder: RunFolder) -> None:
        self._run_folder = folder

    def _stay_with_run(self, out: Path, is_home: bool) -> bool:
        """Give up a `log_dir` outside the run folder `out`, unless that run has logged there. Return whether it did.

        This is for a `log_dir` that the user has not named just now, such as a checkpoint's. `is_home` says that the
        checkpoint lies in `out`, which is all that we know of a log from the first release.
        """
        if _path_in_run(self.log_dir, out) is not None:
            return False
        owner = out / self.log_dir / _OWNER
        with contextlib.suppress(OSError):
            if owner.read_bytes() == bytes(out.resolve()) if owner.exists() else is_home and _event_files(owner.parent):
                return False
        self.log_dir = _DEFAULT_FOLDER
        return True

    def on_fit_start(self, trainer: TrainerLike) -> None:
        """Open the log, drop what it has from after the checkpoint, and add the epochs that it lacks."""
        # This runs on every rank, so that a missing package stops all.
        log = EventLog(Path(trainer.out or "", self.log_dir).absolute())
        if trainer.out and log.folder.resolve().is_relative_to((trainer.out / "checkpoints").resolve()):
            raise InputError("TensorBoard's log_dir cannot be in checkpoints/, which holds only checkpoints")
        self._log, self._written = None if trainer.rank else log, set()
        if self._log is None:
            return
        events, kept = list(log.read()), []
        for event, record in events:  # what came after the checkpoint will be done, and logged, again
            is_epoch = event.summary.value[0].tag.startswith("epoch/")
            if event.step <= (trainer.state.epoch if is_epoch else trainer.state.step):
                kept.append(record)
                self._written |= {(event.step, value.tag) for value in event.summary.value if is_epoch}
        if events and not trainer.state.step:
            notify(f"This run starts from step 0, so it replaces the TensorBoard log in {log.folder}.")
        log.restart(kept, lambda name: self._open_file(log.folder, name))
        self._add_epochs(trainer, first=0)

    def _open_file(self, folder: Path, name: str) -> LogFile:
        run = self._run_folder
        if run is not None and (inside := _path_in_run(self.log_dir, run.path)) is not None:
            return run.log(inside / name)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if run is not None:
                files.write_bytes(folder / _OWNER, bytes(run.path.resolve()))
        except OSError as error:
            raise InputError(f"cannot write to TensorBoard's log_dir, {folder}: {error.strerror}") from None
        return LogFile(folder / name, run.check_held if run else lambda: None)

    def on_step_end(self, trainer: TrainerLike, logs: Logs) -> None:
        """Log the batch's scores, every `every_steps` steps."""
        self._add_epochs(trainer)  # later callbacks may have added to the last row
        if trainer.state.step % self.every_steps == 0:
            self._add(trainer.state.step, _tagged("step", logs))

    def on_epoch_end(self, trainer: TrainerLike) -> None:
        """Log the epoch's scores."""
        self._add_epochs(trainer)

    def on_fit_end(self, trainer: TrainerLike) -> None:
        """Log the scores that later callbacks have added to the last epoch, and let go of the log."""
        self._add_epochs(trainer)
        if self._log is not None:
            self._log.file.finish()
        self._log = self._run_folder = None

    def _add_epochs(self, trainer: TrainerLike, first: int | None = None) -> None:
        """Log the scores that the log lacks, from the row `first` of the history on, or by default of the last row."""
        rows = trainer.state.rows
        for place in range(max(len(rows) - 1, 0) if first is None else first, len(rows)):
            epoch, scores = place + 1, _tagged("epoch", rows[place])
            self._add(epoch, {tag: score for tag, score in scores.items() if (epoch, tag) not in self._written})
            self._written |= {(epoch, tag) for tag in scores}

    def _add(self, step: int, scores: Mapping[str, float]) -> None:
        if self._log is not None and scores:
            self._log.add(step, scores)


def _tagged(group: str, logs: Logs) -> dict[str, float]:
    scores = {name: score for name, score in logs.items() if name not in ("epoch", "step") and is_real(score)}
    return {f"{group}/{name}": float(score) for name, score in scores.items()}
