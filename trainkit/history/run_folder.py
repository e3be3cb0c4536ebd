"""The folder that a run writes: its lock, its tables and its checkpoints."""

import contextlib
import csv
import errno
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock

from trainkit.checkpoint import file
from trainkit.checkpoint.folder import BEST, LAST, checkpoints_in, step_file, step_files
from trainkit.core.dtypes import NDArray
from trainkit.errors import InputError, RunError
from trainkit.support import files
from trainkit.support.advice import advice
from trainkit.support.notices import warn
from trainkit.support.signatures import signature_of

# Where the file system has no locks, newer filelocks turn to a marker file, which would outlive a killed run.
_NO_MARKER_FILES: dict[str, Any] = dict.fromkeys(
    signature_of(filelock.FileLock.__init__).parameters.keys() & {"fallback_to_soft"}, False
)
_RECIPE_TITLE = "# This run's recipe, with every default filled in.\n"
_TIMING_COLUMNS = "epoch,seconds,samples_per_second,threads\n"
_BEGINNINGS = {"recipe.yaml": _RECIPE_TITLE, "metrics.csv": "epoch,step,loss,", "timing.csv": _TIMING_COLUMNS}


def _begins(path: Path, start: str) -> bool:
    with path.open(errors="replace") as text:
        return text.read(len(start)) == start


class RunFolder:
    """Writes the files of a run's folder, and turns a failure to do so into a message that says what is safe."""

    def __init__(self, path: Path) -> None:
        self.path, self.checkpoints = path, path / "checkpoints"

    def holds_run(self) -> bool:
        """Return whether the folder has any checkpoint."""
        return self.checkpoints.is_dir() and bool(checkpoints_in(self.path))

    def _refuse_others_files(self) -> None:
        """Raise if a run would replace files that no run wrote, such as a project's own recipe.yaml."""
        present = {name: start for name, start in _BEGINNINGS.items() if (self.path / name).is_file()}
        at_risk = [name for name in present if name == "recipe.yaml" or not self.holds_run()]
        is_ours = self.checkpoints.is_dir() and any(_begins(self.path / name, start) for name, start in present.items())
        if at_risk and not is_ours:
            out = advice(python="out=", command="--out")
            raise InputError(
                f"{self.path} is no run folder, and a run would replace its {at_risk[0]}; name another with {out}"
            )

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and keep other runs out for this block. The lock ends with its process, even if killed."""
        lock = filelock.FileLock(self.path / ".lock", timeout=0, **_NO_MARKER_FILES)
        try:
            self._refuse_others_files()
            self.checkpoints.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{self.path} is in use by another process; wait for it, or use another folder") from None
        except (NotImplementedError, OSError) as error:
            if isinstance(error, OSError) and error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise InputError(f"cannot write to {self.path}: {error.strerror}; choose another folder") from None
            warn(f"{self.path} is on a file system with no locks. Do not start a second run in it.")
        try:
            for folder in self.path, self.checkpoints:
                for leftover in folder.glob(f".*{files.PARTIAL}"):
                    leftover.unlink()
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def _writing(self, what: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            earlier = checkpoints_in(self.path)
            safe = f"{earlier[0]} and the earlier checkpoints are whole" if earlier else "No checkpoint was saved yet"
            raise RunError(
                f"could not write {what} in {self.path}: {error.strerror or error}. {safe}. "
                "Make room on the disk or mend the fault, then resume the run."
            ) from None

    def _write_text(self, name: str, text: str) -> None:
        with self._writing(name):
            files.write_text(self.path / name, text)

    def write_recipe(self, recipe: str) -> None:
        """Write this text to recipe.yaml, under a heading that marks the file as a run's."""
        self._write_text("recipe.yaml", _RECIPE_TITLE + recipe)

    def write_metrics(self, rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
        """Write metrics.csv with a row for each epoch. `columns` is its header while there are no rows."""
        text = io.StringIO()
        names = list(dict.fromkeys(name for row in rows for name in row)) or columns
        writer = csv.DictWriter(text, names, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        self._write_text("metrics.csv", text.getvalue())

    def note_timing(self, epoch: int, seconds: float, speed: float, threads: int) -> None:
        """Append a row to timing.csv. Times are kept apart, so that the other files are the same on every machine."""
        with self._writing("timing.csv"), (self.path / "timing.csv").open("a") as table:
            table.write(f"{'' if table.tell() else _TIMING_COLUMNS}{epoch},{seconds:.3f},{speed:.1f},{threads}\n")

    def save(
        self, step: int, metadata: Mapping[str, Any], arrays: Mapping[str, NDArray], is_best: bool, keep: int | None
    ) -> None:
        """Write the step's checkpoint, link `best` and `last` to it, and delete all but the newest `keep`.

        `last` is linked after the rest is written, so a resume does again whatever a crash has interrupted.
        """
        path = self.checkpoints / step_file(step)
        with self._writing(path.name):
            file.write(path, metadata, arrays)
            if is_best:
                files.link(path, self.checkpoints / BEST)
            files.link(path, self.checkpoints / LAST)
            earlier = [old for number, old in step_files(self.checkpoints).items() if number <= step]
            while keep and len(earlier) > keep:
                earlier.pop(0).unlink()

    def remove_run(self) -> None:
        """Remove the checkpoints and the tables, and nothing of the user's. `last` goes last, in case of a crash."""
        with self._writing("a new run"):
            old = [*step_files(self.checkpoints).values(), self.checkpoints / BEST, self.checkpoints / LAST]
            for path in *old, *(self.path / name for name in _BEGINNINGS):
                path.unlink(missing_ok=True)

    def adopt(self, source: Path, name: str) -> None:
        """Make the checkpoint file `source` available in this folder under `name`."""
        with self._writing(name):
            files.link(source, self.checkpoints / name)
