"""Starting and ending the processes that compile kernels on spare cores. Each of them runs `helper_program.py`.

They are fresh interpreters: a fork would be unsafe beside threads or MPI, and `multiprocessing` would run the user's
script again. They only fill the cache, and the program compiles what they have not, so no failure of theirs matters.
"""

import atexit
import contextlib
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from trainkit.kernels.cache import cache_folder

_MOST_HELPERS = 7  # each takes memory, and the longest kernel sets the pace long before there are more
_KERNELS_FOR_EACH_HELPER = 2  # starting one takes as long as compiling these


class _Helpers:
    """These processes read names of kernels from a pipe. Each gets all names, and skips what another has claimed.

    One that has ended is only reaped with the next request, or at exit. A thread that waited for it would count as
    the user's in the check for draws from global generators.
    """

    def __init__(self) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []
        self._asked_for: set[str] = set()

    def ask_for(self, names: Sequence[str], spare_cores: int) -> None:
        """Have these kernels compiled. Asking again for the same ones starts nothing, even if the helpers failed."""
        new_names = [name for name in names if name not in self._asked_for]
        if not new_names or not _executable_is_python():
            return
        self._asked_for.update(new_names)
        for process in list(self._processes):
            if process.poll() is None:
                _send(process, new_names)
            else:
                self._end(process)
        wanted = min(spare_cores, _MOST_HELPERS, len(names) // _KERNELS_FOR_EACH_HELPER)
        with contextlib.suppress(OSError):  # the system may have no more processes to give
            while len(self._processes) < wanted:
                process = _start_helper()
                self._processes.append(process)
                _send(process, names)

    def stop(self) -> None:
        """End all helpers. What they have half written is never loaded."""
        for process in list(self._processes):
            self._end(process)

    def disown(self) -> None:
        """Leave the helpers to the parent of this forked process."""
        for process in self._processes:
            process.returncode = 0  # which keeps `kill` and `wait` from touching it
        self.stop()

    def _end(self, process: subprocess.Popen[bytes]) -> None:
        self._processes.remove(process)
        with contextlib.suppress(OSError), process:  # leaving this block closes the pipe and waits
            process.kill()


def _executable_is_python() -> bool:
    """Say whether `sys.executable` is an interpreter. In a frozen or embedding program, it is that program."""
    return Path(sys.executable or "").name.lower().startswith("python")


def _start_helper() -> subprocess.Popen[bytes]:
    settings = {
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, map(str, sys.path))]),
        "TRAINKIT_CACHE": str(cache_folder().parents[1]),
        "OPENBLAS_NUM_THREADS": "1",
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "trainkit.kernels.helper_program"],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | settings,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def _send(process: subprocess.Popen[bytes], names: Sequence[str]) -> None:
    """Write names to a helper. This never waits, since it gets each name once and the pipe holds them all."""
    assert process.stdin is not None
    with contextlib.suppress(OSError):
        process.stdin.write("".join(f"{name}\n" for name in names).encode())


helpers = _Helpers()
atexit.register(helpers.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=helpers.disown)
