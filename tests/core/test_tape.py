import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trainkit as tk
from trainkit.errors import ShapeError


@pytest.fixture
def x():
    return tk.tensor([1.0, 2.0], requires_grad=True)


def test_gradients_add_up_over_uses_and_passes(x):
    for _ in range(2):
        h = x * 2
        (h * x + h + x).sum().backward()
    assert (x.grad.tolist(), h.grad) == ([14, 22], None)


def test_a_deep_graph_needs_no_recursion(x):
    y = x
    for _ in range(20_000):
        y = y + x
    y.sum().backward()
    del y
    assert x.grad.tolist() == [20_001] * 2


def test_each_op_runs_once_however_many_paths_lead_to_it(x):
    y = x
    for _ in range(100):
        y = y + y
    y.sum().backward()
    assert x.grad.tolist() == [2.0**100] * 2


def test_backward_frees_what_was_saved_unless_the_graph_is_retained(x):
    h = x * 2
    saved, loss = weakref.ref(h.numpy()), (h * h).sum()
    del h
    loss.backward(retain_graph=True)
    assert saved() is not None
    loss.backward()
    assert saved() is None
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        loss.backward()
    assert x.grad.tolist() == [16, 32]


def test_a_gradient_is_nobody_elses_memory(x):
    other, start = tk.zeros(2, requires_grad=True), np.frombuffer(bytearray(8), np.float32)
    (x.view(2) + other.view(2)).backward(start)
    x.grad += 1
    assert other.grad.tolist() == start.tolist() == [0, 0]


def test_a_gradient_lies_as_its_leaf_does():
    leaf = tk.zeros(3, 4).t().requires_grad_()
    (leaf * tk.ones(4, 3)).sum().backward()
    assert leaf.grad.numpy().strides == leaf.numpy().strides


@pytest.mark.parametrize("given", [lambda: tk.ones(4)[::2], lambda: tk.ones(1).expand(2), lambda: tk.ones(2).expand(2)])
def test_adding_to_a_gradient_that_the_user_set(x, given):
    x.grad = given()
    (x * x).sum().backward()
    assert x.grad.tolist() == [3, 5]


def test_a_gradient_of_another_shape_is_refused(x):
    x.grad = tk.zeros(5)
    with pytest.raises(ShapeError, match=r"\(2,\).*\(5,\)"):
        x.sum().backward()


def test_detach_and_results_that_are_no_floats_leave_the_tape(x):
    (x * x.detach()).sum().backward()
    assert x.grad.tolist() == [1, 2]
    assert not any(y.requires_grad for y in (x.data, x > 0, x.long(), x.argmax(), x.floor()))


def test_no_grad_nests_and_survives_an_error(x):
    with pytest.raises(KeyError), tk.no_grad():
        with tk.enable_grad():
            assert (x * 2).requires_grad
        assert (x * 2).grad_fn is None
        raise KeyError
    assert (x * 2).requires_grad


DECORATORS = [lambda: tk.no_grad, tk.no_grad, lambda: tk.set_grad_enabled(False)]


@pytest.mark.parametrize("decorator", DECORATORS)
def test_a_decorator_covers_the_calls_and_nothing_else(decorator):
    @decorator()
    def modes(depth):
        return [*(modes(depth - 1) if depth else []), tk.is_grad_enabled()]

    with tk.set_grad_enabled(tk.is_grad_enabled()):
        assert [tk.is_grad_enabled(), *modes(1), tk.is_grad_enabled()] == [True, False, False, True]


@pytest.mark.parametrize("decorator", DECORATORS)
def test_a_decorated_generator_records_nothing_but_its_caller_does(decorator):
    @decorator()
    def modes():
        try:
            yield (yield tk.is_grad_enabled())
        except KeyError:
            yield tk.is_grad_enabled()
        return "done"

    steps = modes()
    assert [next(steps), tk.is_grad_enabled(), steps.send(7), steps.throw(KeyError())] == [False, True, 7, False]
    with pytest.raises(StopIteration, match="done"):
        next(steps)


def test_set_grad_enabled_acts_at_once_and_on_this_thread_only():
    with tk.enable_grad(), ThreadPoolExecutor(1) as other:
        tk.set_grad_enabled(False)
        assert (tk.is_grad_enabled(), other.submit(tk.is_grad_enabled).result()) == (False, True)


@pytest.mark.parametrize("shape", [(2,), (1, 2)], ids=["result", "view"])
def test_detaching_in_place_cuts_later_uses_and_leaves_earlier_ones(x, shape):
    state = x * 3 if shape == (2,) else (x * 3).view(shape)
    earlier = state[..., :1]
    assert state.detach_() is state and state.is_leaf and not state.requires_grad
    (earlier.sum() + (state * x).sum()).backward()
    assert x.grad.tolist() == [3 + 3, 6]
