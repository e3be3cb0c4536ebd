"""Modules of the user's own: what exports, and what is refused."""

import contextlib
import itertools

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.export.support import assert_exports, run_graph
from trainkit import nn
from trainkit.errors import InputError
from trainkit.export.forms import FORMS
from trainkit.ops import activation

SHAPE = 4, 6


class Own(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.token, self.mix = nn.Parameter(tk.randn(1, 1, 6)), nn.Linear(6, 18)

    def forward(self, x):
        n = x.size(0)
        x = tk.cat([self.token.expand(n, -1, -1), x], 1)
        q, k, v = (part.reshape(n, 5, 2, 3).transpose(1, 2) for part in self.mix(x).chunk(3, -1))
        scores = (q @ k.mT).masked_fill(tk.ones(5, 5).tril() == 0, -np.inf)
        return (scores.softmax(-1) @ v).transpose(1, 2).contiguous().view(n, -1)


class Doubled(tk.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2


class ThroughNumPy(tk.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.numpy() * 2


def batch_sizes(x):
    n = len(x)
    return (
        *(x.view(x.size(0), -1), x.reshape(n * 4, 6), x.reshape(2, 2 * n, 6), x / n, x + (0.5 * n + 1), x[n - 1]),
        *(tk.cat([tk.ones(n, 1, 6), x], 1), tk.zeros_like(x), x[tk.arange(n), x[:, :, 0].argmax(1)], x[:n, 1:]),
        *(x.flatten(1) @ x.flatten(1).T, x[:1].expand(n, n, 4, 6), x.repeat(2, 1, 2), x.var((0, 1))),
    )


def in_place(x):
    y, out = x.clone(), tk.zeros(len(x), 3)
    row, flat, alias = y[:, 1], y.view(-1), y.detach()
    y *= 2
    row.relu_()
    y[:, 2, ::2] += x[:, 0, :3]
    y.transpose(1, 2)[:, 0] = 7
    y[y < -1] = 0.5
    y.data.add_(1)
    column = out[:, 1]
    out[:, 1] = x[:, 0, 0]
    out[:, 2].copy_(x[:, 1, 1])
    x[:, 0].zero_()
    return y, row, flat, alias, out, column, x


def indices(x):
    return (
        *(x[..., -1], x[:, None, 1:-1, ::2], x.flip(1), x[:, [2, 0]], x[:, [0, 1], [3, 2]], x[:, 0, x[0, 0].argmax()]),
        *(x[:, np.array([True, False, True, True])], x[[0], :, [1, 2]], x.gather(2, x.argsort(2)[:, :2, :3])),
        *(*x.max(1), *x.topk(2), *x.sort(1), x.argmin(), F.one_hot(x.argmax(2), 6), F.pad(x, (1, -1, 0, 2), value=3)),
        *(x.amin((1, 2)), x.cumsum(1), (x > 0).sum(1), (x > 1).any(2), (x > -1).all(1), x.mean(), x.logsumexp(1)),
    )


def arithmetic(x):
    whole, positive = (x * 5).long(), x.abs() + 0.1
    return (
        *(x.exp() - x.sin() * x.cos(), positive.log() + positive.log1p() + positive.rsqrt(), positive**x, 2 - x**2),
        *(x % 0.7, x // -0.7, whole % 3, whole // -3, whole / 2, whole & 6, ~whole, whole.int() * 2, whole.floor()),
        *(x.floor(), x.ceil(), x.round(), x.sign(), x.clamp(-0.5, 0.5), tk.maximum(x, -x), F.normalize(x, dim=2)),
        *((x > 0) & ~(x >= 1) | (x <= -1), (whole != 1) ^ (whole == 2), (1 / whole).isinf(), x.log().isnan()),
        *(tk.where(x < 0, 0, x.detach()), Doubled.apply(x), x * (x > 0), tk.minimum(whole, 1)),
    )


@pytest.mark.parametrize("function", [batch_sizes, in_place, indices, arithmetic])
def test_ops(function, tmp_path, capsys):
    assert_exports(Own(function), SHAPE, tmp_path)
    assert "cannot run" not in capsys.readouterr().err


def test_a_module_keeps_its_mode_and_tensors_their_methods(tmp_path):
    model, members = Attention(), dict(vars(tk.Tensor))
    tk.export.to_onnx(model, tmp_path / "first.onnx", SHAPE)
    assert model.mix.training and dict(vars(tk.Tensor)) == members
    assert_exports(model, SHAPE, tmp_path)


def test_a_function_of_indices(tmp_path):
    params = {"rows": tk.randn(7, 3), "w": tk.randn(3, 2)}
    assert_exports(nn.Functional(lambda p, x: F.embedding(x, p["rows"]).mean(1) @ p["w"], params), (5,), tmp_path, 7)


def swallowing(x):
    with contextlib.suppress(Exception):
        return x * x.max().item()
    return x


def through_alias(x):
    x[:, 0].detach().mul_(2)
    return x


calls = itertools.count()
REFUSED = [
    (lambda x: x if x.sum() > 0 else -x, "Own.forward reads values .*`if`"),
    (lambda x: x / x.max().item(), r"\(item\)"),
    (lambda x: x if x.detach().numpy().sum() else -x, r"\(numpy\)"),
    (lambda x: x if x.array.sum() else -x, "reads values"),
    (lambda x: tk.tensor(np.sin(x)), "NumPy"),
    (lambda x: x[:, : (x > -1).sum()], "as an index"),
    (lambda x: (x > 0).nonzero(), "nonzero"),
    (lambda x: F.one_hot(x.argmax(1)), "one_hot"),
    (lambda x: x[x > -1], "boolean mask"),
    (ThroughNumPy.apply, "ThroughNumPy.forward reads"),
    (swallowing, r"Own.forward reads .*\(item\)"),
    (through_alias, "detached alias"),
    (lambda x: tk.stack([sample * 2 for sample in x]), "other ops"),
    (lambda x: x if len(x) == 1 else x.relu(), "other ops"),
    (lambda x: x * (2 if len(x) == 1 else 3), "a batch of one"),
    (lambda x: x if len(x) == 4 else -x, "gives another output"),
    (lambda x: x + tk.randn_like(x), "may be random"),
    (lambda x: x + next(calls), "one batch to the next"),
    (lambda x: x * (1 / len(x)), "one batch to the next"),
    (lambda x: F.dropout(x), "the op Dropout"),
    (lambda x: None, "NoneType"),
]


@pytest.mark.parametrize(("function", "message"), REFUSED)
def test_refused(function, message, tmp_path):
    with pytest.raises(InputError, match=message):
        tk.export.to_onnx(Own(function), tmp_path / "model.onnx", SHAPE)
    assert not list(tmp_path.iterdir())


def test_a_bare_squeeze_keeps_the_batch(tmp_path):
    tk.export.to_onnx(Own(lambda x: x[:, :1].squeeze().softmax(-1)), tmp_path / "model.onnx", SHAPE)
    (output,) = run_graph(tmp_path / "model.onnx", np.zeros((1, *SHAPE), np.float32))
    np.testing.assert_allclose(output, np.full((1, 6), 1 / 6), 1e-6)


def test_state_that_changes_is_refused(tmp_path):
    model = Own(lambda x: x * model.count.add_(1))
    model.register_buffer("count", tk.zeros(1))
    with pytest.raises(InputError, match="changes count"):
        tk.export.to_onnx(model, tmp_path / "model.onnx", SHAPE)


def test_a_wrong_form_is_caught(tmp_path, monkeypatch):
    monkeypatch.setitem(FORMS, activation.Tanh, FORMS[activation.Sigmoid])
    with pytest.raises(InputError, match="gives another output"):
        tk.export.to_onnx(nn.Tanh(), tmp_path / "model.onnx", SHAPE)
