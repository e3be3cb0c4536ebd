"""The arithmetic of the Muon optimizer, which brings all singular values of a matrix near 1 by products alone."""

import math

from trainkit.kernels.elementary import flush
from trainkit.kernels.elementwise import divide, elementwise
from trainkit.kernels.layout import contiguous
from trainkit.kernels.matmul import matmul
from trainkit.kernels.memory import NDArray
from trainkit.kernels.reduce import row_sums
from trainkit.kernels.simd.vector import Vector, fma


@elementwise
def weighted_sum(first: Vector, second: Vector, first_factor: float, second_factor: float) -> Vector:
    return flush(fma(first, first_factor, second * second_factor))


def frobenius_norm(x: NDArray) -> float:
    """Return the root of the sum of all squares, which are added in the same order however x lies in memory."""
    return math.sqrt(row_sums(contiguous(x), 1, x.size, squares=True)[0])


def orthogonalized(matrix: NDArray, coefficients: tuple[float, ...], steps: int, eps: float) -> NDArray:
    """Scale a float32 matrix to a norm of 1, and `steps` times turn each singular value s into a s + b s^3 + c s^5."""
    a, b, c = coefficients
    is_tall = matrix.shape[0] > matrix.shape[1]  # the Gram matrix is cheaper along the shorter side
    x = contiguous(matrix.T if is_tall else matrix)
    x = divide(x, max(frobenius_norm(x), eps))
    for _ in range(steps):
        gram = matmul(x, x.T)
        x = weighted_sum(x, matmul(weighted_sum(gram, matmul(gram, gram), b, c), x), a, 1.0)
    return x.T if is_tall else x
