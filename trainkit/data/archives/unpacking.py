"""This module unpacks an archive into a folder. It checks every entry first, and writes nothing but plain files."""

import contextlib
import errno
import functools
import lzma
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from trainkit.errors import InputError, brief
from trainkit.support.files import is_leftover

MOST_ENTRIES = 500_000
MOST_BYTES = 100 * 10**9
MOST_GROWTH, BYTES_ALWAYS_ALLOWED = 200, 250 * 10**6

_DAMAGE = zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, ValueError
_FAULTS_OF_NAMES = errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG
_ENCRYPTED = 1  # a flag of a .zip file's entries
_DEEPEST = 100
_WAY_OUT = "Unpack it yourself, and give the folder"


class _Entry(NamedTuple):
    name: str
    size: int
    open: Callable[[], Any] | None = None  # None for a folder
    fault: str = ""


def unpack(archive: Path, folder: Path) -> None:
    """Make `folder` and fill it with the archive's files, without what systems leave behind."""
    folder.mkdir()
    read_entries = _zip_entries if archive.suffix.lower() == ".zip" else _tar_entries
    try:
        with contextlib.ExitStack() as opened:
            for parts, entry in _checked(read_entries(archive, opened), archive, shutil.disk_usage(folder).free):
                _write(entry, folder.joinpath(*parts), archive)
    except InputError:
        raise
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # the disk's fault
            raise
        reason = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"{archive} is damaged, or not an archive that Python reads: {reason}") from None


def _checked(entries: Iterator[_Entry], archive: Path, free_bytes: int) -> list[tuple[list[str], _Entry]]:
    """Return the entries to unpack, each with the parts of its path. Stop at the first that is past a limit."""
    most_bytes = min(max(MOST_GROWTH * archive.stat().st_size, BYTES_ALWAYS_ALLOWED), MOST_BYTES)
    kept, total = [], 0
    for count, entry in enumerate(entries, 1):
        total += max(entry.size, 0)
        if count > MOST_ENTRIES:
            raise InputError(f"{archive} has more than {MOST_ENTRIES:,} entries, which is the limit. {_WAY_OUT}")
        if total > most_bytes:
            raise InputError(f"{archive} unpacks to more than {most_bytes:,} bytes, the limit for its size. {_WAY_OUT}")
        if total > free_bytes:
            raise OSError(errno.ENOSPC, f"it needs more than the {free_bytes:,} bytes that are free there")
        parts = [part for part in re.split(r"[/\\]", entry.name) if part not in ("", ".")]
        if re.match(r"[/\\].|[A-Za-z]:[/\\]", entry.name) or any(p == ".." or PurePath(p).drive for p in parts):
            raise InputError(f"{archive} holds {brief(entry.name)}, a path that leads out of it; pack it anew")
        if any(map(is_leftover, parts)):
            continue
        if fault := entry.fault or (f"more than {_DEEPEST} folders deep" if len(parts) > _DEEPEST else ""):
            raise InputError(f"{archive} holds {brief(entry.name)}, which is {fault}. {_WAY_OUT}")
        kept.append((parts, entry))
    if not any(entry.open for _, entry in kept):
        raise InputError(f"{archive} holds no files")
    return kept


def _write(entry: _Entry, path: Path, archive: Path) -> None:
    try:
        (path.parent if entry.open else path).mkdir(parents=True, exist_ok=True)
        if entry.open:
            with entry.open() as packed, path.open("xb") as file:
                shutil.copyfileobj(packed, file)
    except OSError as error:
        if error.errno not in _FAULTS_OF_NAMES:
            raise
        raise InputError(f"{archive} holds {brief(entry.name)}, whose name is taken or too long. {_WAY_OUT}") from None


def _zip_entries(archive: Path, opened: contextlib.ExitStack) -> Iterator[_Entry]:
    try:
        file = zipfile.ZipFile(archive, metadata_encoding="utf-8")  # macOS writes UTF-8 and does not say so
    except UnicodeDecodeError:
        file = zipfile.ZipFile(archive)
    opened.enter_context(file)
    for item in file.infolist():
        fault = "a link" if stat.S_ISLNK(item.external_attr >> 16) else ""
        fault = "locked with a password" if item.flag_bits & _ENCRYPTED else fault
        is_folder = item.filename.endswith(("/", "\\"))
        yield _Entry(item.filename, item.file_size, None if is_folder else functools.partial(file.open, item), fault)


def _tar_entries(archive: Path, opened: contextlib.ExitStack) -> Iterator[_Entry]:
    file, earlier = opened.enter_context(tarfile.TarFile.open(archive)), dict[str, tarfile.TarInfo]()
    for item in file:
        content = earlier.get(item.linkname, item) if item.islnk() else item  # tar stores a file's second name so
        if content.isfile():
            earlier[item.name] = content
            yield _Entry(item.name, content.size, functools.partial(file.extractfile, content))
        else:
            yield _Entry(item.name, 0, fault="" if item.isdir() else "a link or a device")
    # tarfile takes a header that is cut off or damaged for the end, where a whole archive has a block of zeros.
    file.fileobj.seek(file.offset)
    if file.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise EOFError("it ends too early")
    file.fileobj.read(tarfile.RECORDSIZE * 2)  # at its end, a compressed file compares its checksum
