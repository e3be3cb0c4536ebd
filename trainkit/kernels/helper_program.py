"""This program compiles kernels into the cache for the process that started it, which sends it their names."""

import contextlib
import importlib
import os
import pkgutil
import queue
import sys
import threading

from trainkit.kernels.jobs import compile_unless_claimed, job_named

_IDLE_SECONDS = 3  # after these it ends, and gives its memory back


def import_all_kernels() -> None:
    """Import each module that may declare kernels."""
    for module in pkgutil.iter_modules([os.path.dirname(__file__)]):
        importlib.import_module(f"trainkit.kernels.{module.name}")


def _listen(names: queue.SimpleQueue[str]) -> None:
    for line in sys.stdin:
        names.put(line.strip())
    os._exit(0)  # the pipe is closed, so the other process has ended, even if it was killed


def _compile_until_idle() -> None:
    import_all_kernels()
    # Numba gets ready before a kernel is claimed, as others may wait for that kernel.
    importlib.import_module("trainkit.kernels.simd.lowering").context().refresh()
    # On Windows, loading a library waits for a thread that reads standard input, so this comes after the imports.
    names: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(names,), daemon=True).start()
    with contextlib.suppress(queue.Empty):
        while True:
            if job := job_named(names.get(timeout=_IDLE_SECONDS)):
                with contextlib.suppress(Exception):  # if the kernel is needed, the program meets the error itself
                    compile_unless_claimed(job)


if __name__ == "__main__":
    try:
        _compile_until_idle()
    finally:
        os._exit(0)  # an ordinary exit, as after Ctrl-C, would abort on the listener's hold on standard input
