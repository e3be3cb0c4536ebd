"""Naive float64 forms of the kernels."""

import itertools
import math

import numpy as np

from tests.kernels.support import wide


def _under_tap(axis, tap):
    """The positions of the padded input that one tap reads."""
    count = len(range(0, axis.before + axis.size + axis.after - axis.dilation * (axis.kernel - 1), axis.stride))
    return tap * axis.dilation + axis.stride * np.arange(count)


def _padded(x, down, across, filler=0.0):
    widths = (0, 0), (0, 0), (down.before, down.after), (across.before, across.after)
    return np.pad(wide(x), widths, constant_values=filler)


def _taps(down, across):
    for i, j in itertools.product(range(down.kernel), range(across.kernel)):
        yield i, j, (..., _under_tap(down, i)[:, None], _under_tap(across, j))


def _unpadded(x, down, across):
    return x[..., down.before : down.before + down.size, across.before : across.before + across.size]


def _grouped(x, groups, axis):
    return wide(x).reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])


def conv(x, weight, groups, down, across):
    padded, kernels = _grouped(_padded(x, down, across), groups, 1), _grouped(weight, groups, 0)
    y = sum(np.einsum("ngchw,goc->ngohw", padded[at], kernels[..., i, j]) for i, j, at in _taps(down, across))
    return y.reshape(len(x), len(weight), *y.shape[-2:])


def conv_gradients(x, weight, grad, groups, down, across):
    padded, kernels = _grouped(_padded(x, down, across), groups, 1), _grouped(weight, groups, 0)
    grad, to_input, to_weight = _grouped(grad, groups, 1), np.zeros(padded.shape), np.zeros(kernels.shape)
    for i, j, at in _taps(down, across):
        to_input[at] += np.einsum("ngohw,goc->ngchw", grad, kernels[..., i, j])
        to_weight[..., i, j] = np.einsum("ngohw,ngchw->goc", grad, padded[at])
    return _unpadded(to_input, down, across).reshape(x.shape), to_weight.reshape(weight.shape)


def windows(x, down, across, filler):
    """What each tap reads, along a new first axis."""
    padded = _padded(x, down, across, filler)
    return np.stack([padded[at] for _, _, at in _taps(down, across)])


def max_pool_gradient(x, grad, down, across):
    winners, out = windows(x, down, across, -np.inf).argmax(0), np.zeros(_padded(x, down, across).shape)
    for tap, (_, _, at) in enumerate(_taps(down, across)):
        out[at] += np.where(winners == tap, grad, 0)
    return _unpadded(out, down, across)


def standardized(x, axes, eps=1e-5):
    return (wide(x) - wide(x).mean(axes, keepdims=True)) / np.sqrt(wide(x).var(axes, keepdims=True) + eps)


def standardized_gradient(x, grad, axes, eps=1e-5):
    y, grad = standardized(x, axes, eps), wide(grad)
    centered = grad - grad.mean(axes, keepdims=True) - y * (grad * y).mean(axes, keepdims=True)
    return centered / np.sqrt(wide(x).var(axes, keepdims=True) + eps)


def local_response(x, size, alpha, beta, k):
    """It takes complex values too, so that a complex step gives its derivative."""
    squares = [(x[:, max(c - size // 2, 0) : c + (size + 1) // 2] ** 2).sum(1) for c in range(x.shape[1])]
    return x * (k + alpha * np.stack(squares, 1) / size) ** -beta


def log_softmax(x, axis=-1):
    shifted = wide(x) - wide(x).max(axis, keepdims=True, initial=-np.inf)
    with np.errstate(divide="ignore"):
        return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -wide(x)))


def gelu(x):
    return x * np.vectorize(math.erfc, [float])(-x / math.sqrt(2)) / 2


def tanh_gelu(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def binary_cross_entropy(logit, target, positive_weight):
    return positive_weight * target * np.logaddexp(0, -logit) + (1 - target) * np.logaddexp(0, logit)


def philox(key, stream, position):
    """The four 32-bit words of one block."""
    word = 2**32
    x = [position % word, position // word % word, stream % word, stream // word % word]
    for turn in range(10):
        first, second = divmod(0xD2511F53 * x[0], word), divmod(0xCD9E8D57 * x[2], word)
        keys = (key + turn * 0x9E3779B9) % word, (key // word + turn * 0xBB67AE85) % word
        x = [second[0] ^ x[1] ^ keys[0], second[1], first[0] ^ x[3] ^ keys[1], first[1]]
    return x


def uniform(stream, count):
    """Each run of 64 values is word 0 of 16 blocks, then their word 1, and so on."""
    blocks = np.array([philox(*stream, position) for position in range(-(-count // 64) * 16)], np.int64)
    return (blocks.reshape(-1, 16, 4).transpose(0, 2, 1).ravel()[:count] >> 8) / 2**24
