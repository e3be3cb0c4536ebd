"""Timing contenders in turns, each in a process of its own, so that a noisy machine slows all of them alike."""

import contextlib
import multiprocessing
import platform
import re
import resource
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

Job = Callable[[], Any]
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
_SETTLING_SECONDS = 0.15  # for the idle threads of the contender before to stop spinning


def _serve(pipe: Any) -> None:
    job: Job = int
    while request := pipe.recv():
        if request[0] == "prepare":
            job = request[1]()
            first, *_ = [job() for _ in range(3)]
            pipe.send(first)
        elif request[0] == "time":
            start, count = time.perf_counter(), 0
            while not count or time.perf_counter() - start < request[1]:
                job()
                count += 1
            pipe.send((time.perf_counter() - start) / count)
        else:
            pipe.send(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


class Contender:
    def __init__(self) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs,))
        self._process.start()
        theirs.close()

    def _ask(self, *request: Any) -> Any:
        self._pipe.send(request)
        return self._pipe.recv()

    def prepare(self, make_job: Callable[[], Job]) -> Any:
        """Warm the job up, and return its first result."""
        return self._ask("prepare", make_job)

    def seconds(self, turn: float) -> float:
        time.sleep(_SETTLING_SECONDS)
        return self._ask("time", turn)

    def peak_megabytes(self) -> float:
        return self._ask("memory")

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._pipe.send(None)
        self._process.join()


@contextlib.contextmanager
def contenders(*names: str) -> Iterator[dict[str, Contender]]:
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(contextlib.closing(Contender())) for name in names}


class Race:
    """Seconds for one run of each contender's job, in each of several rounds."""

    def __init__(self, field: Mapping[str, Contender], rounds: int, turn: float = 0.3) -> None:
        self._rounds = [{name: item.seconds(turn) for name, item in field.items()} for _ in range(rounds)]

    def milliseconds(self, name: str) -> float:
        return 1000 * statistics.median(times[name] for times in self._rounds)

    def ratio(self, above: str, below: str) -> float:
        return statistics.median(times[above] / times[below] for times in self._rounds)

    def best_peer(self) -> str:
        return min((name for name in self._rounds[0] if name.startswith("torch")), key=self.milliseconds)

    def against_peer(self) -> str:
        peer = self.best_peer()
        times = f"{self.milliseconds('trainkit'):9.3f} ms against {self.milliseconds(peer):9.3f} ms"
        return f"{self.ratio(peer, 'trainkit'):5.2f}x {times}"


def describe_machine() -> str:
    from trainkit.kernels.simd.cpu import INSTRUCTION_SET, MULTIPLIES_BFLOAT16, TARGET
    from trainkit.kernels.workers import get_num_threads

    facts = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = match[1] if (match := re.search(r"model name\s*: (.*)", facts)) else platform.processor()
    extras = " with bfloat16" * MULTIPLIES_BFLOAT16 + ", and AMX for PyTorch" * ("amx_tile" in facts)
    return f"{name} ({TARGET[1]}), {get_num_threads()} threads, {INSTRUCTION_SET}{extras}"
