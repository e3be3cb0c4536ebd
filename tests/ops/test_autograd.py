import numpy as np
import pytest

import trainkit as tk
from tests.ops.cases import Polar
from trainkit.errors import InputError, ShapeError


@pytest.fixture
def x():
    return tk.tensor([1.0, 2.0], requires_grad=True)


def test_grad_gives_gradients_by_chosen_tensors_and_leaves_dot_grad_alone(x):
    h, unused = x * 3, tk.ones(1, requires_grad=True)
    by_x, by_h, nothing = tk.autograd.grad(h * h, [x, h, unused], tk.tensor([1.0, 10]), allow_unused=True)
    assert (by_x.tolist(), by_h.tolist(), nothing, x.grad) == ([18, 360], [6, 120], None, None)
    with pytest.raises(RuntimeError, match="allow_unused=True"):
        tk.autograd.grad(x.sum(), unused)


def test_a_hook_sees_the_whole_gradient_and_may_replace_it(x):
    h, seen = x * 3, []
    h.register_hook(lambda gradient: gradient * 10)
    with x.register_hook(lambda gradient: seen.append(gradient.tolist())):
        (h + h + x).sum().backward()
    x.sum().backward()
    assert (seen, x.grad.tolist()) == ([[61, 61]], [62, 62])


def test_retain_grad_twice_is_as_once(x):
    h = x * 3
    h.retain_grad()
    h.retain_grad()
    (h * h).sum().backward()
    assert h.grad.tolist() == [6, 12]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: x.backward(), ShapeError, "starts from one number"),
        (lambda x: x.backward(tk.ones(3)), ShapeError, r"\(2,\), got \(3,\)"),
        (lambda x: x.detach().sum().backward(), RuntimeError, "no gradient to compute"),
        (lambda x: x.sum().backward(create_graph=True), InputError, "not supported"),
        (lambda x: x.detach().register_hook(print), RuntimeError, "would never run"),
    ],
)
def test_refused(x, call, kind, message):
    with pytest.raises(kind, match=message):
        call(x)


def function_of(forward, backward, **more):
    methods = {"forward": forward, "backward": backward, **more}
    return type("Mine", (tk.autograd.Function,), {name: staticmethod(item) for name, item in methods.items()}).apply


def test_a_function_runs_unrecorded_and_its_backward_is_used(x):
    def forward(ctx, values, factor, constant):
        assert (ctx.needs_input_grad, tk.is_grad_enabled()) == ((True, False, False), False)
        ctx.factor = factor
        return values

    y = function_of(forward, lambda ctx, grad: (grad * ctx.factor, None, None))(x, -2, tk.ones(1))
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist(), x.is_leaf) == ([1, 2], [-2, -2], True)


def test_a_function_may_use_numpy_and_setup_context(x):
    cube = function_of(
        lambda values: values.numpy() ** 3,
        lambda ctx, grad: 3 * ctx.saved_tensors[0].numpy().astype(np.float64) ** 2 * grad.numpy(),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    cube(x).sum().backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([3, 12], tk.float32)


def test_an_unused_output_gets_zeros_on_every_pass(x):
    across, up = Polar.apply(x, tk.zeros(2))
    across.sum().backward(retain_graph=True)
    up.sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_outputs_with_no_gradient(x):
    def forward(ctx, values):
        marked = values * 5
        ctx.mark_non_differentiable(marked)
        return values * 2, marked, values.argmax(), "text"

    doubled, marked, index, text = function_of(forward, lambda ctx, grad, *others: grad * 2)(x)
    doubled.sum().backward()
    assert (marked.requires_grad, index.requires_grad, text, x.grad.tolist()) == (False, False, "text", [2, 2])


def test_a_backward_that_changes_its_gradient_harms_no_other_branch(x):
    (x * 1 + function_of(lambda ctx, values: values * 1, lambda ctx, grad: grad.mul_(10))(x)).sum().backward()
    assert x.grad.tolist() == [11, 11]


def test_what_a_function_saves_is_checked(x):
    angle = tk.zeros(2)
    across, _ = Polar.apply(x, angle)
    angle += 1
    with pytest.raises(RuntimeError, match="changed in place"):
        across.sum().backward()


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda ctx, grad: grad, "Mine.backward must return .* 2 arguments, and returned 1"),
        (lambda ctx, grad: (tk.ones(3), None), r"Mine.backward returned shape \(3,\) for an argument of shape \(2,\)"),
    ],
)
def test_a_wrong_backward_is_named(x, backward, message):
    with pytest.raises(RuntimeError, match=message):
        function_of(lambda ctx, values, factor: values * factor, backward)(x, 2).sum().backward()


@pytest.mark.parametrize("watched", [lambda h: h, lambda h: h[:1]], ids=["whole", "view"])
@pytest.mark.parametrize("changed", ["base", "watched"])
def test_retain_grad_moves_with_a_change_in_place_and_a_hook_stays(watched, changed):
    base, seen = tk.ones(1, requires_grad=True) * 2, []
    h = watched(base)
    h.retain_grad()
    base.register_hook(lambda grad: seen.append(grad.item()))
    (base if changed == "base" else h).mul_(3)
    h.register_hook(lambda grad: grad * 5)
    h.sum().backward()
    assert (h.grad.item(), seen) == (5, [15])


def test_a_views_hook_outlasts_a_write_that_is_not_recorded():
    x = tk.ones(2, requires_grad=True)
    first = x[0]
    first.register_hook(lambda grad: grad * 5)
    x.data.mul_(2)
    first.backward()
    assert x.grad.tolist() == [5, 0]
