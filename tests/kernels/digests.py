"""Hashes of kernel results, to compare between thread counts and instruction sets."""

import hashlib

import numpy as np

import trainkit as tk
import trainkit.nn.functional as F
from tests.kernels.conversions import check_conversions
from tests.kernels.support import values
from trainkit import nn
from trainkit.kernels import activations, elementwise, random
from trainkit.kernels.conv import Convolution
from trainkit.kernels.epilogue import RELU, Epilogue
from trainkit.kernels.geometry import Axis
from trainkit.kernels.matmul import matmul
from trainkit.kernels.memory import BFLOAT16, FLOAT16, FLOAT32
from trainkit.kernels.reduce import sum_over
from trainkit.kernels.softmax import softmax


def digest(*arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def spread(*shape):
    """Values of all sizes, down to those that bfloat16 products flush."""
    return np.ldexp(
        values(*shape), -(np.arange(shape[0]) * 17 % 70).reshape(-1, *[1] * (len(shape) - 1)).astype(np.int32)
    )


def _convolution(batch, inputs, outputs, groups, axis, dtype=FLOAT32):
    plan = Convolution(batch, inputs, outputs, groups, axis, axis, dtype)
    padded = plan.prepare(spread(batch, inputs, axis.size, axis.size).astype(dtype))
    weight = values(outputs, inputs // groups, axis.kernel, axis.kernel)
    y = plan.forward(padded, weight, Epilogue(values(outputs), rectifier=RELU))
    return digest(y, plan.input_gradient(y, weight), plan.weight_gradient(padded, y))


def _attention():
    q, k, v = (
        tk.tensor(values(3, heads, length, 40), requires_grad=True) for heads, length in [(4, 75), *[(2, 141)] * 2]
    )
    tk.manual_seed(0)
    out = F.scaled_dot_product_attention(q, k, v, tk.tensor(values(75, 141)), 0.2, is_causal=True, enable_gqa=True)
    out.backward(out.detach())
    return digest(*(item.numpy() for item in (out, q.grad, k.grad, v.grad)))


def _recurrent(kind):
    tk.manual_seed(0)
    layer, x = kind(19, 70, 2, bidirectional=True), tk.tensor(values(9, 23, 19), requires_grad=True)
    out = layer(x)[0]
    out.backward(out.detach())
    return digest(out.numpy(), *(item.grad.numpy() for item in (x, *layer.parameters())))


def digests():
    x = values(11, 37, 15, 17)
    return {
        "matmul": digest(matmul(values(131, 601), values(601, 277, layout="reversed_axes"), Epilogue(values(277)))),
        "split sum": digest(matmul(values(19, 5000), values(5000, 50), weight_gradient=True)),
        "convolution": _convolution(9, 35, 41, 1, Axis(17, 3, 1, 1, 1, 1)),
        "grouped": _convolution(5, 6, 38, 2, Axis(23, 5, 2, 2, 3, 2)),
        "depthwise": _convolution(9, 37, 37, 37, Axis(17, 3, 1, 1, 1, 1)),
        "bfloat16 in pairs": _convolution(6, 34, 20, 1, Axis(19, 3, 2, 1, 1, 1), BFLOAT16),
        "bfloat16 with no pairs": _convolution(5, 3, 21, 1, Axis(19, 3, 2, 1, 1, 1), BFLOAT16),
        "tiny bfloat16": digest(matmul(spread(70, 600).astype(BFLOAT16), spread(70, 600).T)),
        "float16": digest(matmul(spread(70, 601).astype(FLOAT16), spread(70, 601).T)),
        "attention": _attention(),
        "lstm": _recurrent(nn.LSTM),
        "gru": _recurrent(nn.GRU),
        "conversions": check_conversions(),
        "sums": digest(sum_over(x, (0, 2, 3)), sum_over(x, (0, 1, 2, 3))),
        "functions": digest(activations.gelu(x), elementwise.power(abs(x), x), softmax(x, True)),
        "normal": digest(random.normal(random.Stream(1, 2), x.shape, 0, 1)),
    }
