import numpy as np
import pytest

import trainkit as tk
from tests.nn.same import bits, state_bits
from trainkit import nn
from trainkit.errors import ArgumentError

CONFIGURED = """
Linear(2, 3, bias=False)
Conv2d(4, 6, (3, 1), 2, 1, 2, 2, False, "reflect")
Embedding(5, 2, padding_idx=-1)
BatchNorm2d(3, 0.1, None, False)
LayerNorm((2, 3), 0.1, bias=False)
LayerNorm(3, elementwise_affine=False)
GroupNorm(2, 4, 0.1, False)
LocalResponseNorm(3, 0.1, 0.2, 2)
MaxPool2d(3, 2, 1, 2, ceil_mode=True)
AvgPool2d(3, 2, 1, True, False, 4)
AdaptiveAvgPool2d((None, 2))
Dropout(0.1, True)
LeakyReLU(0.3)
Unflatten(1, (2, -1))
CrossEntropyLoss([1, 2], ignore_index=0, reduction="sum", label_smoothing=0.1)
BCEWithLogitsLoss(pos_weight=[2.0])
"""


def build(code):
    tk.manual_seed(0)
    return eval(code, dict(vars(nn)))


@pytest.mark.parametrize("code", CONFIGURED.strip().splitlines())
def test_arguments_build_the_same_layer_again(code):
    layer = build(code)
    tk.manual_seed(0)
    again = type(layer)(**layer.arguments())
    settings = [{k: v for k, v in vars(item).items() if not isinstance(v, tk.Tensor)} for item in (layer, again)]
    assert settings[0] == settings[1]
    assert state_bits(again) == state_bits(layer)


@pytest.mark.parametrize(
    ("code", "wrong"),
    [
        ("Linear(0, 2.5, 'yes')", {"in_features", "out_features", "bias"}),
        ("LazyLinear(True)", {"out_features"}),
        ("Conv2d(1, 1, (3, 3, 3), stride=0, padding='full')", {"kernel_size", "stride", "padding"}),
        ("Conv2d(1, 1, 3, 2, 'same')", {"padding"}),
        ("Conv2d(4, 6, 3, groups=4)", {"groups"}),
        ("Conv2d(1, 1, 3, padding_mode='mirror')", {"padding_mode"}),
        ("MaxPool2d(2, padding=2)", {"padding"}),
        ("MaxPool2d(2, return_indices=2)", {"return_indices"}),
        ("AvgPool2d(2, divisor_override=0)", {"divisor_override"}),
        ("AdaptiveAvgPool2d(-1)", {"output_size"}),
        ("BatchNorm1d(2, -1, 1.5)", {"eps", "momentum"}),
        ("GroupNorm(3, 4)", {"num_groups"}),
        ("Embedding(3, 2, 3)", {"padding_idx"}),
        ("Dropout(float('nan'))", {"p"}),
        ("GELU('fast')", {"approximate"}),
        ("MSELoss(reduction='average')", {"reduction"}),
        ("CrossEntropyLoss([1, -1], label_smoothing=2)", {"weight", "label_smoothing"}),
        ("utils.clip_grad_norm_([], -1, 0)", {"max_norm", "norm_type"}),
    ],
)
def test_all_wrong_arguments_are_named(code, wrong):
    with pytest.raises(ArgumentError) as caught:
        build(code)
    assert set(caught.value.problems) == wrong


@pytest.mark.parametrize(
    ("code", "shape", "message"),
    [
        ("Linear(12, 2)", (2, 3, 2, 2), r"\(\.\.\., 12\), got \(2, 3, 2, 2\); put Flatten"),
        ("Conv2d(3, 2, 1)", (1, 4, 5, 5), r"\(1, 4, 5, 5\)"),
        ("Conv2d(3, 2, 7)", (1, 3, 5, 5), "7 x 7 does not fit"),
        ("MaxPool2d(2)", (4, 4), r"\(N, C, H, W\)"),
        ("BatchNorm1d(3)", (2, 3, 4, 4), r"\(N, C\) or \(N, C, L\)"),
        ("BatchNorm2d(3)", (2, 4, 4, 4), r"\(N, 3, \.\.\.\), got \(2, 4, 4, 4\)"),
        ("LayerNorm(3)", (2, 4), r"\(2, 4\)"),
        ("Embedding(3, 2)", (2,), "whole numbers"),
    ],
)
def test_a_wrong_input_is_explained(code, shape, message):
    with pytest.raises(tk.ShapeError, match=message):
        build(code)(tk.ones(shape))


@pytest.mark.parametrize("code", ["Linear(3, 4)", "Conv2d(2, 2, 3)", "Embedding(4, 3, 1)", "BatchNorm1d(3)"])
def test_reset_parameters_gives_a_new_layers_state(code):
    layer = build(code)
    expected = state_bits(layer)
    for tensor in layer.state_dict().values():
        tensor.fill_(7)
    tk.manual_seed(0)
    layer.reset_parameters()
    assert state_bits(layer) == expected


def test_dropout_follows_the_seed_and_the_mode():
    layer, x = nn.Dropout(0.25), tk.ones(100)
    first, second = layer(x), layer(x)
    tk.manual_seed(0)
    assert bits(layer(x)) == bits(first) != bits(second)
    assert set(first.numpy()) == {0, np.float32(4 / 3)}
    assert bits(layer.eval()(x)) == bits(x)


def test_batch_norm_takes_a_batch_of_one():
    layer = nn.BatchNorm1d(3)
    output = layer(tk.randn(1, 3))
    output.sum().backward()
    assert all(tensor.isfinite().all() for tensor in (output, layer.weight.grad, *layer.state_dict().values()))


@pytest.mark.parametrize(
    ("loss", "target"),
    [
        (nn.CrossEntropyLoss([1, 2, 5], ignore_index=0, label_smoothing=0.1), [0, 1, 2, 2, 0, 1, 1]),
        (nn.NLLLoss(), [[0, 1], [2, -100], [1, 1], [0, 0], [2, 2], [-100, -100], [1, 0]]),
        (nn.CrossEntropyLoss([1, 2, 5]), np.full((7, 3), 1 / 3)),
        (nn.MSELoss(), np.ones((7, 3))),
    ],
    ids=["class weights", "ignored labels", "soft targets", "plain"],
)
def test_denominators_weigh_parts_into_the_whole(loss, target):
    y = tk.tensor(target)
    x = tk.randn(y.shape if y.is_floating_point() else (7, 3, *y.shape[1:]))
    parts = [loss(x[part], y[part]).item() * loss.denominator(y[part]) for part in (slice(2), slice(2, None))]
    assert sum(parts) / loss.denominator(y) == pytest.approx(loss(x, y).item(), rel=1e-5)


def test_losses_align_a_column_and_broadcast_nothing():
    assert nn.MSELoss()(tk.tensor([[1.0], [3.0]]), tk.tensor([1.0, 1.0])).item() == 2
    with pytest.raises(tk.ShapeError, match=r"\(2, 3\) and \(3,\)"):
        nn.MSELoss()(tk.ones(2, 3), tk.ones(3))


@pytest.mark.parametrize("shape", [(5, 9), (9, 5), (4, 2, 3, 3)], ids=str)
def test_orthogonal(shape):
    matrix = nn.init.orthogonal_(tk.empty(shape), 2).numpy().reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.init.xavier_uniform_(tk.ones(3)), "two dims or more"),
        (lambda: nn.init.kaiming_normal_(tk.ones(3, 3), mode="fan"), "'fan_in' or 'fan_out'"),
        (lambda: nn.init.calculate_gain("rleu"), "Did you mean 'relu'"),
        (lambda: nn.init.trunc_normal_(tk.ones(3), a=1, b=0), "a below b"),
    ],
)
def test_init_mistakes(mistake, message):
    with pytest.raises(tk.InputError, match=message):
        mistake()


def test_clipping_scales_each_gradient_once_when_an_op_gave_both_the_same():
    a, b = (tk.zeros(2, requires_grad=True) for _ in range(2))
    ((a + b) * 3).sum().backward()
    assert nn.utils.clip_grad_norm_([a, b], 2).item() == pytest.approx(6)
    assert a.grad.tolist() == b.grad.tolist() == pytest.approx([1, 1])


def test_clipping_can_refuse_a_gradient_that_is_not_finite():
    a = tk.zeros(2, requires_grad=True)
    a.grad = tk.tensor([1.0, np.inf])
    with pytest.raises(RuntimeError, match="norm is inf"):
        nn.utils.clip_grad_norm_(a, 1, error_if_nonfinite=True)
