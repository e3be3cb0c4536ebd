"""This module writes files so that a crash leaves either the old file or the new one."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PARTIAL = ".partial"
SLAB_BYTES = 4 << 20


@contextlib.contextmanager
def _taking_place_of(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename its file to `path` if the block ends with no error."""
    partial = path.with_name(f".{path.name[:200]}.{os.getpid()}{PARTIAL}")
    try:
        yield partial
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
    with contextlib.suppress(OSError):  # not every system can sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once the block has ended and all of it is on the disk."""
    with _taking_place_of(path) as partial, partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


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


def write_text(path: Path, text: str) -> None:
    """Write a whole file in UTF-8, or none of it."""
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def link(source: Path, path: Path) -> None:
    """Make `path` a second name of `source`, or a copy where the file system has no links."""
    try:
        with _taking_place_of(path) as partial:
            os.link(source, partial)
    except OSError:
        with source.open("rb") as original, replacing(path) as copy:
            shutil.copyfileobj(original, copy, SLAB_BYTES)
