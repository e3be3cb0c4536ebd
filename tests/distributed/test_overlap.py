import contextlib
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trainkit as tk
from trainkit import nn
from trainkit.core.tape import Op
from trainkit.distributed.buckets import BUCKET_VALUES, buckets_of
from trainkit.distributed.overlap import during_backward
from trainkit.kernels import elementwise
from trainkit.kernels.workers import pool

WORLD = SimpleNamespace(sharing_the_cores=contextlib.nullcontext)


class Pause(Op):
    """The identity, whose backward first calls a function."""

    def forward(self, x, call):
        self.call = call
        return x.copy()

    def backward(self, grad):
        self.call()
        return (grad,)


def parameters(*values):
    return [nn.Parameter(tk.tensor([value])) for value in values]


def test_a_gradient_moves_once_it_is_whole_and_before_backward_ends():
    (first, twice, last), looked, seen = parameters(2.0, 3.0, 5.0), threading.Event(), {}

    def move(readiness):
        readiness.wait_for([last])
        seen.update(last=last.grad.item(), others=(readiness.has([first]), readiness.has([twice])))
        looked.set()
        readiness.wait_for([twice])
        seen.update(twice=twice.grad.item())

    during_backward(WORLD, Pause.apply(first * twice, lambda: looked.wait(60)) * twice * last, move)
    assert seen == {"last": 18, "others": (False, False), "twice": 60} and first.grad.item() == 45


def test_the_mover_runs_kernels_while_the_team_is_busy():
    (early, late), added, sums = parameters(1.0, 2.0), threading.Event(), []

    def move(readiness):
        elementwise.add(*[np.ones(1, np.float32)] * 2)  # compiled by now, which does need the team's lock
        added.set()
        holding.wait(60)
        sums.append(elementwise.add(*[np.ones(100_000, np.float32)] * 2))
        finished.set()

    def hold_the_team():
        added.wait(60)
        with pool.lock:
            holding.set()
            assert finished.wait(60)

    holding, finished = threading.Event(), threading.Event()
    during_backward(WORLD, Pause.apply(early, hold_the_team) * late, move)
    assert (sums[0] == 2).all()


@pytest.mark.parametrize("through", ["function", "hook"])
def test_nothing_moves_while_the_users_code_may_add_to_a_gradient(through):
    (x, weight), seen = parameters(2.0, 3.0), []

    def add_more(grad):
        with tk.enable_grad():
            (weight * 10).backward()
        return grad

    class Reentrant(tk.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: add_more(grad))

    def move(readiness):
        seen.append((readiness.has([x, weight]), weight.grad.item(), threading.current_thread()))

    hidden = Reentrant.apply(x) if through == "function" else x * 1
    if through == "hook":
        hidden.register_hook(add_more)
    during_backward(WORLD, hidden * weight, move)
    assert seen == [(True, 12, threading.current_thread())]


def test_a_failure_in_backward_releases_the_mover():
    (x,), ended = parameters(1.0), []
    with pytest.raises(ZeroDivisionError):
        during_backward(WORLD, Pause.apply(x, lambda: 1 / 0), lambda readiness: ended.append(readiness.wait_for([x])))
    assert ended == [None]


@given(st.lists(st.integers(0, 5000) | st.integers(0, BUCKET_VALUES // 3) | st.integers(0, 3 * BUCKET_VALUES)))
def test_buckets_hold_every_value_once_and_none_is_too_large(sizes):
    reached = {}
    for bucket in buckets_of(sizes):
        assert sum(run.stop - run.start for _, run in bucket) <= BUCKET_VALUES
        for place, run in bucket:
            assert run.start == reached.get(place, 0) and (len(bucket) == 1 or run == slice(0, sizes[place]))
            reached[place] = run.stop
    assert reached == dict(enumerate(sizes))
