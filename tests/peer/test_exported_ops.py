"""Composed ops in ONNX Runtime, at batch sizes that the export never saw. `x` is (batch, 4, 4)."""

import pytest

import trainkit as tk
from tests.export.support import assert_exports
from tests.peer.twins import evaluate

EXPRESSIONS = """
x.expm1(), x.erf(), x.erfc(), x.abs().log2(), x.abs().log10(), x.exp2(), x.tanh().erfinv(), x.sigmoid().logit()
x.atan(), T.atan2(x, x.mT), T.atan2(x.round(), x.mT.floor()), x.tanh().asin(), x.tanh().acos(), x.tanh().tan()
x.sinh(), x.cosh(), x.asinh(), x.cosh().add(1).acosh(), x.sigmoid().atanh(), T.hypot(x, x.mT), T.logaddexp(x, x.mT)
x.trunc(), x.frac(), x.fmod(0.7), x.lerp(x.mT, 0.3), x.addcmul(x, x, value=2), x.log().nan_to_num(), x.isclose(x.mT)
T.einsum("bij,bkj->bik", x, x), T.einsum("...ii", x), T.einsum("bij,bjk,bkl->lb", x, x, x)
T.einsum("bij,bik->jk", x, x), x.abs().lgamma(), x.round().mode(), x[0].corrcoef()
x.det(), x.slogdet(), (x + 5 * T.eye(4)).inverse(), T.linalg.cholesky(x @ x.mT + T.eye(4)), (x + 1).unsqueeze_(1)
T.tensordot(x, T.ones(4, 2), 1), T.cdist(x, x * 2), T.outer(x[:, 0, 0], x[0, 0]), T.baddbmm(x, x, x, beta=2)
x.diagonal(1, 1, 2), T.diag_embed(x), x[0].diag(), x[0].trace(), T.linalg.cross(x[..., 1:], x[..., :3])
x.roll((1, -2), (1, 2)), x.roll(1, 0), x.rot90(1, (1, 2)), x.tile(2), x.repeat_interleave(2, 1), x.unfold(2, 2, 1)
x.tensor_split(3, 1), x.diff(), T.hstack([x, x]), T.broadcast_tensors(x, x[:, :1]), T.meshgrid(x[0, 0], x[:, 0, 0])
x.scatter(2, x.argmax(2, True), 5.0), x.scatter(2, x.argsort(2), x * 2)
x.scatter_add(2, x.argsort(1), x), x.scatter_reduce(2, x.argsort(1), x, "mean")
x.index_add(1, T.tensor([0, 3, 3, 1]), x), x.index_fill(2, T.tensor([1]), 2), x.index_copy(1, T.tensor([2]), x[:, :1])
x.take_along_dim(x.argsort(2)[:, :1], 2), x.take(x.argmax(1)), x.masked_scatter(x > 0, x * 2)
x.prod(1), x.cumprod(2), x.median(1), x.kthvalue(2), x.quantile(0.4, 1), T.std_mean(x, 1), x.aminmax(dim=1)
x.cummax(2), x.log().nanmean((1, 2)), x.relu().count_nonzero(1), T.linalg.matrix_norm(x, 1)
T.bucketize(x, T.tensor([-1, 0, 0.5])), T.searchsorted(x.sort().values, x * 0.5), T.isin(x.round(), T.tensor([0, 2]))
""".strip().splitlines()


class Expression(tk.nn.Module):
    def __init__(self, code):
        super().__init__()
        self.code = code

    def forward(self, x):
        return evaluate(tk, self.code, x=x)


@pytest.mark.parametrize("code", EXPRESSIONS)
def test_the_graph_gives_the_same_values(code, tmp_path):
    assert_exports(Expression(code), (4, 4), tmp_path)


@pytest.mark.parametrize("code", ["x.unique()", "x.argmax(1).flatten().bincount()", "x.masked_select(x > 0)"])
def test_a_size_that_follows_the_values_is_refused(code, tmp_path):
    with pytest.raises(tk.InputError, match="no ONNX form"):
        tk.export.to_onnx(Expression(code), tmp_path / "model.onnx", (4, 4))
