"""This module sends values and slices of gradients between MPI ranks.

A rank never blocks inside MPI. It polls, so that it can give way to other ranks on its core, and notice one that has
ended. Every rank says goodbye to all the others as it ends, with the cause if it failed.
"""

import atexit
import contextlib
import itertools
import os
import pickle
import socket
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI

from trainkit.core.dtypes import NDArray
from trainkit.distributed.world import Value, World
from trainkit.errors import InputError, RunError, listing, printable
from trainkit.kernels import workers
from trainkit.kernels.memory import empty
from trainkit.support import notices

_BYTES_AT_A_TIME = 1 << 28  # MPI counts in 32 bits
_SLOT_BYTES = 504
_SLOT = np.dtype([("size", np.int64), ("start", f"S{_SLOT_BYTES}")])
_SECONDS_BEFORE_NAPS, _NAP = 0.02, 0.0005
_SECONDS_FOR_OTHERS_TO_FAIL = 3.0
# On Windows, a sleep of no length does the same.
_yield_core = getattr(os, "sched_yield", lambda: time.sleep(0))


class _Goodbye(NamedTuple):
    operations: int  # that the rank took part in
    cause: str | None


class MpiTransport(World):
    """Carries the messages between ranks. With `overlaps`, gradients travel during backward."""

    def __init__(self) -> None:
        self._ranks, self._goodbyes = MPI.COMM_WORLD.Dup(), MPI.COMM_WORLD.Dup()
        self.rank, self.size = self._ranks.Get_rank(), self._ranks.Get_size()
        self.library = MPI.Get_library_version().splitlines()[0].strip("\0")[:40]
        self._operations = self._unfinished = 0
        self.overlaps = self._is_sharing_cores = False
        self._abandoned: object = None
        self._heard: dict[int, _Goodbye] = {}
        self._farewells: list[Any] = []
        if self.size > 1:
            notices.silence(self.rank > 0)
            sys.excepthook = self._fail_with_traceback
            atexit.register(self._leave)
            self._share_out_machines()

    def _share_out_machines(self) -> None:
        """Learn where the other ranks run, share cores with those on this machine, and decide on `overlaps`."""
        places = self.gather((socket.gethostname(), workers.usable_cores(), os.getpid()))
        host, cores, _ = places[self.rank]
        workers.share_cores(sum(other == host and not cores.isdisjoint(theirs) for other, theirs, _ in places))
        self.processes = listing((f"{rank}: {host} pid {pid}" for rank, (host, _, pid) in enumerate(places)), 16)
        # Within one machine, moving a gradient is itself work for the cores, so nothing is gained by doing it early.
        spans_machines = any(other != host for other, _, _ in places)
        wanted = {"0": False, "1": True}.get(os.environ.get("TRAINKIT_OVERLAP", ""), spans_machines)
        self.overlaps = wanted and MPI.Query_thread() >= MPI.THREAD_SERIALIZED

    def _started(self, request: Any) -> Any:
        self._operations, self._unfinished = self._operations + 1, self._unfinished + 1
        return request

    def wait(self, request: Any) -> None:
        """Poll until an MPI request is done. Raise a RunError if a rank that it needs has ended."""
        started = time.monotonic()
        while self._abandoned is None and not request.Test():
            if not self._is_sharing_cores and time.monotonic() - started < _SECONDS_BEFORE_NAPS:
                _yield_core()
                continue
            time.sleep(_NAP)
            for rank, goodbye in self._listen().items():
                if goodbye.cause is None and goodbye.operations < self._operations:
                    raise RunError(f"rank {rank} has ended, while others need it; call fit and evaluate on every rank")
        if self._abandoned is not None:
            raise RunError("this rank was interrupted while gradients were on their way; start the job again")
        self._unfinished -= 1

    @contextlib.contextmanager
    def sharing_the_cores(self) -> Iterator[None]:
        """In this block, kernels need the cores, so another thread's `wait` sleeps between its polls."""
        self._is_sharing_cores = True
        try:
            yield
        finally:
            self._is_sharing_cores = False

    def give_up(self, holder: object) -> None:
        """Make every `wait` raise from now on, on any thread. `holder` keeps the memory that MPI may still write to."""
        self._abandoned = holder

    def _slices(self, values: NDArray) -> tuple[list[int], list[int]]:
        """Return the size and the start of each rank's slice of a flat array."""
        edges = [values.size * rank // self.size for rank in range(self.size + 1)]
        return [end - start for start, end in itertools.pairwise(edges)], edges[:-1]

    def own_slice(self, values: NDArray) -> NDArray:
        """Return a view of the part of a flat array that this rank adds up."""
        sizes, starts = self._slices(values)
        return values[starts[self.rank] :][: sizes[self.rank]]

    def start_exchange(self, values: NDArray, senders: int) -> tuple[Any, list[NDArray]]:
        """Start sending each rank its slice of `values`, from each of the first `senders` ranks.

        Return the request to wait for, and the arrays in which this rank's slice from each sender will be.
        """
        (sizes, starts), own, ranks = self._slices(values), self.own_slice(values), range(self.size)
        received = empty((senders, own.size))
        to_each = [sizes[rank] if rank != self.rank and self.rank < senders else 0 for rank in ranks]
        from_each = [own.size if rank != self.rank and rank < senders else 0 for rank in ranks]
        rows = [min(rank, senders - 1) * own.size for rank in ranks]
        request = self._ranks.Ialltoallv([values, to_each, starts, MPI.FLOAT], [received, from_each, rows, MPI.FLOAT])
        return self._started(request), [own if rank == self.rank else received[rank] for rank in range(senders)]

    def start_collecting_slices(self, values: NDArray) -> Any:
        """Start filling `values` with every rank's own slice of it, and return the request to wait for."""
        return self._started(self._ranks.Iallgatherv(MPI.IN_PLACE, [values, *self._slices(values), MPI.FLOAT]))

    def gather(self, value: Value) -> list[Value]:
        """Return every rank's value. Most are short enough to travel in one message with their sizes."""
        own, slots = pickle.dumps(value), np.empty(self.size, _SLOT)
        own_slot = np.array((len(own), own[:_SLOT_BYTES]), _SLOT)
        self.wait(self._started(self._ranks.Iallgather([own_slot, MPI.BYTE], [slots, MPI.BYTE])))
        sizes = slots["size"].tolist()
        if max(sizes) <= _SLOT_BYTES:
            return [pickle.loads(start) for start in slots["start"].tolist()]
        content = np.empty(sum(sizes), np.uint8)
        self.wait(self._started(self._ranks.Iallgatherv([own, MPI.BYTE], [content, sizes, MPI.BYTE])))
        return [pickle.loads(part.data) for part in np.split(content, np.cumsum(sizes)[:-1])]

    def from_first(self, compute: Callable[[], Value]) -> Value:
        """Call `compute` on rank 0, and broadcast its result or its InputError."""
        result: Any = None
        if self.rank == 0:
            try:
                result = compute()
            except InputError as error:
                result = InputError(str(error))
        own = pickle.dumps(result) if self.rank == 0 else b""
        size = self.gather(len(own))[0]
        content = np.frombuffer(own, np.uint8) if self.rank == 0 else np.empty(size, np.uint8)
        for first in range(0, size, _BYTES_AT_A_TIME):
            self.wait(self._started(self._ranks.Ibcast(content[first : first + _BYTES_AT_A_TIME])))
        result = result if self.rank == 0 else pickle.loads(content.data)
        if isinstance(result, InputError):
            raise result
        return result

    def _listen(self) -> dict[int, _Goodbye]:
        """Receive any goodbyes that have arrived, and return all so far by rank."""
        status = MPI.Status()
        while message := self._goodbyes.improbe(status=status):
            self._heard[status.Get_source()] = message.recv()
        return self._heard

    def _say_goodbye(self, cause: str | None, patience: float) -> bool:
        """Tell the other ranks that this one is ending, and return whether all do so within `patience` seconds."""
        if self.rank not in self._heard:
            self._heard[self.rank] = goodbye = _Goodbye(self._operations, cause)
            self._farewells = [self._goodbyes.isend(goodbye, rank) for rank in range(self.size) if rank != self.rank]
        deadline = time.monotonic() + patience
        while not (MPI.Request.Testall(self._farewells) & (len(self._listen()) == self.size)):
            if time.monotonic() > deadline:
                return False
            time.sleep(10 * _NAP)
        return True

    def _leave(self) -> None:
        if MPI.Is_finalized():
            return
        if self._unfinished:
            self.fail("error: it ended in the middle of a step", 1)
        self._say_goodbye(None, float("inf"))

    def fail(self, message: str, code: int) -> int:
        """Print the message once for all ranks that failed alike, and abort the job if others are still running."""
        all_have_ended = self._say_goodbye(message, _SECONDS_FOR_OTHERS_TO_FAIL)
        alike = sorted(rank for rank, goodbye in self._heard.items() if goodbye.cause == message) or [self.rank]
        if self.rank == alike[0]:
            who = "" if len(alike) == self.size else f"rank {listing(alike)}: "
            print(printable(who + message), file=sys.stderr, flush=True)
        if self._unfinished or not all_have_ended:
            time.sleep(0.5)  # for the launcher to pass the message on
            self._ranks.Abort(code)
        return code

    def _fail_with_traceback(self, kind: type[BaseException], error: BaseException, trace: Any) -> None:
        self.fail("".join(traceback.format_exception(error)).rstrip(), 130 if kind is KeyboardInterrupt else 1)
