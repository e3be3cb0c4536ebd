"""Compiling on first use, with a cache on disk that is safe to share between processes.

An entry is one file: a checksum, then what Numba makes of a compiled function. Machine code with a flipped bit would
crash or give other numbers, and Numba's own cache would run it.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
from pathlib import Path
from types import FunctionType
from typing import Any

import filelock
import llvmlite
import numba
import platformdirs
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from trainkit.kernels.simd.cpu import TARGET
from trainkit.support.notices import notify

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Kernels allocate nothing and cannot raise, so they need neither Numba's runtime nor its division checks.
_OPTIONS = {"error_model": "numpy", "_nrt": False}

if hasattr(os, "register_at_fork"):
    # A child has only the thread that forked, and would wait for ever for the locks of one that was compiling.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def renamed(function: Any, name: str, **global_values: Any) -> Any:
    """A copy with a name of its own: Numba confuses functions from one factory that share a name."""
    copy = FunctionType(function.__code__, {**function.__globals__, **global_values}, name, None, function.__closure__)
    copy.__qualname__ = name
    return copy


@global_compiler_lock
def compile_cached(function: Any, signature: Any, c_callable: bool = False) -> Any:
    """Return Numba's result for `function`, from the cache if it is there and whole."""
    folder, compiled = cache_folder(), None
    if folder is not None:
        entry = folder / f"{function.__qualname__}.kernel"
        # The lock makes other processes wait for this one's result. A cache that fails only costs time.
        with contextlib.suppress(OSError), filelock.FileLock(entry.with_suffix(".lock")):
            compiled = _load(entry)
            if compiled is None:
                compiled = _compile(function, signature, c_callable)
                _store(entry, compiled)
    return compiled or _compile(function, signature, c_callable)


@functools.cache
def cache_folder() -> Path | None:
    """A writable folder for these kernels on this CPU, or None."""
    digest = hashlib.sha256(repr((TARGET, numba.__version__, llvmlite.__version__, sys.version)).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    folder = cache_root() / "kernels" / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def cache_root() -> Path:
    return Path(os.environ.get("TRAINKIT_CACHE") or platformdirs.user_cache_dir("trainkit"))


def _load(entry: Path) -> Any:
    content = entry.read_bytes() if entry.exists() else b""
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    if checksum != _checksum(entry, payload):
        return None
    return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(payload))


def _store(entry: Path, compiled: Any) -> None:
    payload = serialize.dumps(compiled._reduce())
    entry.write_bytes(_checksum(entry, payload) + payload)


def _checksum(entry: Path, payload: bytes) -> bytes:
    """The name counts too, so that one kernel's file cannot pass for another's."""
    return hashlib.sha256(entry.name.encode() + payload).digest()


def _compile(function: Any, signature: Any, c_callable: bool) -> Any:
    _announce_once(cache_folder())
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=not c_callable, **_OPTIONS)(function)
    dispatcher.compile(signature)
    return dispatcher.overloads[signature.args]


@functools.cache
def _announce_once(folder: Path | None) -> None:
    where = f"They are kept in {folder} for later runs."
    if folder is None:
        where = f"{cache_root()} is not writable; set TRAINKIT_CACHE to a folder that is, to keep them."
    notify(f"Compiling kernels for this CPU as they are first used. {where}")
