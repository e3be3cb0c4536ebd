"""This module writes files so that a crash leaves either the old file or the new one."""

import contextlib
import os
import shutil
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

PARTIAL = ".partial"
SLAB_BYTES = 4 << 20

_SECONDS_BETWEEN_TRIES = 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 1.0, 2.0
_LEFTOVERS = {
    *("__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found"),
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"),
}


def is_leftover(name: str) -> bool:
    """Say whether a file or folder is hidden, or one that systems, archives and notebooks leave behind."""
    return name.startswith(".") or name.lower() in _LEFTOVERS


def remove_partial_files(folder: Path) -> None:
    """Remove the files that killed processes were writing. No other process may be writing in the folder."""
    for leftover in folder.glob(f".*{PARTIAL}"):
        with contextlib.suppress(OSError):
            leftover.unlink()


def patiently(action: Callable[[], object]) -> None:
    """Do `action`, and try again for five seconds while it is denied.

    Windows denies changes to a file that another program has open, as a virus scanner has each new one for a moment.
    """
    for seconds in _SECONDS_BETWEEN_TRIES:
        with contextlib.suppress(PermissionError):
            action()
            return
        time.sleep(seconds)
    action()


def _sync(descriptor: int) -> None:
    """Wait until a file is on the disk. On macOS, fsync would leave it in the drive's own cache."""
    if sys.platform != "win32" and hasattr(fcntl, "F_FULLFSYNC"):
        with contextlib.suppress(OSError):  # network drives lack it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


@contextlib.contextmanager
def _taking_place_of(path: Path, wait: bool = True) -> Iterator[Path]:
    """Yield a temporary path, and rename its file to `path` if the block ends with no error."""
    # It has no part of the real name, by which a watcher such as TensorBoard would take it for the real file.
    partial = path.with_name(f".{zlib.crc32(os.fsencode(path.name)):08x}.{os.getpid()}{PARTIAL}")
    try:
        with contextlib.suppress(OSError):
            partial.unlink()  # a leftover may be a link to another file
        yield partial
        if wait:
            patiently(lambda: partial.replace(path))
        else:
            partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
    with contextlib.suppress(OSError):  # not every system can sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            _sync(folder)
        finally:
            os.close(folder)


@contextlib.contextmanager
def _synced(path: Path) -> Iterator[BinaryIO]:
    with path.open("xb") as file:
        yield file
        file.flush()
        _sync(file.fileno())


@contextlib.contextmanager
def replacing(path: Path, wait: bool = True) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once the block has ended and all of it is on the disk.

    `wait` says whether to wait a while for another program that has `path` open.
    """
    with _taking_place_of(path, wait) as partial, _synced(partial) as file:
        yield file


def write_through(file: BinaryIO, content: memoryview) -> None:
    """Write `content`, and have the disk start on it while the next piece is prepared, not at the final fsync."""
    file.write(content)
    if content.nbytes >= SLAB_BYTES // 4 and hasattr(os, "posix_fadvise"):
        with contextlib.suppress(OSError):
            os.posix_fadvise(file.fileno(), file.tell() - content.nbytes, content.nbytes, os.POSIX_FADV_DONTNEED)


def write_bytes(path: Path, content: bytes) -> None:
    """Write a whole file or none of it, and make its folder if that is missing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)


def link(source: Path, path: Path, wait: bool = True) -> None:
    """Make `path` a second name of `source`, or a copy where the file system has no links."""
    with _taking_place_of(path, wait) as partial:
        try:
            os.link(source.resolve(), partial)
        except OSError:
            with source.open("rb") as original, _synced(partial) as copy:
                shutil.copyfileobj(original, copy, SLAB_BYTES)
