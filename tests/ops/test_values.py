import operator

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.kernels.support import assert_close, values, wide
from trainkit.core import running_statistics

NAN, INF = np.nan, np.inf
t = tk.tensor


def octets(*numbers):
    return t(numbers, dtype=tk.uint8)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "eq", "ne", "lt", "le", "gt", "ge"]
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_operators_agree_with_numpy_on_either_side(name, dtype):
    function = getattr(operator, name)
    a, b = np.array([[-7], [3], [100_000_000]], dtype), np.array([3, -2, 7], dtype)
    for left, right in (t(a), t(b)), (a, t(b)), (t(a), b), (t(a), 3), (3, t(b)), (dtype(3), t(b)):
        expected = function(*(item.numpy() if isinstance(item, tk.Tensor) else item for item in (left, right)))
        result = function(left, right)
        assert isinstance(result, tk.Tensor)
        np.testing.assert_array_equal(result.numpy(), tk.as_tensor(expected).numpy(), strict=True)


@pytest.mark.parametrize("name", ["add", "mul"])
def test_large_operands_in_two_layouts(name):
    a, b = values(3, 19, 25, 27), values(3, 19, 25, 27, layout="channels_last", seed=1)
    assert np.array_equal(getattr(tk, name)(a, b), getattr(operator, name)(a, b))


# What to compute, and the result. Its dtype is float32, int64 or bool, as the values show, or else is given.
RESULTS = {
    "int plus float": (lambda: t([1]) + 0.5, [1.5]),
    "bool plus int": (lambda: t([True]) + 1, [2]),
    "a number keeps the dtype": (lambda: octets(200) + 100, np.uint8([44])),
    "so does a tensor of no dims": (lambda: octets(3) * t(2), np.uint8([6])),
    "mixed signs widen": (lambda: octets(200) + t([1], dtype=tk.int8), np.int16([201])),
    "negative octets wrap": (lambda: -octets(1), np.uint8([255])),
    "pixels scale": (lambda: octets(255) / 255, [1.0]),
    "halves round": (lambda: t([2048.0]).half() + 1, np.float16([2048])),
    "division by zero": (lambda: t([1.0, -1, 0]) / 0, [INF, -INF, NAN]),
    "remainder is exact": (
        lambda: t([1.0, 5, -1]) % t([0.1, INF, 3]),
        np.float32([1, 5, -1]) % np.float32([0.1, INF, 3]),
    ),
    "floor division": (lambda: tk.div(t([7, -7]), 2, rounding_mode="floor"), [3, -4]),
    "whole powers": (lambda: t([3, -2]) ** 3, [27, -8]),
    "exact powers": (lambda: t([3.0, -2]) ** 5, [243.0, -32]),
    "a float compares as float32": (lambda: t([0.1]) == 0.1, [True]),
    "nan compares": (lambda: tk.stack([t(NAN) == NAN, t(NAN) != NAN, t(NAN) < 1]), [False, True, False]),
    "flags": (lambda: (t([True, False]) & True | t([False, False])) ^ ~t([True, True]), [True, False]),
    "logic": (lambda: tk.logical_and(t([2, 0, 1]), tk.logical_not(t([0.0, 0, 1]))), [True, False, False]),
    "kinds": (lambda: tk.stack([f([NAN, INF, 1]) for f in (tk.isnan, tk.isinf, tk.isfinite)]), np.eye(3, dtype=bool)),
    "round": (lambda: t([0.5, 1.5, -2.5]).round(), [0.0, 2, -2]),
    "steps": (lambda: tk.stack([f(t(-1.5)) for f in (tk.floor, tk.ceil, tk.sign)]), [-2.0, -1, -1]),
    "long truncates": (lambda: t([1.9, -1.9]).long(), [1, -1]),
    "exp of ints": (lambda: t([0]).exp(), [1.0]),
    "clamp keeps nan": (lambda: t([NAN, 5, -5]).clamp(-1, 1), [NAN, 1, -1]),
    "maximum keeps nan": (lambda: tk.maximum(t([NAN, 1]), t([1, NAN])), [NAN, NAN]),
    "where of numbers": (lambda: tk.where(t([True, False]), 1, 0.5), [1.0, 0.5]),
    "sum of flags": (lambda: t([True, True]).sum(), 2),
    "sum of octets": (lambda: octets(200, 200).sum(), 400),
    "sum of nothing": (lambda: tk.zeros(0, 2).sum(0), [0.0, 0]),
    "sum of no dims": (lambda: t(3).sum() + t(1.0).sum(0), 4.0),
    "mean of nothing": (lambda: tk.zeros(0).mean(), NAN),
    "mean of flags": (lambda: t([True, False]).mean(), 0.5),
    "var of one": (lambda: t([1.0]).var(), NAN),
    "cumsum": (lambda: t([True, False, True]).cumsum(0), [1, 1, 2]),
    "max keeps nan": (lambda: t([1, NAN, 2]).max(), NAN),
    "first argmax": (lambda: t([[1, 3, 3], [2, 0, 2]]).argmax(1, keepdim=True), [[1], [0]]),
    "flat argmin": (lambda: t([[4, 0], [1, 5]]).t().argmin(), 2),
    "stable argsort": (lambda: t([1, NAN, 1, 2]).argsort(descending=True), [1, 3, 0, 2]),
    "smallest k": (lambda: t([5, 1, 3]).topk(2, largest=False).indices, [1, 2]),
    "any and all": (
        lambda: tk.cat([t([[1, 0], [0, 0]]).any(1), t([[1, 0], [1, 1]]).all(1)]),
        [True, False, False, True],
    ),
    "logsumexp of nothing": (lambda: t([-INF, -INF]).logsumexp(0), -INF),
    "softmax of no dims": (lambda: t(3.0).softmax(0), 1.0),
    "whole matmul": (lambda: t([[1, 2]]) @ t([[3], [4]]), [[11]]),
    "mixed matmul": (lambda: np.array([[1, 2]]) @ t([3.0, 4]) + t([1.0, 2]).dot(t([3, 4])), [22.0]),
    "whole bias": (lambda: F.linear(tk.ones(1), tk.ones(1, 1), t([2])), [3.0]),
    "whole class weights": (lambda: F.nll_loss(-tk.ones(1, 2), [1], t([1, 3]), reduction="sum"), 3.0),
    "cat promotes": (lambda: tk.cat([t([[1]]), t([]), t([[0.5]])]), [[1], [0.5]]),
    "index by tensors": (lambda: t([[1, 2], [3, 4]])[t(1), t([1, 0])], [4, 3]),
    "index by nothing": (lambda: t([1.0])[[]], np.float32([])),
    "nonzero": (lambda: t([[0, 2], [3, 0]]).nonzero(), [[0, 1], [1, 0]]),
    "one_hot": (lambda: F.one_hot(octets(2, 0)), [[0, 0, 1], [1, 0, 0]]),
    "tensor from float64": (lambda: t(np.array([0.5, 1e300])), [0.5, INF]),
    "tensor to int64": (lambda: t([2.0**24 + 1], dtype=tk.int64), [2**24 + 1]),
    "tensor of tensors": (lambda: t([t(1.0), t(2.0)]), [1.0, 2]),
    "big-endian": (lambda: tk.from_numpy(np.array([1, 2], ">f4")).exp().log().round(), [1.0, 2]),
    "full": (lambda: tk.full((2,), 7) + tk.zeros_like(t([1, 2])), [7, 7]),
    "empty is zeros": (lambda: tk.empty(2) + tk.empty_like(t(1.0)), [0.0, 0]),
    "new_ones": (lambda: octets(3).new_ones(2), np.uint8([1, 1])),
    "eye": (lambda: tk.eye(1, 2), [[1.0, 0]]),
    "arange": (lambda: tk.arange(5, 0, -2), [5, 3, 1]),
    "float arange": (lambda: tk.arange(0, 1, 0.25), [0, 0.25, 0.5, 0.75]),
    "linspace": (lambda: tk.linspace(-1, 1, 3), [-1.0, 0, 1]),
    "randint": (lambda: tk.randint(4, 5, (2,)) + tk.randint(1, size=(2,)), [4, 4]),
    "randperm": (lambda: tk.randperm(4).sort().values, [0, 1, 2, 3]),
    "no dropout": (lambda: F.dropout(t([1.0]), 0.9, training=False), [1.0]),
}


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.filterwarnings("error")
def test_result(name):
    compute, expected = RESULTS[name]
    expected = np.asarray(expected)
    expected = expected.astype(np.float32) if expected.dtype == np.float64 else expected
    np.testing.assert_array_equal(compute().numpy(), expected, strict=True)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda x: F.conv2d(x, tk.ones(2, 4, 3, 3), tk.ones(2), padding=1), (0, 2, 5, 5)),
        (lambda x: F.linear(x, tk.ones(2, 5), tk.ones(2)), (0, 4, 5, 2)),
        (lambda x: F.max_pool2d(x, 2), (0, 4, 2, 2)),
        (lambda x: F.adaptive_avg_pool2d(x, 1), (0, 4, 1, 1)),
        (lambda x: F.batch_norm(x, tk.zeros(4), tk.ones(4), training=True), (0, 4, 5, 5)),
        (lambda x: F.group_norm(x, 2), (0, 4, 5, 5)),
        (lambda x: F.layer_norm(x, 5), (0, 4, 5, 5)),
        (lambda x: F.local_response_norm(F.dropout(x), 3), (0, 4, 5, 5)),
        (lambda x: F.cross_entropy(x.flatten(1), np.zeros(0, np.int64), reduction="none"), (0,)),
    ],
)
def test_an_empty_batch(layer, shape):
    x = tk.zeros(0, 4, 5, 5, requires_grad=True)
    y = layer(x)
    y.sum().backward()
    assert (y.shape, x.grad.shape) == (shape, x.shape)


def test_running_statistics_move_at_once_or_when_committed():
    x, mean, variance = values(6, 3, 2), tk.zeros(3), tk.ones(3)
    with running_statistics.collecting() as updates:
        F.batch_norm(x, mean, variance, training=True, momentum=0.5)
    assert (mean.tolist(), variance.tolist()) == ([0] * 3, [1] * 3)
    updates.pop().commit()
    F.batch_norm(x, mean, variance, training=True, momentum=0.5)
    assert_close(mean, 0.75 * wide(x).mean((0, 2)))
    assert_close(variance, 0.25 + 0.75 * wide(x).var((0, 2), ddof=1))


def test_a_batch_of_one_value_uses_the_running_statistics():
    mean, variance = tk.ones(2), tk.full((2,), 4.0)
    assert F.batch_norm(t([[3.0, 5]]), mean, variance, training=True, eps=0).tolist() == [[1, 2]]
    assert (mean.tolist(), variance.tolist()) == ([1, 1], [4, 4])


@pytest.mark.parametrize(
    "code",
    [
        "x.masked_fill(x < 5, 0.0)",
        "x.masked_fill_(x < 5, tk.tensor(0.0))",
        "x.masked_fill((x < 5).byte(), 0.0)",
        "tk.where(x > 5, x, 0)",
        "x.clamp(0, big)",
        "x.fill_(float(big))",
        "x.copy_(np.float64([big, 0]))",
        "x.__setitem__(..., np.float64([big, 0])) or x",
        "tk.full((1,), float(big), dtype=tk.int64)",
        "tk.arange(float(big), big + 1, dtype=tk.int64)",
        "tk.linspace(big, big + 2, 3, dtype=tk.int64)",
        "tk.as_tensor([float(big)], dtype=tk.int64)",
        "tk.LongTensor(np.float64([big]))",
        "x * (x != big - 1)",
    ],
)
def test_whole_numbers_that_float32_lacks_are_kept(code):
    big = 2**24 + 1
    assert eval(code, {"tk": tk, "np": np, "big": big, "x": tk.tensor([big, 2])}).tolist()[0] == big


def test_a_fill_that_whole_numbers_cannot_hold_is_refused():
    with pytest.raises(tk.InputError, match="-inf does not fit in int64"):
        tk.arange(2).masked_fill(tk.tensor([True, False]), -np.inf)


@pytest.mark.parametrize("convert", [np.asarray, tk.tensor])
def test_a_uint8_index_is_a_mask(convert):
    x, mask = tk.arange(3), convert(np.uint8([2, 0, 1]))
    assert x[mask].tolist() == [0, 2]
    x[mask] = 7
    assert x.tolist() == [7, 1, 7]
    with pytest.raises(IndexError, match=r"\.long\(\)"):
        tk.arange(5)[mask]


def test_an_empty_list_of_dims_names_none_to_flip_or_squeeze():
    x = tk.tensor([[1, 2]])
    assert x.flip([]).tolist() == x.squeeze(()).tolist() == [[1, 2]]


def test_a_long_cumsum_and_its_gradient_do_not_drift():
    x = tk.ones(300_000, requires_grad=True)
    totals = (x * 0.1).cumsum(0)
    totals.backward(tk.full(x.shape, 0.1))
    assert [totals[-1].item(), x.grad[0].item()] == pytest.approx([30_000, 3_000], rel=1e-6)
