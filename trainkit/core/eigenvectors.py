"""Eigenvectors by Jacobi's rotations, which need only operations that IEEE 754 rounds alike on every CPU.

LAPACK is faster, but its bits vary with the CPU and the library's build.
"""

import itertools
import math

import numpy as np

from trainkit.core.dtypes import NDArray

_MOST_SWEEPS = 50  # convergence is quadratic, and takes about ten
_NEGLIGIBLE = 1e-14  # as a share of the largest entry


def symmetric_eigen(matrix: NDArray) -> tuple[NDArray, NDArray]:
    """Return a small symmetric matrix's eigenvalues, from the largest down, and its unit eigenvectors as rows."""
    rest, vectors = np.array(matrix, np.float64), np.eye(len(matrix))
    negligible = _NEGLIGIBLE * np.abs(rest).max()
    for _ in range(_MOST_SWEEPS):
        is_diagonal = True
        for i, j in itertools.combinations(range(len(rest)), 2):
            if abs(rest[i, j]) > negligible:
                is_diagonal = False
                cosine, sine = _rotation(float(rest[i, i]), float(rest[j, j]), float(rest[i, j]))
                for rows in rest, rest.T, vectors:
                    rows[i], rows[j] = cosine * rows[i] - sine * rows[j], sine * rows[i] + cosine * rows[j]
        if is_diagonal:
            break
    order = np.argsort(-rest.diagonal(), kind="stable")
    return rest.diagonal()[order], vectors[order]


def _rotation(first: float, second: float, between: float) -> tuple[float, float]:
    """Return the cosine and the sine of the smaller rotation that makes a symmetric 2 x 2 matrix diagonal."""
    cotangent = (second - first) / (2 * between)  # of twice the angle
    tangent = math.copysign(1, cotangent) / (abs(cotangent) + math.sqrt(cotangent * cotangent + 1))
    cosine = 1 / math.sqrt(tangent * tangent + 1)
    return cosine, tangent * cosine
