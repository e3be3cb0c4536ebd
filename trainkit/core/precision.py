"""Which dtype products are computed in."""

from trainkit.core.dtypes import DType, NDArray, promote


def product_dtype(*operands: NDArray) -> DType:
    """The dtype of a convolution's or a matrix product's operands and result."""
    return promote(*operands)
