"""Norms of vectors and matrices, and other linear algebra, under PyTorch's names."""

from trainkit.ops.linear_algebra import cross, matrix_norm, norm, vector_norm

__all__ = ["cross", "matrix_norm", "norm", "vector_norm"]
