"""These ops read and write the diagonals of matrices. An offset of 0 is the main diagonal, and 1 the next one up."""

import itertools
from typing import Any, Unpack

import numpy as np

from trainkit.core import strides
from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor
from trainkit.errors import ShapeError
from trainkit.ops.creation import OptionsWithDType, tensor
from trainkit.ops.declaration import public
from trainkit.ops.indexing import tied_copy_at
from trainkit.ops.inputs import axis_of
from trainkit.ops.shape import cat, pad


def _places(rows: int, columns: int, offset: int) -> tuple[NDArray, NDArray]:
    top, left = max(-offset, 0), max(offset, 0)
    along = np.arange(min(rows - top, columns - left))
    return top + along, left + along


def _check_matrix(owner: str, input: Tensor) -> None:
    if input.ndim != 2:
        raise ShapeError(f"{owner} takes a matrix, got shape {input.shape}; for a batch, use diagonal")


@public("tk", "Tensor")
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """Return a view of a diagonal of the matrices along `dim1` and `dim2`. It replaces them by one last dim."""
    if input.ndim < 2 or axis_of(dim1, input.ndim) == axis_of(dim2, input.ndim):
        raise ShapeError(f"diagonal takes two different dims, got {dim1} and {dim2} of shape {input.shape}")
    matrices = input.movedim((dim1, dim2), (-2, -1))
    rows, columns = _places(matrices.shape[-2], matrices.shape[-1], offset)
    nominal = strides.of_diagonal(matrices.shape, matrices._strides, len(rows))
    return tied_copy_at(matrices, (..., rows, columns), nominal)


@public("tk", "Tensor")
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Return square matrices along `dim1` and `dim2` that have the input's last dim on a diagonal, and else zeros."""
    if not input.ndim:
        raise ShapeError("diag_embed takes a vector or a batch of them, got a single number")
    size = input.shape[-1] + abs(offset)
    matrices = input.new_zeros(*input.shape[:-1], size, size)
    matrices[..., *_places(size, size, offset)] = input
    return matrices.movedim((-2, -1), (dim1, dim2)).contiguous()


@public("tk", "Tensor")
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """Return a copy of a matrix's diagonal, or the matrix that has a vector as its diagonal."""
    if input.ndim == 1:
        return diag_embed(input, diagonal)
    _check_matrix("diag", input)
    return input[_places(input.shape[0], input.shape[1], diagonal)]


@public("tk", "Tensor")
def trace(input: Tensor) -> Tensor:
    """Return the sum of a matrix's diagonal."""
    _check_matrix("trace", input)
    return diag(input).sum()


@public("Tensor")
def fill_diagonal_(input: Tensor, fill_value: Any) -> Tensor:
    """Set the main diagonal of this matrix to a number, and return the matrix."""
    _check_matrix("fill_diagonal_", input)
    input[_places(input.shape[0], input.shape[1], 0)] = fill_value
    return input


@public("tk")
def block_diag(*tensors: Tensor) -> Tensor:
    """Return a matrix that has these matrices along its diagonal, and else zeros. A vector counts as a row."""
    if any(part.ndim > 2 for part in tensors):
        raise ShapeError(f"block_diag takes matrices, got shapes {[part.shape for part in tensors]}")
    blocks = [part.reshape((1, 1, *part.shape)[-2:]) for part in tensors]
    edges = [0, *itertools.accumulate(block.shape[1] for block in blocks)]
    return cat([pad(block, (edges[i], edges[-1] - edges[i + 1])) for i, block in enumerate(blocks)])


@public("tk")
def tril_indices(row: int, col: int, offset: int = 0, **options: Unpack[OptionsWithDType]) -> Tensor:
    """Return the rows and the columns, as (2, count), of the places that `tril` keeps in a matrix of this size."""
    return tensor(np.stack(np.tril_indices(row, offset, col)), **options)


@public("tk")
def triu_indices(row: int, col: int, offset: int = 0, **options: Unpack[OptionsWithDType]) -> Tensor:
    """Return the rows and the columns, as (2, count), of the places that `triu` keeps in a matrix of this size."""
    return tensor(np.stack(np.triu_indices(row, offset, col)), **options)
