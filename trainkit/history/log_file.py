"""`LogFile`, a file such as metrics.csv, which follows a run and can never end it."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from trainkit.support import files
from trainkit.support.notices import warn


def _is_plain_file(path: Path) -> bool:
    """Return whether a write to `path` would change a file that has no other name, and would follow no link."""
    try:
        facts = path.lstat()
    except OSError:
        return False
    return stat.S_ISREG(facts.st_mode) and facts.st_nlink <= 1


class LogFile:
    """Keeps a file equal to a content that mostly grows at its end.

    Another program may hold the file, as a spreadsheet does on Windows. So a write that fails gets a warning, and the
    next one catches up. `before_write` may raise to prevent a write.
    """

    def __init__(self, path: Path, before_write: Callable[[], None]) -> None:
        self.path, self._before_write = path, before_write
        self._content = bytearray()
        self._left_as: tuple[int, int, int] | None = None  # the file's size, number and time after our latest write
        self.is_behind = self._has_warned = False

    def replace(self, content: bytes) -> None:
        """Make this the file's whole content."""
        self._content, self._left_as = bytearray(), None
        self.append(content)

    def append(self, content: bytes) -> None:
        """Add to the file's content."""
        self._content += content
        try:
            self._catch_up()
        except OSError as error:
            if not self._has_warned:
                warn(f"{self._describe(error)}. The run goes on, and will try again.")
            self._has_warned = True

    def finish(self) -> None:
        """Give a file that is behind its last chance, and say so if it stays behind."""
        try:
            if self.is_behind:
                files.patiently(self._catch_up)
        except OSError as error:
            self.is_behind = False  # as there will be no further try
            warn(f"{self._describe(error)}, so it is out of date. The run itself is not harmed.")

    def _describe(self, error: OSError) -> str:
        cause = "; another program may have it open" if isinstance(error, PermissionError) else ""
        return f"could not write {self.path} ({error.strerror or error}{cause})"

    def _catch_up(self) -> None:
        self._before_write()
        self.is_behind = True
        if (present := self._bytes_present()) is None:
            with files.replacing(self.path, wait=False) as file:
                file.write(self._content)
        elif present < len(self._content):
            with self.path.open("ab") as file:
                file.write(self._content[present:])
        self._left_as, self.is_behind = _stamp(self.path), False

    def _bytes_present(self) -> int | None:
        """Return how much of the content the file has already, or None if adding to it would be wrong."""
        if not _is_plain_file(self.path):
            return None
        if self._left_as is not None and self._left_as == _stamp(self.path):
            return self._left_as[0]
        with self.path.open("rb") as file:
            found = file.read(len(self._content) + 1)
        return len(found) if self._content.startswith(found) else None


def _stamp(path: Path) -> tuple[int, int, int]:
    facts = os.lstat(path)
    return facts.st_size, facts.st_ino, facts.st_mtime_ns
