"""What PyTorch's own samples do not try: writes through views, methods that work in place, and other spellings.

Each line runs on both libraries, with `x` a (3, 4) tensor, and must leave the same `y`, `x` and gradient of `w`.
"""

import pytest

import trainkit as tk
from tests.peer.twins import LIBRARIES, assert_agree, backpropagate, leaf, normal

PROGRAMS = """
y = x.diagonal(); y.zero_()
y = x.diagonal(1); x.mul_(2)
y = x.t().diagonal(-1)[1:]; y += w[0, :2]; y = x * x
y = x.unfold(1, 2, 2); y[:, 1] = 7
y = x.unfold(1, 3, 1); x[0] = 1
y = (x * w).unfold(0, 2, 1).unfold(1, 2, 2)
y = x.select(1, 2); y.fill_(1)
y = T.meshgrid(x[0], x[:, 0], indexing="xy"); x.add_(1)
y = x.tensor_split([1, 3], 1)[1]; y.neg_()
y = x[:, :3].fill_diagonal_(5)
y = x[1]; x.unsqueeze_(0); x += 1; y *= 2
y = x.t()[1]; y.unsqueeze_(1); y += w[:, :1]; y = y * x
y = x.diagonal(); x.unsqueeze_(0).unsqueeze_(2); y.add_(1); x.squeeze_(0); x.mul_(3); y = y.detach()
y = x * w; z = y[0]; y.unsqueeze_(1); z *= 3; y = y.squeeze_() + z
y = x.addcmul_(x, x, value=0.1).addcdiv_(x, x.abs() + 1, value=-2).lerp_(w.detach(), 0.25)
y = x.lerp_(x.flip(0), 0.7).erf_().expm1_().clamp_min_(0.1).log2_().reciprocal_()
y = x.index_add_(0, T.tensor([2, 2]), w[:2]).index_fill_(1, T.tensor([-1]), 3).tril_()
y = x.scatter_add_(1, x.argsort(1)[:, :2], w[:, :2]).masked_scatter_(w > 0, w * 2)
y = x.index_copy_(1, T.tensor([3]), w[:, :1]).index_put_((T.tensor([0, 0]),), w[1], accumulate=True)
y = x.mul_(3).floor_().fmod_(2).nan_to_num_().sign_()
y = T.max(x, x.flip(0), out=x); T.add(x, 1, out=x); T.mul(x, x, out=x); T.div(x, 2, out=x)
y = T.empty(0); T.cat([x, x], 1, out=y); T.mm(x.t(), x, out=y[:2].view(4, 4))
y = x.new(); T.stack([x, x], out=y); T.matmul(x[:, :3], x, out=y[0])
y = x.sum(axis=1, keepdims=True) + w.mean(axis=0), x.argmax(axis=1), T.cat([x, w], axis=1), w.softmax(axis=0)
y = T.Tensor(2, 3).zero_(), T.Tensor(x.size()).fill_(1), T.Tensor(5).shape, T.Tensor([[x[0, 0]], [x[0, 1]]])
y = x.new(2, 1).zero_(), x.long().new([1, 2]), x.new_empty(0, 2), T.ByteTensor([1]), T.BoolTensor([0, 1])
y = T.where(x > 0), x.t().stride(), x[:, ::2].stride(1), x.is_contiguous(), x.t().is_contiguous()
y = [[getattr(T.finfo(d), n) for n in "eps min max tiny bits".split()] for d in (T.float, T.half, T.bfloat16)]
y = T.iinfo(T.long).max, T.iinfo(T.uint8).min, T.pi, T.e, T.inf, isinstance(x.dtype, T.dtype)
y = T.einsum("i...,j...", x, w), T.einsum("ij,kj,kl,il", x, w, w, x), T.einsum(" ij , ij -> i ", [x, w[:, :1]])
y = T.einsum("ij,ik->jk", (x * 9).long(), (x * 5).long()), T.einsum("iij->j", w[:, None] * x)
y = T.cdist(w, T.cat([x + n for n in range(9)])), T.cdist(w, w), T.cdist(x, w, 1)
y = (w * (x > 0)).prod(1), (w * (x > 0)).cumprod(1), (w - w + x.round()).median()
y = T.linalg.det(w[[0, 1, 2], :3] * T.tensor([0, 1, 1])), T.linalg.solve(w[:, :3], w[:, 3])
x[0, 1] = T.nan; y = x.median(1), x.quantile(0.5, 1), x.cummax(1), x.nanmean(1), T.isin(x, x[0]), x.unique()
y = x.half().lerp(x.half() * 2, 0.5), x.half().atan(), x.half().index_add(0, T.tensor([0]), x[:1].half())
""".strip().splitlines()


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_program_does_the_same(program):
    outcomes = []
    for lib in LIBRARIES:
        names = {"T": lib, "x": lib.tensor(normal(3, 4)), "w": leaf(lib, normal(3, 4, seed=1))}
        exec(program, names)
        backpropagate(lib, names["y"])
        outcomes.append([names["y"], names["x"], names["w"].grad])
    assert_agree(*outcomes)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("x.unfold(1, 3, 1).add_(1)", "read-only"),
        ("x.unfold(1, 3, 1)[0] = 1", "read-only"),
        ("x.unfold(1, 5, 1)", "no windows of size 5"),
        ("x.requires_grad_().unsqueeze_(0)", "cannot change its shape"),
        ("x.sum(dim=0, axis=1)", "axis"),
        ("T.add(x, 1, out=x[0])", "cannot be written in place"),
        ("T.max(x, 1, out=x)", "takes no `out`"),
        ("T.einsum('ij,jk->ik', x, x)", "differ in size"),
        ("T.einsum('ij->k', x)", "must come before it"),
        ("T.einsum('i->i', x)", "does not name each dim"),
        ("T.einsum('i..j', x)", "an equation such as"),
        ("T.einsum('ij,jk', x)", "is for 2 tensors"),
        ("x.index_add(0, T.tensor([3]), x[:1])", "index 3 is outside"),
        ("x.index_add(0, T.tensor([1]), x)", r"source of shape \(1, 4\)"),
        ("x.scatter_add(0, T.tensor([[-1]]), x)", "index -1 is outside"),
        ("x.long().scatter_add(0, T.tensor([[0]]), x)", "cannot put float32"),
        ("x.masked_scatter(x > 0, x[0])", "needs 12 values"),
        ("x[:, :3].inverse()", "singular"),
        ("T.linalg.cholesky(-T.eye(2))", "not positive definite"),
        ("x.quantile(50)", "from 0 to 1"),
        ("x[:0].median()", "at least one value"),
        ("T.tensor([-1]).bincount()", "0 or more"),
        ("T.finfo(T.long)", "use iinfo"),
    ],
)
def test_a_mistake_is_named(program, message):
    with pytest.raises((tk.InputError, IndexError, RuntimeError, TypeError), match=message):
        exec(program, {"T": tk, "x": tk.ones(3, 4)})
