"""Hashes of kernel results, to compare between thread counts and instruction sets."""

import hashlib

from tests.kernels.support import values
from trainkit.kernels import activations, elementwise, random
from trainkit.kernels.conv import Axis, convolution
from trainkit.kernels.matmul import matmul
from trainkit.kernels.reduce import sum_over
from trainkit.kernels.softmax import softmax


def digest(*arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def _convolution(batch, inputs, outputs, groups, axis):
    plan = convolution(batch, inputs, outputs, groups, axis, axis)
    padded = plan.pad(values(batch, inputs, axis.size, axis.size))
    weight = values(outputs, inputs // groups, axis.kernel, axis.kernel)
    y = plan.forward(padded, weight, values(outputs), True)
    return digest(y, plan.input_gradient(y, weight), plan.weight_gradient(padded, y))


def digests():
    x = values(11, 37, 15, 17)
    return {
        "matmul": digest(matmul(values(131, 601), values(601, 277, layout="reversed_axes"), values(277))),
        "split sum": digest(matmul(values(19, 5000), values(5000, 50), weight_gradient=True)),
        "convolution": _convolution(9, 35, 41, 1, Axis(17, 3, 1, 1, 1, 1)),
        "grouped": _convolution(5, 6, 38, 2, Axis(23, 5, 2, 2, 3, 2)),
        "depthwise": _convolution(9, 37, 37, 37, Axis(17, 3, 1, 1, 1, 1)),
        "sums": digest(sum_over(x, (0, 2, 3)), sum_over(x, (0, 1, 2, 3))),
        "functions": digest(activations.gelu(x), elementwise.power(abs(x), x), softmax(x, True)),
        "normal": digest(random.normal(random.Stream(1, 2), x.shape, 0, 1)),
    }
