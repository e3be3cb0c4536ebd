import numpy as np
import pytest

from tests.peer.twins import LIBRARIES, assert_agree, assert_same_expression, evaluate, labels, leaf, normal

ARRAYS = {
    "a": normal(3, 4),
    "b": normal(3, 4, seed=1),
    "v": normal(4),
    "p": np.abs(normal(3, 4, seed=2)) + 0.5,
    "x": normal(2, 3, 4, 5),
    "m": normal(3, 5, 2),
    "s": normal(),
    "i": labels(3, 3, 4),
    "y": labels(4, 3),
}
BINARY = {"add": "+", "sub": "-", "mul": "*", "div": "/", "eq": "==", "ne": "!="}
BINARY |= {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
OPERANDS = [("a", "b"), ("a[:, :1]", "v"), ("a", "s"), ("a", "2"), ("i", "1.5"), ("i", "2"), ("i", "p")]
UNARY = "exp", "log", "log1p", "sqrt", "rsqrt", "abs", "neg", "square", "tanh", "sigmoid", "relu", "sin", "cos"
REDUCTIONS = "sum", "mean", "amax", "amin", "var", "std"
EXPRESSIONS = """
2 + a, 2 - a, 2 * a, 2 / p, -a, +a, abs(a), 1 < a
a.add(b, alpha=2), T.sub(a, b, alpha=0.5), T.add(a, other=1)
i // 2, i % 2, -i // 2, T.div(i, 2, rounding_mode="floor")
a * np.float32(2), a + np.int64(1), a / np.float64(3)
(a > 0) & (b > 0), (a > 0) | (b > 0), (a > 0) ^ (b > 0), ~(a > 0), (a > 0) * b, (a > 0) + 1
a ** 2, a ** 3, p ** 0.5, p ** -1.5, p ** b, 2 ** a, i ** 2, T.pow(p, v), a.pow(0), T.pow(2, a)
T.exp(i), i.sqrt(), i.sigmoid(), i.abs(), (-i).relu()
a[1], a[-1, 2], a[:, 1:3], a[::2], a[None], a[..., None, 1], x[0, ..., -1], a[1:1]
a[[0, 2, 0]], a[y % 3], a[T.arange(3), y], a[range(3), y], a[:, [1, 1]], a[np.array([2, 0])], v[i]
a[a > 0], a[y > 0], a[:, v > 0], x[:, y % 3, :, y]
x[0, :, y], x[1, ..., y], x[y % 2, :, -1], x[1, None, :, v > 0], x[0, a > 0, 1], x[0, :, [1, 3]], x[[1], ..., 0, :]
a[T.tensor(1)], a[:T.tensor(2)], a[y[0] % 3, 1:]
s.item(), i[0, 0].item(), (a > 0)[0, 0].item(), a[:1, :1].item(), i.tolist(), float(s.detach()), int(y[0]), f"{s:.3f}"
x.size(), x.size(1), x.size(-1), x.size(dim=0), x.shape[1:], x.dim(), x.ndim, x.numel(), len(x), x.shape.numel()
x.shape[1:].numel(), x.size()[:-1] + (2,), x.shape == (2, 3, 4, 5)
a @ b.T, a @ v, v @ a.t(), v @ v, T.matmul(a, other=v), a.mm(b.t()), T.dot(v, v)
x @ m, x.matmul(m[0]), x[0, 0] @ m, T.bmm(x[0], m), x @ m[0, :, 0], v @ x, x[:, :1] @ m
i @ i.T
x.sum(dim=(0, 2), keepdim=True), x.mean([1, -1]), s.sum(), s.mean(0), a[:0].sum(0)
i.sum(), (a > 0).sum(), (a > 0).sum(1), (i == 1).float().mean(), i.sum(dtype=T.float32)
a.var(unbiased=False), a.var(1, correction=0), a.std(0, False, True)
a.max(), T.max(a), a.min(), i.max(), T.max(a, b), a.min(b), T.maximum(a, v), T.minimum(a, s)
x.max(1)
T.max(x, dim=-1, keepdim=True)
x.min(2).values, x.min(2).indices, i.max(1).indices
x.argmax(), x.argmax(1), T.argmax(x, dim=-1, keepdim=True), x.argmin(0), i.argmax(1)
(a.round().detach() + 0 * a).max(), (a.round().detach() + 0 * a).amax(1)
x.softmax(1), T.softmax(x, dim=-1), x.log_softmax(0), T.log_softmax(x, 2), x.logsumexp(1), x.cumsum(2)
a.norm(), a.norm(1), T.norm(a, dim=1), a.norm(p=float("inf")), a.norm(3, 0, True)
a.clamp(-0.5, 0.5), a.clamp(min=0), T.clamp(a, max=0.1), a.clip(0, 1), a.clamp(1, -1), i.clamp(1, 5), i.clamp(max=1.5)
a.clamp(min=b), T.clamp(a, -p, p), a.clamp(max=v), a.clamp(b, p), v.clamp(min=a)
x.view(2, -1), x.view(-1), x.view((6, 20)), x.view(x.size(0), -1), x.view(x.shape[:2] + (20,)), s.view(1, 1)
x.reshape(5, -1), T.reshape(x, (-1, 4)), x.transpose(1, 3).reshape(-1), a.view_as(b.T), x.reshape([120])
T.reshape(x, shape=(-1,)), T.permute(x, dims=(3, 2, 1, 0)), T.flip(a, dims=[0])
x.flatten(), x.flatten(1), T.flatten(x, 1, 2), T.flatten(x, start_dim=2), s.flatten()
x.permute(0, 2, 3, 1), x.permute((3, 0, -2, 1)), T.permute(x, (1, 0, 2, 3)), x.permute(0, 2, 1, 3).contiguous().view(-1)
x.transpose(1, 2), T.transpose(x, -1, 0), a.T, x.mT, x.movedim(1, -1)
x[:1, :, :1].squeeze(), x[:1].squeeze(0), x.squeeze(1), T.squeeze(x[:1, :1], (0, 1)), s.squeeze()
a.unsqueeze(0), a.unsqueeze(-1), T.unsqueeze(a, dim=1), s.unsqueeze(0)
T.cat([a, b]), T.cat((a, b, a), dim=1), T.cat([x, x[:, :1]], 1), T.cat([a, i], -1), T.concat([v]), T.cat([a[:0], b])
T.cat([T.tensor([]), a])
T.stack([a, b]), T.stack((a, b), dim=-1), T.stack([s, s]), T.stack(list(a), 1)
T.where(a > 0, a, b), T.where(a > 0, a, 0.0), T.where(v > 0, 1.0, a), T.where(a > 0, 1, 0), a.where(a > b, v)
(i > 0).nonzero(), *T.nonzero(i, as_tuple=True)
v.expand(3, 4), v[None].expand(2, -1), v.expand_as(a), a.repeat(2, 1, 2), a.flip(0, 1)
*x.split(2, 1), *T.chunk(x, 2, dim=-1), *a.unbind(1), *a.split([1, 2]), x.narrow(2, 1, 2)
a.gather(1, y[:, None]), T.index_select(a, 1, y), a.masked_fill(i == 0, -1e3), a.tril(), T.triu(a, 1)
*a.topk(2), *a.sort(0, descending=True), a.argsort()
(a > 0).any(), (a > 0).all(1), T.isnan(a), T.isfinite(a / 0), T.equal(a, a), T.allclose(a, b)
a.long(), i.float(), a.int(), i.bool(), a.to(T.int64), i.to("cpu"), i.type_as(a), a.half().float()
a.detach(), a.clone()
T.tensor([1, 2]), T.tensor([[1.5], [2]]), T.tensor(True), T.tensor(3, dtype=T.float32), T.tensor([]), T.Tensor([1, 2])
T.tensor([s.detach(), s.detach()]), T.as_tensor([1, 2]), T.from_numpy(np.arange(3, dtype=np.uint8)), T.tensor(range(3))
T.zeros(2, 3), T.ones((2, 3), dtype=T.long), T.zeros(()), T.zeros(x.shape), T.ones(2, requires_grad=True, device="cpu")
T.zeros(size=(2, 3)), T.ones(size=[2]), T.randn(size=(2, 3)).shape, T.rand(size=(2,)).shape, T.empty(size=(2,)).shape
T.full((2,), 7), T.full([2], 0.5), T.full((1,), True), T.eye(3), T.eye(2, 3), T.empty(2, 0)
T.arange(5), T.arange(1, 10, 3), T.arange(0, 1, 0.25), T.arange(3, 0, -1), T.arange(4.0), T.linspace(-1, 1, steps=5)
T.zeros_like(a), T.ones_like(i), T.full_like(a, 2), T.ones_like(i, dtype=T.float), a.new_zeros(2), i.new_ones((1, 2))
T.rand(2, 3) * 0, T.randn(2, 3) * 0, T.randn_like(a) * 0, T.randint(3, 4, (2,)), T.randperm(5).sort().values
"""


@pytest.mark.parametrize(
    "code",
    [
        *(f"{a} {sign} {b}, {a}.{name}({b}), T.{name}({a}, {b})" for name, sign in BINARY.items() for a, b in OPERANDS),
        *(f"p.{name}(), T.{name}(p.T)" for name in UNARY),
        *(f"x.{name}(1), T.{name}(x, dim=(0, -1), keepdim=True), a.{name}()" for name in REDUCTIONS),
        *EXPRESSIONS.strip().splitlines(),
    ],
)
def test_expression(code):
    assert_same_expression(code, ARRAYS)


def loops_and_branches(T, a, b):
    for step in range(4):
        a = (a * b).tanh() if a.sum() > 0 or step == 2 else a + b
    a.sum().backward()


def gradients_add_up(T, a, b):
    loss = (a * a + b).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    (a + b).backward(T.ones(3, 4))


def off_the_tape(T, a, b):
    with T.no_grad():
        fixed = a * 2
    (fixed * a + b.detach() * b + a.data).sum().backward()
    return fixed


def manual_update(T, a, b):
    for _ in range(2):
        (a + b).square().sum().backward()
        with T.no_grad():
            a -= 0.1 * a.grad
            b.data.add_(b.grad, alpha=-0.1)
        a.grad.zero_()


def in_place_and_through_views(T, a, b):
    out = a * 1
    out[0] = b[1]
    out[:, 1] *= b[:, 0]
    out[out < -1] = 0
    out.view(2, 2, 3)[1, :, [2, 0]] = b[:2, :2]
    row = out[2]
    out += b
    out.view(-1)[5:7].mul_(3)
    (out.square().sum() + row.sum()).backward()
    return out, row


def numpy_shares_memory(T, a, b):
    array = np.zeros(3, np.float32)
    shared = T.from_numpy(array)
    array[0] = 1
    shared.numpy()[1] = 2
    a.detach().numpy()[0] = 5
    return shared, array.tolist()


def custom_function(T, a, b):
    class ScaledProduct(T.autograd.Function):
        @staticmethod
        def forward(ctx, left, right, scale):
            ctx.save_for_backward(left, right)
            ctx.scale = scale
            return left * right * scale, left.clone()

        @staticmethod
        def backward(ctx, grad, grad_of_copy):
            left, right = ctx.saved_tensors
            return grad * right * ctx.scale + grad_of_copy, grad * left if ctx.needs_input_grad[1] else None, None

    product, copy = ScaledProduct.apply(a, b, 3.0)
    (product.exp().sum() + copy.sum()).backward()
    ScaledProduct.apply(a, b.detach(), 2.0)[0].sum().backward()
    return product


def grad_and_hooks(T, a, b):
    hidden = a * b
    found = T.autograd.grad(hidden.square().sum(), [a, hidden], retain_graph=True)
    hidden.register_hook(lambda grad: grad * 2)
    hidden.retain_grad()
    hidden.exp().sum().backward()
    return found, hidden.grad


@pytest.mark.parametrize(
    "program",
    [
        loops_and_branches,
        gradients_add_up,
        off_the_tape,
        manual_update,
        in_place_and_through_views,
        numpy_shares_memory,
        custom_function,
        grad_and_hooks,
    ],
)
def test_program(program):
    outcomes = []
    for lib in LIBRARIES:
        a, b = leaf(lib, ARRAYS["a"]), leaf(lib, ARRAYS["b"])
        outcomes.append([program(lib, a, b), a, b, a.grad, b.grad])
    assert_agree(*outcomes)


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("a + a.T", RuntimeError),
        ("a @ a", RuntimeError),
        ("a.view(5, -1)", RuntimeError),
        ("T.cat([a, a.T])", RuntimeError),
        ("a.item()", RuntimeError),
        ("bool(a)", RuntimeError),
        ("a.backward()", RuntimeError),
        ("a.detach().sum().backward()", RuntimeError),
        ("a.add_(1)", RuntimeError),
        ("[out := a.exp(), out.add_(1), out.sum().backward()]", RuntimeError),
        ("[out := a.exp().sum(), out.backward(), out.backward()]", RuntimeError),
        ("T.tensor([1], requires_grad=True)", RuntimeError),
        ("a[3]", IndexError),
        ("a.sum(2)", IndexError),
        ("F.cross_entropy(a, T.tensor([0, 1, 4]))", IndexError),
        ("F.embedding(T.tensor([3]), a)", IndexError),
        ("nn.BatchNorm2d(4)(a)", ValueError),
    ],
)
def test_both_refuse(code, error):
    for lib in LIBRARIES:
        with pytest.raises(error):
            evaluate(lib, code, a=leaf(lib, ARRAYS["a"]))
