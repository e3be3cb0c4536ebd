"""Each differentiable op beside its float64 twin, with the shapes of its inputs."""

import math

import numpy as np

import trainkit as tk
import trainkit.nn.functional as F
from tests.kernels import twins
from trainkit.kernels.geometry import Axis
from trainkit.ops.conv import fused_conv
from trainkit.ops.epilogues import RELU, Epilogue
from trainkit.ops.linear import fused_linear
from trainkit.ops.normalization import fused_batch_norm
from trainkit.ops.pooling import fused_max_pool
from trainkit.ops.recurrent import Recurrent

MATRIX, BLOCK, IMAGES = (3, 4), (2, 3, 4), (2, 4, 5, 6)
MASK = np.array([[True, False, False, True], [False] * 4, [True, True, False, True]])
PICKS, LABELS = np.array([[2, 0], [1, 1], [3, 2]]), np.array([3, 1, 0])
CLASS_WEIGHTS, STORED = np.float32([0.5, 2, 1, 3]), np.float32([[0.1, -0.2, 0.3, 0], [1, 2, 0.5, 3]])


def same(function, *shapes):
    """For code that tensors and arrays both understand."""
    return function, function, *shapes


def relu(x):
    return np.maximum(x, 0)


def affine(x, weight, bias):
    return np.moveaxis(np.moveaxis(x, 1, -1) * weight + bias, -1, 1)


def assigned(key):
    def assign(x, value):
        out = x * 1
        out[key] = value
        return out

    return assign


def spread(x, w, stride, dilation, size):
    """A transposed convolution before its padding is cut: each input pixel adds a copy of the kernel."""
    out = np.zeros((len(x), w.shape[1], *size))
    for i, j, down, across in np.ndindex(*x.shape[2:], *w.shape[2:]):
        out[:, :, i * stride + down * dilation, j * stride + across * dilation] += x[..., i, j] @ w[..., down, across]
    return out


def stretched(x, axis, places):
    return np.apply_along_axis(lambda line: np.interp(places, np.arange(len(line)), line), axis, x)


def entropy(x, weight=1.0, ignored=-100, smoothing=0.0):
    """Each sample's loss, and its share of the mean's denominator."""
    chosen = np.eye(4)[LABELS] * (ignored != LABELS)[:, None]
    wanted = chosen * (1 - smoothing) + smoothing / 4 * chosen.sum(1, keepdims=True)
    return -(twins.log_softmax(x) * wanted * weight).sum(1), (chosen * weight).sum(1)


def mean_entropy(x, *settings):
    losses, shares = entropy(x, *settings)
    return losses.sum() / shares.sum()


def attended(query, key, value):
    return np.exp(twins.log_softmax(query @ key.mT / np.sqrt(query.shape[-1]), -1)) @ value


def recurred(x, input_weight, hidden_weight):
    states = [np.zeros((x.shape[1], len(hidden_weight)))]
    for step in x:
        states.append(np.tanh(step @ input_weight.T + states[-1] @ hidden_weight.T))
    return np.stack(states[1:])


def plain_recurrence(x, *weights):
    return Recurrent.apply(x, None, None, "RNN_TANH", False, None, tk.float32, *weights, None, None)[0]


def seeded(function):
    def call(x):
        tk.manual_seed(3)
        return function(x)

    return call


def dropped(function):
    return seeded(function), lambda x: x * seeded(function)(tk.ones(x.shape)).numpy(), IMAGES


class Polar(tk.autograd.Function):
    @staticmethod
    def forward(ctx, radius, angle):
        ctx.save_for_backward(radius, angle)
        return radius * angle.cos(), radius * angle.sin()

    @staticmethod
    def backward(ctx, to_x, to_y):
        radius, angle = ctx.saved_tensors
        return to_x * angle.cos() + to_y * angle.sin(), radius * (to_y * angle.cos() - to_x * angle.sin())


ARITHMETIC = {
    "add": same(lambda a, b: a + b, (2, 1, 4), (3, 1)),
    "add alpha": (lambda a, b: a.add(b, alpha=3), lambda a, b: a + 3 * b, MATRIX, ()),
    "subtract": same(lambda a, b: 1 - a - b, (4,), MATRIX),
    "subtract alpha": (lambda a, b: tk.sub(a, b, alpha=3), lambda a, b: a - 3 * b, MATRIX, MATRIX),
    "multiply": same(lambda a, b: -a * b * a * 2, IMAGES, (4, 1, 1)),
    "divide": same(lambda a, b: a / b + 2 / a, MATRIX, (3, 1)),
    "remainder": same(lambda a, b: a * 3.1 % b + a % 0.37, MATRIX, (4,)),
    "whole powers": same(lambda x: x**0 + x**1 + x**2 + x**5 + x**-2, MATRIX),
    "other powers": same(lambda a, b: abs(a) ** b + 2**b + abs(a) ** 0.5 + abs(a) ** 1.7, MATRIX, (4,)),
    "exp": (tk.exp, np.exp, MATRIX),
    "log": (lambda x: x.abs().log(), lambda x: np.log(abs(x)), MATRIX),
    "log1p": (lambda x: x.square().log1p(), lambda x: np.log1p(x * x), MATRIX),
    "sqrt": (lambda x: x.abs().sqrt() + x.abs().rsqrt(), lambda x: abs(x) ** 0.5 + abs(x) ** -0.5, MATRIX),
    "sin": (tk.sin, np.sin, MATRIX),
    "cos": (tk.cos, np.cos, ()),
    "expm1": (tk.expm1, np.expm1, MATRIX),
    "log10": (lambda x: x.abs().log10(), lambda x: np.log10(abs(x)), MATRIX),
    "erf": (tk.erf, np.vectorize(math.erf), MATRIX),
    "erfc": (tk.erfc, np.vectorize(math.erfc), MATRIX),
    "atan2": (tk.atan2, np.arctan2, MATRIX, (4,)),
    "where": (lambda a, b: tk.where(MASK, a, b), lambda a, b: np.where(MASK, a, b), BLOCK, (4,)),
    "masked_fill": (lambda x: x.masked_fill(MASK, 5), lambda x: np.where(MASK, 5, x), BLOCK),
    "maximum": (tk.maximum, np.maximum, MATRIX, (4,)),
    "minimum": (tk.min, np.minimum, (3, 1), MATRIX),
    "clamp": same(lambda x: x.clip(-0.5, 0.75), MATRIX),
    "clamp to tensors": same(lambda x, low, high: x.clip(low, high), BLOCK, (4,), (3, 1)),
    "function": (lambda r, a: tk.stack(Polar.apply(r, a)), lambda r, a: r * [np.cos(a), np.sin(a)], (), MATRIX),
}

REDUCTIONS = {
    "sum": same(lambda x: x.sum(), IMAGES),
    "sum apart": same(lambda x: x.sum((0, -1)), IMAGES),
    "mean": (lambda x: x.mean(1, True), lambda x: x.mean(1, keepdims=True), IMAGES),
    "var": (lambda x: x.var(1), lambda x: x.var(1, ddof=1), BLOCK),
    "std": (lambda x: x.std((0, 2), correction=0), lambda x: x.std((0, 2)), BLOCK),
    "norm": (tk.norm, np.linalg.norm, MATRIX),
    **{
        f"norm {p}": (lambda x, p=p: x.norm(p, 1), lambda x, p=p: np.linalg.norm(x, p, 1), MATRIX)
        for p in (1, 3, np.inf)
    },
    "logsumexp": (lambda x: x.logsumexp(1), lambda x: np.log(np.exp(x).sum(1)), BLOCK),
    "cumsum": same(lambda x: x.cumsum(1), BLOCK),
    "max and min": same(lambda x: x.max() - 2 * x.min(), BLOCK),
    "amin": (lambda x: x.amin((0, 2)), lambda x: x.min((0, 2)), BLOCK),
    "max along": (lambda x: x.max(1).values + x.min(1)[0] * 2, lambda x: x.max(1) + x.min(1) * 2, BLOCK),
    "sort": (lambda x: x.sort(1).values, lambda x: np.sort(x, 1), BLOCK),
    "topk": (lambda x: x.topk(2).values, lambda x: np.sort(x)[..., :1:-1], BLOCK),
}

SHAPES = {
    "view": (lambda x: x.view(8, -1), lambda x: x.reshape(8, -1), IMAGES),
    "flatten": (lambda x: x.flatten(1).unflatten(1, (6, -1)), lambda x: x.reshape(2, 6, 20), IMAGES),
    "squeeze": (lambda x: x.squeeze().unsqueeze(-1).squeeze(0), lambda x: x.reshape(3, 2, 1), (1, 3, 1, 2)),
    "permute": (lambda x: x.permute(2, 0, 1).contiguous(), lambda x: x.transpose(2, 0, 1), BLOCK),
    "transpose": same(lambda x: x.T.mT, BLOCK),
    "movedim": (lambda x: x.movedim(-1, 1), lambda x: np.moveaxis(x, -1, 1), IMAGES),
    "expand": (lambda x: x.expand(2, -1, 4), lambda x: np.broadcast_to(x, BLOCK), (3, 1)),
    "repeat": (lambda x: x.repeat(2, 1, 3), lambda x: np.tile(x, (2, 1, 3)), MATRIX),
    "cat": (lambda *parts: tk.cat(parts, 1), lambda *parts: np.hstack(parts), IMAGES, (2, 0, 5, 6), (2, 1, 5, 6)),
    "stack": (lambda a, b: tk.stack([a, b, a], -1), lambda a, b: np.stack([a, b, a], -1), MATRIX, MATRIX),
    "split": (lambda x: tk.cat(x.split([1, 3], 1)[::-1], 1), lambda x: np.roll(x, -1, 1), MATRIX),
    "chunk": (lambda x: x.chunk(2)[1] * x.unbind(0)[0], lambda x: x[2:] * x[0], MATRIX),
    "flip": (lambda x: x.flip([0, 2]), lambda x: np.flip(x, (0, 2)), BLOCK),
    "pad": (
        lambda x: F.pad(x, (1, 2, -1, 0), value=3),
        lambda x: np.pad(x[1:], ((0, 0), (1, 2)), constant_values=3),
        MATRIX,
    ),
    **{
        f"pad {ours}": (lambda x, m=ours: F.pad(x, (2,) * 4, m), lambda x, m=theirs: np.pad(x, 2, m), MATRIX)
        for ours, theirs in {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}.items()
    },
    "slices": same(lambda x: x[1, ::-2, None, ..., 1:], IMAGES),
    "one value": same(lambda x: x[1, -1], MATRIX),
    "repeated indices": same(lambda x: x[[0, 0, 1], :, [2, 2, 4]], IMAGES),
    "mask": same(lambda x: x[:, MASK], BLOCK),
    "assign slice": same(assigned(np.s_[:, 1:]), BLOCK, (4,)),
    "assign row": same(assigned(1), MATRIX, (1, 4)),
    "assign mask": same(assigned(MASK), MATRIX, ()),
    "assign indices": same(assigned(([2, 0], [1, 3])), MATRIX, (2,)),
    "gather": (lambda x: x.gather(1, PICKS), lambda x: np.take_along_axis(x, PICKS, 1), MATRIX),
    "index_select": (lambda x: x.index_select(1, [3, 3, 0]), lambda x: x[:, [3, 3, 0]], MATRIX),
    "index_add": (
        lambda x, rows: x.index_add(0, [2, 0, 2], rows),
        lambda x, rows: x + np.eye(3)[:, [2, 0, 2]] @ rows,
        *(MATRIX, MATRIX),
    ),
    "triangles": (lambda x: x.tril(-1) + 2 * x.triu(1), lambda x: np.tril(x, -1) + 2 * np.triu(x, 1), BLOCK),
    "embedding": (lambda x: F.embedding(PICKS, x), lambda x: x[PICKS], (5, 3)),
}

PRODUCTS = {
    **{
        f"{a} @ {b}": same(lambda a, b: a @ b, a, b)
        for a in ((4,), MATRIX, (2, 1, 3, 4), (0, 4))
        for b in ((4,), (4, 2), (3, 4, 2))
    },
    "linear": (F.linear, lambda x, w, b: x @ w.T + b, BLOCK, (5, 4), (5,)),
    "linear relu": (
        lambda *given: fused_linear(*given, Epilogue(rectifier=RELU)),
        lambda x, w, b: relu(x @ w.T + b),
        (4,),
        (5, 4),
        (5,),
    ),
    "conv": (
        lambda x, w, b: F.conv2d(x, w, b, (2, 1), (1, 2), (1, 2), 2),
        lambda x, w, b: affine(twins.conv(x, w, 2, Axis(5, 3, 2, 1, 1, 1), Axis(6, 2, 1, 2, 2, 2)), 1, b),
        *(IMAGES, (6, 2, 3, 2), (6,)),
    ),
    "conv1d": (
        lambda x, w, b: F.conv1d(x, w, b, 2, 1),
        lambda x, w, b: affine(
            twins.conv(x[:, :, None], w[:, :, None], 1, Axis(1, 1, 1, 1, 0, 0), Axis(4, 3, 2, 1, 1, 1))[:, :, 0], 1, b
        ),
        *(BLOCK, (5, 3, 3), (5,)),
    ),
    "conv_transpose": (
        lambda x, w, b: F.conv_transpose2d(x, w, b, 2, 1, 1),
        lambda x, w, b: affine(spread(x, w, 2, 1, (8, 7))[:, :, 1:-1, 1:], 1, b)[..., :5],
        *((2, 4, 3, 3), (4, 3, 3, 2), (3,)),
    ),
    "conv_transpose padded by a stride": (
        lambda x, w: F.conv_transpose2d(x, w, output_padding=1, dilation=2),
        lambda x, w: spread(x[None], w, 1, 2, (6, 7))[0],
        *(BLOCK, (2, 3, 2, 2)),
    ),
    "conv same, unbatched, relu": (
        lambda x, w: fused_conv(2, x, w, None, (1, 1), "same", (1, 1), 1, Epilogue(rectifier=RELU)),
        lambda x, w: relu(twins.conv(x[None], w, 1, Axis(3, 2, 1, 1, 0, 1), Axis(4, 3, 1, 1, 1, 1)))[0],
        *(BLOCK, (3, 2, 2, 3)),
    ),
}

# With ceil_mode, a last window hangs over the right edge.
OVERHANGING = Axis(5, 3, 2, 1, 1, 1), Axis(6, 3, 2, 1, 1, 2)
HALVING = Axis(5, 2, 2, 1, 0, 0), Axis(6, 2, 2, 1, 0, 0)
LAYERS = {
    "relu": (F.relu, relu, MATRIX),
    "relu6": (lambda x: F.relu6(x * 5), lambda x: np.clip(x * 5, 0, 6), MATRIX),
    "leaky_relu": (lambda x: F.leaky_relu(x, 0.2), lambda x: np.maximum(x, 0.2 * x), MATRIX),
    "tanh": (F.tanh, np.tanh, MATRIX),
    "sigmoid": (F.sigmoid, twins.sigmoid, MATRIX),
    "silu": (F.silu, lambda x: x * twins.sigmoid(x), MATRIX),
    "gelu": (F.gelu, twins.gelu, MATRIX),
    "tanh gelu": (lambda x: F.gelu(x, "tanh"), twins.tanh_gelu, MATRIX),
    "softmax": (lambda x: x.softmax(0), lambda x: np.exp(twins.log_softmax(x, 0)), BLOCK),
    "log_softmax": (lambda x: x.log_softmax(-2), lambda x: twins.log_softmax(x, 1), BLOCK),
    "dropout": dropped(lambda x: F.dropout(x, 0.3)),
    "dropout2d": dropped(F.dropout2d),
    "max_pool": (
        lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        lambda x: twins.windows(x, *OVERHANGING, -np.inf).max(0),
        IMAGES,
    ),
    "max_pool relu": (
        lambda x: fused_max_pool(2, x, (2, 2), None, (0, 0), (1, 1), False, True),
        lambda x: relu(twins.windows(x, *HALVING, 0).max(0)),
        IMAGES,
    ),
    "avg_pool": (
        lambda x: F.avg_pool2d(x, 2, divisor_override=3),
        lambda x: twins.windows(x, *HALVING, 0).sum(0) / 3,
        IMAGES,
    ),
    "avg_pool inside": (
        lambda x: F.avg_pool2d(x, 3, 2, 1, True, False),
        lambda x: np.nanmean(twins.windows(x, *OVERHANGING, np.nan), 0),
        IMAGES,
    ),
    "max_pool1d": (lambda x: F.max_pool1d(x, 2), lambda x: x.reshape(2, 3, 2, 2).max(3), BLOCK),
    "avg_pool1d": (lambda x: F.avg_pool1d(x, 2), lambda x: x.reshape(3, 2, 2).mean(2), MATRIX),
    "adaptive_avg_pool1d": (lambda x: F.adaptive_avg_pool1d(x, 1), lambda x: x.mean(2, keepdims=True), BLOCK),
    "nearest": (lambda x: F.interpolate(x, scale_factor=(2, 3)), lambda x: x.repeat(2, 2).repeat(3, 3), IMAGES),
    "bilinear": (
        lambda x: F.interpolate(x, (10, 3), mode="bilinear"),
        lambda x: stretched(stretched(x, 2, np.arange(10) / 2 - 0.25), 3, [0.5, 2.5, 4.5]),
        IMAGES,
    ),
    "linear, corners aligned": (
        lambda x: F.interpolate(x, 7, mode="linear", align_corners=True),
        lambda x: stretched(x, 2, np.linspace(0, 3, 7)),
        BLOCK,
    ),
    "adaptive_avg_pool": (
        lambda x: F.adaptive_avg_pool2d(x, (2, None)),
        lambda x: (x[:, :2] + x[:, 1:]) / 2,
        BLOCK,
    ),
    "batch_norm": (
        lambda x, w, b: F.batch_norm(x, None, None, w, b, True),
        lambda x, w, b: affine(twins.standardized(x, (0, 2, 3)), w, b),
        *(IMAGES, (4,), (4,)),
    ),
    "batch_norm stored, relu": (
        lambda x, w, b: fused_batch_norm(x, *tk.tensor(STORED), None, w, b, False, 0.1, 0.5, RELU),
        lambda x, w, b: relu((x - STORED[0]) / np.sqrt(STORED[1] + 0.5) * w + b),
        *(MATRIX, (4,), (4,)),
    ),
    "group_norm": (
        lambda x, w, b: F.group_norm(x, 2, w, b),
        lambda x, w, b: affine(twins.standardized(x.reshape(2, 2, -1), 2).reshape(x.shape), w, b),
        *((2, 4, 3), (4,), (4,)),
    ),
    "layer_norm": (
        lambda x, w, b: F.layer_norm(x, MATRIX, w, b),
        lambda x, w, b: twins.standardized(x, (1, 2)) * w + b,
        *(BLOCK, MATRIX, MATRIX),
    ),
    "rms_norm": (
        lambda x, w: F.rms_norm(x, (4,), w, 0.1),
        lambda x, w: x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.1) * w,
        *(BLOCK, (4,)),
    ),
    "attention": (F.scaled_dot_product_attention, attended, BLOCK, (2, 5, 4), (2, 5, 3)),
    "recurrence": (plain_recurrence, recurred, BLOCK, (3, 4), (3, 3)),
    "local_response_norm": (
        lambda x: F.local_response_norm(x, 2, 0.7, 0.6, 2),
        lambda x: twins.local_response(x, 2, 0.7, 0.6, 2),
        IMAGES,
    ),
    "normalize": (F.normalize, lambda x: x / np.linalg.norm(x, axis=1, keepdims=True), BLOCK),
}

LOSSES = {
    "cross_entropy": (lambda x: F.cross_entropy(x, LABELS), mean_entropy, MATRIX),
    "cross_entropy, all options": (
        lambda x: F.cross_entropy(x, LABELS, tk.tensor(CLASS_WEIGHTS), ignore_index=1, label_smoothing=0.2),
        lambda x: mean_entropy(x, CLASS_WEIGHTS, 1, 0.2),
        MATRIX,
    ),
    "cross_entropy by place": (
        lambda x: F.cross_entropy(x, LABELS[None], reduction="none"),
        lambda x: entropy(x[0].T)[0][None],
        (1, 4, 3),
    ),
    "soft cross_entropy": (F.cross_entropy, lambda x, y: -(twins.log_softmax(x) * y).sum(1).mean(), MATRIX, MATRIX),
    "nll": (lambda x: F.nll_loss(x, LABELS, reduction="sum"), lambda x: -x[range(3), LABELS].sum(), MATRIX),
    "mse": (F.mse_loss, lambda x, y: ((x[:, 0] - y) ** 2).mean(), (3, 1), (3,)),
    "l1": (lambda x, y: F.l1_loss(x, y, reduction="sum"), lambda x, y: abs(x - y).sum(), MATRIX, MATRIX),
    "huber": (
        lambda x, y: F.huber_loss(x, y, "none"),
        lambda x, y: np.where(abs(x - y) < 1, (x - y) ** 2 / 2, abs(x - y) - 0.5),
        *(MATRIX, MATRIX),
    ),
    "binary_cross_entropy": (
        lambda x, y, w: F.binary_cross_entropy_with_logits(x, y, w, pos_weight=tk.tensor(CLASS_WEIGHTS)),
        lambda x, y, w: (w * twins.binary_cross_entropy(x, y, CLASS_WEIGHTS)).mean(),
        *(MATRIX, MATRIX, (3, 1)),
    ),
}

CASES = ARITHMETIC | REDUCTIONS | SHAPES | PRODUCTS | LAYERS | LOSSES
