"""Compiling on first use, with a cache on disk that is safe to share between processes."""

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

import filelock
import llvmlite
import numba
import platformdirs
from numba.core import event

from trainkit.kernels.simd.cpu import TARGET
from trainkit.support.notices import notify

# Kernels allocate nothing and cannot raise, so they need neither Numba's runtime nor its division checks.
_OPTIONS = {"error_model": "numpy", "_nrt": False}


def renamed(function: Any, name: str, **global_values: Any) -> Any:
    """A copy with a name of its own: Numba confuses functions from one factory that share a name."""
    copy = FunctionType(function.__code__, {**function.__globals__, **global_values}, name, None, function.__closure__)
    copy.__qualname__ = name
    return copy


def compile_cached(function: Any, signature: Any, c_callable: bool = False) -> Any:
    """Numba's result for `function`, from the cache if it is there."""
    folder = cache_folder()
    build = functools.partial(_compile, function, signature, c_callable)
    with _announcing_compilation(folder):
        if folder is not None:
            name = function.__qualname__
            with contextlib.suppress(OSError), filelock.FileLock(folder / f"{name}.lock"):
                try:
                    return build(folder)
                except Exception:  # a damaged entry can fail in any way; a fault of ours will fail again
                    for entry in folder.glob(f"*/*.{name}-*"):
                        entry.unlink()
                    return build(folder)
        return build(None)


@functools.cache
def cache_folder() -> Path | None:
    """A writable folder for these kernels on this CPU, or None."""
    digest = hashlib.sha256(repr((TARGET, numba.__version__, llvmlite.__version__, sys.version)).encode())
    # Numba notices edits only to the file of the outermost function, so all sources go into the name.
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


def _compile(function: Any, signature: Any, c_callable: bool, folder: Path | None) -> Any:
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=not c_callable, **_OPTIONS)(function)
    if folder is not None:
        # The setting is read once, here; the user's own Numba code keeps its usual cache.
        config: Any = numba.config
        usual, config.CACHE_DIR = config.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            config.CACHE_DIR = usual
    dispatcher.compile(signature)
    return dispatcher.overloads[signature.args]


@functools.cache
def _announce_once(folder: Path | None) -> None:
    where = f"They are kept in {folder} for later runs."
    if folder is None:
        where = f"{cache_root()} is not writable; set TRAINKIT_CACHE to a folder that is, to keep them."
    notify(f"Compiling kernels for this CPU as they are first used. {where}")


@contextlib.contextmanager
def _announcing_compilation(folder: Path | None) -> Iterator[None]:
    class Announcer(event.Listener):
        def on_start(self, _: Any) -> None:
            _announce_once(folder)

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield
