import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trainkit as tk
import trainkit.nn.functional as F
from tests.kernels import twins
from tests.kernels.support import assert_close, values
from tests.kernels.test_products import axes, groupings
from trainkit import nn, optim
from trainkit.evaluation.memory import saved_bytes
from trainkit.kernels.conv import Convolution
from trainkit.kernels.epilogue import Epilogue
from trainkit.kernels.geometry import Axis

dtypes = pytest.mark.parametrize("dtype", [tk.float16, tk.bfloat16], ids=str)
HALF_ULP = {tk.float16: 2.0**-11, tk.bfloat16: 2.0**-8}


def assert_rounded_once(actual, exact, dtype):
    assert np.all(abs(actual.astype(np.float64) - exact) <= HALF_ULP[dtype] * abs(exact) + 5e-5 * abs(exact).max())


def check_convolution(dtype, batch, grouping, down, across):
    groups, inputs, outputs = grouping
    x = values(batch, groups * inputs, down.size, across.size).astype(dtype)
    weight, bias = values(groups * outputs, inputs, down.kernel, across.kernel, seed=1), values(groups * outputs)
    plan = Convolution(batch, groups * inputs, groups * outputs, groups, down, across, dtype)
    y = plan.forward(plan.prepare(x), weight, Epilogue(bias))
    assert y.dtype == dtype
    assert_rounded_once(y, twins.conv(x, weight.astype(dtype), groups, down, across) + bias[:, None, None], dtype)
    grad = values(*y.shape, seed=2).astype(dtype)
    to_input, to_weight = twins.conv_gradients(x, weight.astype(dtype), grad, groups, down, across)
    assert_rounded_once(plan.input_gradient(grad, weight), to_input, dtype)
    assert_rounded_once(plan.weight_gradient(plan.prepare(x), grad), to_weight, dtype)


@dtypes
@settings(max_examples=60)
@given(st.integers(1, 4), groupings | st.sampled_from([(1, 4, 6), (2, 18, 34)]), axes(), axes())
def test_convolution_sums_in_float32_and_rounds_once(dtype, batch, grouping, down, across):
    check_convolution(dtype, batch, grouping, down, across)


@dtypes
def test_an_empty_batch_gives_a_convolution_a_gradient_of_zeros(dtype):
    layer = nn.Conv2d(3, 5, 3)
    with tk.autocast("cpu", dtype=dtype):
        layer(tk.zeros(0, 3, 4, 4)).sum().backward()
    assert tk.equal(layer.weight.grad, tk.zeros(5, 3, 3, 3))


@dtypes
def test_winograd_rounds_once_too(dtype):
    check_convolution(dtype, 2, (1, 96, 80), Axis(12, 5, 1, 1, 2, 2), Axis(11, 5, 1, 1, 2, 2))


@dtypes
@pytest.mark.parametrize("shapes", [[(6, 300), (300, 21)], [(5, 7), (7, 3)], [(2, 1, 4, 10), (3, 10, 6)]], ids=str)
def test_matmul_and_its_gradients(dtype, shapes):
    a, b = (tk.tensor(values(*shape), requires_grad=True) for shape in shapes)
    exact = [item.detach().to(dtype).float().requires_grad_() for item in (a, b)]
    with tk.autocast("cpu", dtype=dtype):
        y = a @ b
    expected, grad = exact[0] @ exact[1], tk.tensor(values(*y.shape)).to(dtype)
    assert_rounded_once(y.numpy(), expected.numpy(), dtype)
    y.backward(grad)
    expected.backward(grad.float())
    for ours, twin in zip((a, b), exact, strict=True):
        assert ours.grad.dtype == tk.float32
        assert_close(ours.grad.numpy(), twin.grad.numpy(), 3 * HALF_ULP[dtype])


def every_kind_of_layer():
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.LocalResponseNorm(3), nn.AvgPool2d(2)),
        nn.Residual([nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.GroupNorm(2, 8), nn.GELU()]),
        *(nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.1), nn.Linear(72, 32), nn.LayerNorm(32), nn.Tanh()),
        nn.Linear(32, 4),
    )


@dtypes
def test_activations_and_their_gradients_are_stored_in_16_bits(dtype):
    model, x, y = every_kind_of_layer(), tk.randn(16, 3, 12, 12), tk.arange(16) % 4
    stored = set()

    def note(module, inputs, output):
        stored.add(output.dtype)
        output.register_hook(lambda grad: stored.add(grad.dtype))

    results = []
    for enabled in False, True:
        model.zero_grad()
        tk.manual_seed(1)
        stored.clear()
        hooks = [module.register_forward_hook(note) for module in model.modules()]
        with tk.autocast("cpu", dtype=dtype, enabled=enabled):
            loss = F.cross_entropy(model(x), y)
        size = saved_bytes(loss, model)
        loss.backward()
        results.append((loss, size, tk.cat([parameter.grad.flatten() for parameter in model.parameters()])))
        for hook in hooks:
            hook.remove()
    (exact_loss, exact_size, exact), (loss, size, gradient) = results
    assert stored == {dtype} and loss.dtype == gradient.dtype == tk.float32
    assert size < 0.55 * exact_size
    assert 0 < abs(loss - exact_loss) < 0.01 and (gradient - exact).norm() < 0.15 * exact.norm()


def test_float16_overflows_and_underflows_where_bfloat16_does_not():
    x, weight = tk.tensor([[300.0], [1e-4]]), tk.tensor([[300.0], [1e-4]])
    for dtype, expected in (tk.float16, [np.inf, 0]), (tk.bfloat16, [9e4, 1e-8]):
        with tk.autocast("cpu", dtype=dtype):
            np.testing.assert_allclose(F.linear(x, weight).float().numpy().diagonal(), expected, rtol=0.01)


def test_a_float16_weight_gradient_overflows_too():
    layer = nn.Linear(1, 1)
    with tk.autocast("cpu", dtype=tk.float16):
        layer(tk.full((1, 1), 300.0)).backward(tk.full((1, 1), 300.0))
    assert layer.weight.grad.item() == np.inf


def test_autocast_nests_and_refuses_other_dtypes():
    x = tk.ones(2, 2)
    with tk.autocast("cpu"):
        with tk.autocast("cpu", enabled=False):
            assert (x @ x).dtype == tk.float32
        assert (x @ x).dtype == tk.bfloat16
    assert (x @ x).dtype == tk.float32
    with pytest.raises(ValueError, match="tk.float16 or tk.bfloat16"):
        tk.autocast("cpu", dtype=tk.int64)


def test_bfloat16_weights_follow_updates_too_small_for_them_and_repeat_with_the_seed():
    def trained(seed):
        tk.manual_seed(seed)
        weight = nn.Parameter(tk.ones(4000, dtype=tk.bfloat16))
        optimizer = optim.SGD([weight], lr=1e-4)
        for _ in range(200):
            weight.grad = tk.ones_like(weight)
            optimizer.step()
        return weight.detach()

    assert trained(0).dtype == tk.bfloat16
    assert trained(0).float().mean().item() == pytest.approx(0.98, abs=5e-4)
    assert tk.equal(trained(0), trained(0)) and not tk.equal(trained(0), trained(1))
