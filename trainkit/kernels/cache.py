"""Compiled kernels on the disk, where processes can share them.

An entry is one file: a checksum, then object code. Code with a flipped bit would crash or give other numbers, and
Numba's own cache would run it. The checksum also tells an entry that is still being written, so reading needs no lock.
"""

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import filelock
import llvmlite
import platformdirs

from trainkit.kernels.simd.cpu import TARGET

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_root() -> Path:
    """Return the folder of all that trainkit keeps between runs."""
    return Path(os.environ.get("TRAINKIT_CACHE") or platformdirs.user_cache_dir("trainkit"))


@functools.cache
def cache_folder() -> Path:
    """Return the folder for these kernels on this CPU, which is made if it can be."""
    digest = hashlib.sha256(repr((TARGET, llvmlite.__version__, sys.version)).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    folder = cache_root().absolute() / "kernels" / digest.hexdigest()[:16]
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def is_writable() -> bool:
    """Say whether new entries can be kept."""
    return os.access(cache_folder(), os.W_OK)


def has(name: str) -> bool:
    """Say whether there is an entry of this name, which may yet prove damaged."""
    return os.path.exists(_entry(name))


def read(name: str) -> bytes | None:
    """Return an entry's code, or None unless it is there and whole."""
    try:
        content = _entry(name).read_bytes()
    except OSError:
        return None
    code = content[_CHECKSUM_BYTES:]
    return code if content[:_CHECKSUM_BYTES] == _checksum(name, code) else None


def write(name: str, code: bytes) -> None:
    """Keep code for later. A cache that fails only costs time."""
    with contextlib.suppress(OSError):
        _entry(name).write_bytes(_checksum(name, code) + code)


@contextlib.contextmanager
def claiming(name: str) -> Iterator[bool]:
    """Yield whether this process is the one to compile an entry. It is not while another one is doing so."""
    with contextlib.ExitStack() as held:
        is_ours = True
        try:
            held.enter_context(filelock.FileLock(_entry(name).with_suffix(".lock"), timeout=0))
        except filelock.Timeout:
            is_ours = False
        except (OSError, NotImplementedError):  # without a lock, two processes may merely do the same work
            pass
        yield is_ours


def _entry(name: str) -> Path:
    return cache_folder() / f"{name}.kernel"


def _checksum(name: str, code: bytes) -> bytes:
    """The name counts too, so that one kernel's file cannot pass for another's."""
    return hashlib.sha256(name.encode() + code).digest()
