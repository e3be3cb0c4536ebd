import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trainkit as tk
from tests.kernels.support import assert_same_bits, run_python, values
from trainkit.kernels import optimizers, workers
from trainkit.kernels.matmul import matmul


def count_visits(counts, tasks):
    """Add 1 to each value, by a kernel that would show a task that ran twice or never."""
    optimizers.sgd(tasks, counts, np.ones_like(counts), counts.size, -1, 0, 1, None, 0, 0, False)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_every_task_runs_once_whether_workers_poll_or_sleep(threads):
    tk.set_num_threads(threads)
    counts = np.zeros(1000, np.float32)
    for launch in range(3000):
        count_visits(counts, 1 + launch % 70)
        if launch % 300 == 0:
            time.sleep(0.01)
    assert (counts == 3000).all()


def test_changing_the_count_replaces_the_threads():
    tk.set_num_threads(1)
    before, counts = threading.active_count(), np.zeros(1000, np.float32)
    for threads in 4, 2, 7, 1:
        tk.set_num_threads(threads)
        count_visits(counts, 9)
        assert (tk.get_num_threads(), threading.active_count()) == (threads, before + threads - 1)
    assert (counts == 4).all()


def test_a_team_that_cannot_start_leaves_no_thread_behind(monkeypatch):
    tk.set_num_threads(1)
    before, start, counts = threading.active_count(), threading.Thread.start, np.zeros(100, np.float32)

    def start_at_most_two(thread):
        if threading.active_count() == before + 2:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_at_most_two)
    tk.set_num_threads(5)
    with pytest.raises(RuntimeError, match="can't start"):
        count_visits(counts, 5)
    assert threading.active_count() == before
    tk.set_num_threads(3)
    count_visits(counts, 5)
    assert (counts == 1).all()


def test_python_threads_may_call_at_once_while_the_count_changes():
    pairs = [(values(150, 300, seed=seed), values(300, 90, seed=seed)) for seed in range(4)]
    expected = [matmul(*pair) for pair in pairs]

    def multiply(turn):
        if turn % 25 == 0:
            tk.set_num_threads(1 + turn % 3)
        assert_same_bits(matmul(*pairs[turn % 4]), expected[turn % 4])

    with ThreadPoolExecutor(3) as callers:
        list(callers.map(multiply, range(300)))


FORK = """
import os, signal, threading
import numpy as np
from trainkit.kernels import elementwise, memory, workers

workers.set_num_threads(3)
x = np.ones(200_000, np.float32)
elementwise.add(x, x)
with workers.pool.lock, memory.buffers._lock:  # as if another thread were at work
    child = os.fork()
    if not child:
        signal.alarm(20)
        os._exit(0 if elementwise.add(x, x).sum() == 400_000 and threading.active_count() == 3 else 1)
print(os.waitpid(child, 0)[1], elementwise.add(x, x).sum())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_starts_workers_of_its_own():
    assert run_python(FORK)[0].split() == ["0", "400000.0"]


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", None, True, workers.MAX_THREADS + 1])
def test_a_bad_count_is_refused(count):
    with pytest.raises(ValueError, match="from 1 to 1024"):
        tk.set_num_threads(count)


@pytest.mark.parametrize(("ours", "size"), [("3", 3), ("", 7), ("0", 7), ("many", 7), ("99999", workers.MAX_THREADS)])
def test_the_default_count_comes_from_the_environment(monkeypatch, ours, size):
    monkeypatch.setenv("TRAINKIT_NUM_THREADS", ours)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert workers._Pool().size == size
