"""A .zip or .tar file stands for its folder, and a path may lead into it, as in photos.zip/train.

Recipes and checkpoints hold such paths and never the cache's, so the cache may be deleted at any time.
"""

import functools
import os
import shutil
from pathlib import Path

import filelock
import xxhash

from trainkit.data.archives.unpacking import unpack
from trainkit.errors import InputError, stand_in_for
from trainkit.kernels.cache import cache_root
from trainkit.support.files import PARTIAL, SLAB_BYTES
from trainkit.support.notices import notify

_SUFFIXES = ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz"


def is_archive(path: Path) -> bool:
    """Say whether a path is a file that is named as an archive."""
    return path.name.lower().endswith(_SUFFIXES) and os.path.isfile(path)


def on_disk(path: Path) -> Path:
    """Return the place from which a path is read. That is in the cache if it is an archive or leads into one."""
    archive = next((part for part in (path, *path.parents) if is_archive(part)), None)
    if archive is None:
        return path
    contents, rest = _unpacked(archive), path.relative_to(archive)
    inside = list(contents.iterdir())
    top = inside[0] if len(inside) == 1 and inside[0].is_dir() else contents
    stand_in_for(archive, top)
    if rest.parts[:1] == (top.name,) and not os.path.exists(top / rest):  # the path spells the top folder out
        rest = rest.relative_to(top.name)
    return on_disk(top / rest)


def _unpacked(archive: Path) -> Path:
    """Return the folder in the cache that holds an archive's files, and make it if it is missing or not whole."""
    try:
        status = archive.stat()
        digest = _digest(archive.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError as error:
        raise InputError(f"cannot read {archive}: {error.strerror}") from None
    home = cache_root().resolve() / "archives" / digest
    contents, record, partial = home / "files", home / "record", home / PARTIAL
    try:
        home.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(home / "lock"):
            if not (record.is_file() and contents.is_dir() and record.read_bytes() == _inventory(contents)):
                notify(f"Unpacking {archive} into the cache, {home.parent}")
                for leftover in contents, partial:
                    shutil.rmtree(leftover, ignore_errors=True)
                try:
                    unpack(archive, partial)
                    record.write_bytes(_inventory(partial))
                    partial.rename(contents)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise InputError(
            f"cannot unpack {archive} into {home.parent}: {error.strerror}. Set TRAINKIT_CACHE to a writable folder"
        ) from None
    return contents


@functools.lru_cache(maxsize=64)
def _digest(archive: Path, *signs_of_change: int) -> str:
    digest = xxhash.xxh3_128()
    with archive.open("rb") as file:
        while piece := file.read(SLAB_BYTES):
            digest.update(piece)
    return digest.hexdigest()


def _inventory(folder: Path) -> bytes:
    """Return a hash of the files' names, sizes and times, which shows if a cleaner or the user has changed the copy."""
    digest = xxhash.xxh3_128()
    for parent, folders, names in os.walk(folder):
        folders.sort()
        inner = os.path.relpath(parent, folder)
        for name in sorted(names):
            status = os.lstat(os.path.join(parent, name))
            digest.update(ascii((inner, name, status.st_size, status.st_mtime_ns)).encode())
    return digest.digest()
