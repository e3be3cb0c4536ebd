import copy

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.kernels.support import LAYOUTS, assert_close, values
from tests.ops.differences import check


def update_whole(h, y):
    h *= y
    h += h.mT.mT
    h /= y
    h **= 2
    return h


def update_part(h, y):
    h[1:, ::2] *= y[1:, ::2]
    h[0] -= h[2]
    return h


def update_through_views(h, y):
    corner = h.T[1:][:, :2]
    corner *= y.T[1:, :2]
    return h


def update_under_a_view(h, y):
    row = h.T[1:][0]
    h *= y
    return row


def update_beside_a_view(h, y):
    first, second = h[:2], h[1:]
    first *= y[:2]
    second += 1
    return first + second


def update_by_mask(h, y):
    h[y > 0] *= y[y > 0]
    return h


def update_a_view_that_has_just_got_a_history(h, y):
    row = h[0]
    h += y
    row[1] = 0
    return h


@pytest.mark.parametrize(
    "program",
    [
        update_whole,
        update_part,
        update_through_views,
        update_under_a_view,
        update_beside_a_view,
        update_by_mask,
        update_a_view_that_has_just_got_a_history,
    ],
)
def test_changes_in_place_agree_with_numpy_and_have_its_gradient(program):
    check(*[lambda x, y: program(x * 1, y)] * 2, (3, 4), (3, 4), layouts=LAYOUTS)


def test_a_view_that_needed_a_copy_stays_tied_both_ways():
    def ours(x, y):
        h = (x * 1).t()
        flat = h.view(-1)
        flat[:3] *= y
        h += 1
        return flat + h.reshape(-1)

    check(ours, lambda x, y: 2 * (x.T.ravel() * [*y, *[1] * 9] + 1), (3, 4), (3,))


def test_an_expanded_tensor_follows_its_source():
    def ours(x, y):
        h = x * 1
        spread = h.expand(2, 3)
        h *= y
        return spread

    check(ours, lambda x, y: np.broadcast_to(x * y, (2, 3)), (3,), (3,))


def test_a_view_learns_that_it_requires_a_gradient():
    base = tk.zeros(3)
    part = base[:2]
    base += tk.ones(3, requires_grad=True)
    assert part.requires_grad
    assert not part.is_leaf


def test_checks_and_copies_see_a_views_present_values():
    labels = tk.zeros(2, 2, dtype=tk.int64).t()
    flat, other, third = labels.view(-1), labels.view(-1), labels.view(-1)
    labels += 7
    with pytest.raises(IndexError, match="got index 7"):
        F.embedding(flat, tk.ones(3, 2))
    with pytest.raises(IndexError, match="label 7"):
        F.cross_entropy(tk.ones(4, 2), other)
    assert copy.deepcopy(third).tolist() == [7] * 4


def test_a_long_chain_of_views():
    x = tk.ones(3000, requires_grad=True)
    rest = base = x * 1
    for _ in range(2998):
        rest = rest[1:]
    base *= 2
    rest *= 3
    base.sum().backward()
    assert base.tolist() == x.grad.tolist() == [2] * 2998 + [6, 6]


@pytest.mark.parametrize("size", [5, 20_000], ids=["small", "pooled"])
class TestInPlace:
    @pytest.mark.parametrize(
        ("name", "arguments"),
        [
            *((name, ()) for name in ("relu", "tanh", "sigmoid", "exp", "log", "sqrt", "abs", "neg")),
            *((name, (3,)) for name in ("add", "sub", "mul", "div", "pow")),
            ("clamp", (0.5, 1)),
        ],
    )
    def test_it_gives_what_the_ordinary_op_gives(self, size, name, arguments):
        results = []
        for method in name, f"{name}_":
            x = tk.tensor(values(size) ** 2 + 0.1, requires_grad=True)
            h = x * 1
            y = getattr(h, method)(*arguments)
            (y * y).sum().backward()
            results.append((y.tolist(), x.grad.tolist()))
        assert y is h
        assert results[0] == results[1]

    @pytest.mark.parametrize("alias", [tk.Tensor.numpy, tk.Tensor.detach, lambda x: x.data, lambda x: x[:], np.asarray])
    def test_aliases_see_it(self, size, alias):
        x = tk.ones(size) * 2
        other = alias(x)
        x += 1
        assert_close(other, np.full(size, 3))
        other[0] = 5
        assert x[0].item() == 5

    @pytest.mark.parametrize(
        "change",
        [
            lambda h: h.add_(1),
            lambda h: h[1:].zero_(),
            lambda h: h.detach().mul_(2),
            lambda h: h.__setitem__(0, 1),
            lambda h: h.copy_(tk.ones(h.shape)),
            lambda h: F.relu(h, inplace=True),
            tk.no_grad(lambda h: h.normal_()),
        ],
    )
    @pytest.mark.parametrize("saved", ["input", "output"])
    def test_changing_a_saved_tensor_is_an_error(self, size, change, saved):
        h = tk.ones(size, requires_grad=True) * 2
        y = h.log() if saved == "input" else h.exp()
        loss = y.sum()
        change(h if saved == "input" else y)
        with pytest.raises(RuntimeError, match="(Log|Exp) saved for its gradient was since changed in place"):
            loss.backward()

    def test_changing_what_nobody_saved_is_none(self, size):
        x = tk.zeros(size, 2, requires_grad=True)
        losses = F.cross_entropy(x, np.zeros(size, np.int64), reduction="none")
        losses *= 2
        losses.sum().backward()
        assert_close(x.grad, np.tile([-1, 1], (size, 1)))


def test_the_check_covers_memory_that_numpy_does_not_own():
    x = tk.from_numpy(np.frombuffer(bytearray(16), np.float32))
    loss = (x * tk.ones(4, requires_grad=True)).sum()
    x.detach()[1:].add_(1)
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x[0], lambda x: x.t().view(-1)])
def test_a_leaf_changes_only_under_no_grad(part):
    x = tk.ones(2, 2, requires_grad=True)
    with pytest.raises(RuntimeError, match="under tk.no_grad"):
        part(x).mul_(2)
    assert x.tolist() == [[1, 1], [1, 1]]
    with tk.no_grad():
        part(x).mul_(2)
    assert (x[0].tolist(), x.is_leaf, x.requires_grad) == ([2, 2], True, True)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_an_expanded_tensor_cannot_change(requires_grad):
    spread = (tk.ones(3, requires_grad=requires_grad) * 1).expand(2, 3)
    with pytest.raises(RuntimeError, match=r"\.clone\(\) it first"):
        spread += 1


@pytest.mark.parametrize(
    "derive", [tk.clone, lambda x: x[[0, 1]], lambda x: x.flip(0), lambda x: x**1, lambda x: x.repeat(1)]
)
def test_copies_are_not_tied(derive):
    x = tk.ones(2)
    derive(x).zero_()
    assert x.tolist() == [1, 1]


def test_copying_between_parts_that_overlap():
    x = tk.arange(20_000.0)
    x[1:].copy_(x[:-1])
    assert x.tolist() == [0, *range(19_999)]
