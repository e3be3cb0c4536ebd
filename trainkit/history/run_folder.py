"""The folder that a run writes: its lock, its tables and its checkpoints."""

import contextlib
import csv
import errno
import functools
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock

from trainkit.checkpoint import file
from trainkit.checkpoint.folder import BEST, LAST, PLANS, checkpoints_in, kind_of_group, step_file, step_files
from trainkit.core.dtypes import NDArray
from trainkit.errors import FolderError, FolderUnavailable, InputError
from trainkit.history.log_file import LogFile
from trainkit.support import files
from trainkit.support.advice import advice
from trainkit.support.notices import notify, warn
from trainkit.support.signatures import signature_of
from trainkit.support.text import spreadsheet_text

# Where the file system has no locks, newer filelocks turn to a marker file, which would outlive a killed run.
NO_MARKER_FILES: dict[str, Any] = dict.fromkeys(
    signature_of(filelock.FileLock.__init__).parameters.keys() & {"fallback_to_soft"}, False
)
_RECIPE_TITLE = "# This run's recipe, with every default filled in.\n"
_TIMING_COLUMNS = "epoch,seconds,samples_per_second,threads\n"
TEST_SCORES = "test-scores.json"
_BEGINNINGS = {"recipe.yaml": _RECIPE_TITLE, "metrics.csv": "epoch,step,loss,", "timing.csv": _TIMING_COLUMNS}


def _begins(path: Path, start: str) -> bool:
    with path.open(errors="replace") as text:
        return text.read(len(start)) == start


def _is_link(path: Path) -> bool:
    """Return whether the path's last part leads elsewhere, as a symbolic link or a junction on Windows does."""
    return path.is_symlink() or path.resolve().parent != path.parent.resolve()


def _means_no_locks(error: OSError) -> bool:
    invalid_function, not_supported = 1, 50  # Windows' own codes, which Python turns into a vague EINVAL
    on_windows = getattr(error, "winerror", None) in (invalid_function, not_supported)
    return on_windows or error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def _csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    cells = ([spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue().encode()


class RunFolder:
    """Writes the files of a run's folder, and turns a failure to do so into a message that says what is safe.

    It writes only while it holds the folder, and through no link in it. `name` is the path as the user gave it.
    """

    def __init__(self, path: Path) -> None:
        self.name, self.path = path, path.absolute()  # the user's code may change the working directory
        self.checkpoints, self._lock_path = self.path / "checkpoints", self.path / ".lock"
        self._logs: list[LogFile] = []
        self._metrics, self._timing = self.log("metrics.csv"), self.log("timing.csv")
        self._metric_names: dict[str, None] = {}
        self._timing_start = _TIMING_COLUMNS.encode()  # what goes before the next row
        self._links_due: dict[str, Path] = {}  # for `best` and `last`, the step file that each should become

    def holds_run(self) -> bool:
        """Return whether the folder has any checkpoint."""
        return self.checkpoints.is_dir() and bool(checkpoints_in(self.path))

    def _refuse_others_files(self) -> None:
        """Raise if a run would replace files that no run wrote, such as a project's own recipe.yaml."""
        out = advice(python="out=", command="--out")
        if kind := kind_of_group(self.path):
            raise InputError(
                f"{self.name} holds a group of runs, as {PLANS[kind]} says; name another folder with {out}"
            )
        if _is_link(self.checkpoints):
            raise InputError(
                f"{self.name / 'checkpoints'} is a link, and a run writes only in its own folder. "
                f"Put a real folder in its place, or name another run folder with {out}, which may itself be a link"
            )
        present = {name: start for name, start in _BEGINNINGS.items() if (self.path / name).is_file()}
        at_risk = [name for name in present if name == "recipe.yaml" or not self.holds_run()]
        is_ours = self.checkpoints.is_dir() and any(_begins(self.path / name, start) for name, start in present.items())
        if at_risk and not is_ours:
            raise InputError(
                f"{self.name} is no run folder, and a run would replace its {at_risk[0]}; name another with {out}"
            )

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and keep other runs out for this block. The lock ends with its process, even if killed."""
        with contextlib.ExitStack() as held:
            try:
                self._refuse_others_files()
                self.checkpoints.mkdir(parents=True, exist_ok=True)
                self._take_lock(held)
                # While the file is open, no other can get its number, so that number tells whether this is our folder.
                self._lock_file = held.enter_context(self._lock_path.open("ab"))
            except OSError as error:
                raise FolderUnavailable(
                    f"cannot write to {self.name}: {error.strerror}; choose another folder"
                ) from None
            for folder in self.path, self.checkpoints:
                files.remove_partial_files(folder)
            yield
            for log in self._logs:
                log.finish()
            if self._links_due:
                with self._writing(" and ".join(self._links_due)):
                    self._make_links(wait=True)

    def _take_lock(self, held: contextlib.ExitStack) -> None:
        # Ours is an empty file. Locking would follow a link, or empty a file that has another name as well.
        if self._lock_path.is_symlink() or (self._lock_path.is_file() and self._lock_path.stat().st_size):
            self._lock_path.unlink()
        try:
            held.enter_context(filelock.FileLock(self._lock_path, timeout=0, **NO_MARKER_FILES))
        except filelock.Timeout:
            raise FolderUnavailable(
                f"{self.name} is in use by another process; wait for it, or use another folder"
            ) from None
        except (NotImplementedError, OSError) as error:
            if isinstance(error, OSError) and not _means_no_locks(error):
                raise
            warn(f"{self.name} is on a file system with no locks. Do not start a second run in it.")

    def check_held(self) -> None:
        """Raise if the folder is no longer the one that this run has locked."""
        try:
            is_held = os.path.samestat(self._lock_path.lstat(), os.fstat(self._lock_file.fileno()))
        except OSError:
            is_held = False
        if not is_held or self.checkpoints.is_symlink():
            raise FolderError(
                f"{self.name} was deleted, moved or replaced while this run was using it, so the run has stopped and "
                "writes nothing more there. If the folder was moved, resume the run from its new place."
            )

    def log(self, name: str | Path) -> LogFile:
        """Return the log with this path inside the folder. Its subfolders are made when it is written."""

        def prepare() -> None:
            self.check_held()
            for part in reversed(Path(name).parents[:-1]):
                if _is_link(self.path / part):
                    (self.path / part).unlink()
                    notify(f"{self.name / part} was a link. It is now a folder, as a run writes only in its own.")
                (self.path / part).mkdir(exist_ok=True)

        self._logs.append(LogFile(self.path / name, prepare))
        return self._logs[-1]

    @contextlib.contextmanager
    def _writing(self, what: str) -> Iterator[None]:
        self.check_held()
        try:
            yield
        except OSError as error:
            earlier = checkpoints_in(self.name)
            safe = f"{earlier[0]} and the earlier checkpoints are whole" if earlier else "No checkpoint was saved yet"
            raise FolderError(
                f"could not write {what} in {self.name}: {error.strerror or error}. {safe}. "
                "Make room on the disk or mend the fault, then resume the run."
            ) from None

    def write_recipe(self, recipe: str) -> None:
        """Write this text to recipe.yaml, under a heading that marks the file as a run's."""
        self.log("recipe.yaml").replace((_RECIPE_TITLE + recipe).encode(errors="backslashreplace"))

    def write_metrics(self, rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
        """Write metrics.csv with a row for each epoch. `columns` is its header while there are no rows."""
        names = self._metric_names = dict.fromkeys(name for row in rows for name in row)
        self._metrics.replace(_csv_lines([names or columns, *(map(row.get, names) for row in rows)]))

    def add_metrics(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """Add the last of the run's rows to metrics.csv. Only a new column has the whole table written again."""
        if rows[-1].keys() <= self._metric_names.keys():
            self._metrics.append(_csv_lines([map(rows[-1].get, self._metric_names)]))
        else:
            self.write_metrics(rows)

    def read_timing(self) -> None:
        """Take over the rows that timing.csv has from earlier starts of the run, up to one that a crash has torn."""
        with contextlib.suppress(OSError):
            if self._timing.path.is_file() and _begins(self._timing.path, _TIMING_COLUMNS):
                self._timing_start = self._timing.path.read_bytes().rpartition(b"\n")[0] + b"\n"

    def note_timing(self, epoch: int, seconds: float, speed: float, threads: int) -> None:
        """Append a row to timing.csv. Times are kept apart, so that the other files are the same on every machine."""
        row = f"{epoch},{seconds:.3f},{speed:.1f},{threads}\n".encode()
        self._timing.append(self._timing_start + row)
        self._timing_start = b""

    def save(
        self, step: int, metadata: Mapping[str, Any], arrays: Mapping[str, NDArray], is_best: bool, keep: int | None
    ) -> None:
        """Write the step's checkpoint, link `best` and `last` to it, and delete all but the newest `keep`.

        `last` is linked after the rest is written, so a resume does again whatever a crash has interrupted.
        """
        path = self.checkpoints / step_file(step)
        with self._writing(path.name):
            file.write(path, metadata, arrays)
        was_behind = bool(self._links_due)
        self._links_due |= dict.fromkeys((BEST, LAST) if is_best else (LAST,), path)
        with self._writing(" and ".join(self._links_due)):
            try:
                self._make_links(wait=not was_behind)
            except PermissionError:
                if not was_behind:
                    warn(
                        f"{self.name / 'checkpoints' / min(self._links_due)} cannot be replaced; another program may "
                        f"have it open. {path.name} is saved. The run goes on, and will try again at each save."
                    )
        self.remove_old_steps(step, keep)

    def remove_old_steps(self, step: int, keep: int | None) -> None:
        """Delete all but the newest `keep` of the step files up to this step."""
        if keep:
            earlier = [old for number, old in step_files(self.checkpoints).items() if number <= step]
            for old in set(earlier[:-keep]) - set(self._links_due.values()):
                with contextlib.suppress(OSError):  # another program has it open, so it goes at a later save
                    old.unlink()

    def _make_links(self, wait: bool) -> None:
        for name in BEST, LAST:  # `last` never gets ahead of `best`, or a resume would not make up for that
            if name in self._links_due:
                files.link(self._links_due[name], self.checkpoints / name, wait)
                del self._links_due[name]

    def remove_run(self) -> None:
        """Remove the checkpoints and the tables, and nothing of the user's. `last` goes last, in case of a crash."""
        with self._writing("a new run"):
            for path in *step_files(self.checkpoints).values(), self.checkpoints / BEST, self.checkpoints / LAST:
                files.patiently(functools.partial(path.unlink, missing_ok=True))
        for name in *_BEGINNINGS, TEST_SCORES:
            with contextlib.suppress(OSError):  # one that another program has open is replaced later
                (self.path / name).unlink()

    def adopt(self, source: Path, name: str) -> None:
        """Make the checkpoint file `source` available in this folder under `name`."""
        with self._writing(name):
            files.link(source, self.checkpoints / name)
