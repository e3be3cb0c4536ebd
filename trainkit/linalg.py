"""Norms, inverses and determinants, under PyTorch's names."""

from trainkit.ops.elimination import LinAlgError, cholesky, det, inv, slogdet, solve
from trainkit.ops.linear_algebra import cross, matrix_norm, norm, vector_norm

__all__ = ["LinAlgError", "cholesky", "cross", "det", "inv", "matrix_norm", "norm", "slogdet", "solve", "vector_norm"]
