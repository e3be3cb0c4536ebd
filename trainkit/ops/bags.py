"""An embedding bag looks up several vectors and joins them into one, as a model of a text's words does."""

import math
from typing import Annotated, Any

import numpy as np

from trainkit.core.dtypes import NDArray, float32
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import ArgumentError, InputError, ShapeError
from trainkit.ops.declaration import public
from trainkit.ops.indexing import embedding, whole_numbers
from trainkit.ops.inputs import check_shape
from trainkit.ops.pointwise import where
from trainkit.ops.shape import cat
from trainkit.support.arguments import Flag, Number, one_of, only

BagMode = Annotated[str, one_of("sum", "mean", "max")]
NoMaxNorm = Annotated[Any, only(None, "vectors are not renormalised")]
NoScaling = Annotated[bool, only(False, "gradients are not scaled")]
Dense = Annotated[bool, only(False, "gradients are dense")]


def _joined(vectors: Tensor, counted: Tensor, mode: str) -> Tensor:
    """Join the `counted` ones of vectors (bags, length, size). A bag with none gives zeros."""
    counted = counted.unsqueeze(-1)
    if mode == "max" and vectors.shape[1]:
        return where(counted.any(1), where(counted, vectors, -math.inf).max(1).values, 0.0)
    total = where(counted, vectors, 0.0).sum(1)
    return total / counted.sum(1).clamp(min=1) if mode == "mean" else total


def _edges(offsets: Any, count: int, include_last_offset: bool) -> NDArray:
    """Return where each bag starts, and where the last one ends."""
    starts = whole_numbers("EmbeddingBag", "offsets", offsets)._read("EmbeddingBag with offsets")
    edges = starts if include_last_offset else np.append(starts, count)
    if starts.ndim != 1 or not edges.size or (starts.size and edges[0]) or (np.diff(edges, append=count) < 0).any():
        raise InputError(f"EmbeddingBag takes a vector of offsets that start at 0 and rise to at most {count}")
    return edges


def _joined_between(vectors: Tensor, counted: Tensor, edges: NDArray, mode: str) -> Tensor:
    """Join bags of any lengths. Those of like lengths are padded together, so that one long bag costs little."""
    lengths = np.diff(edges)
    sizes = np.frexp(lengths)[1]  # the number of binary digits
    parts = [vectors[:0]]
    for size in np.unique(sizes):
        bags = np.flatnonzero(sizes == size)
        steps = np.arange(lengths[bags].max())
        is_real = steps < lengths[bags, None]
        places = np.where(is_real, edges[bags, None] + steps, 0)
        parts.append(_joined(embedding(places, vectors), counted[places] & is_real, mode))
    return cat(parts)[np.argsort(np.argsort(sizes, kind="stable"))]


@public("F")
def embedding_bag(
    input: Any,
    weight: Tensor,
    offsets: Any = None,
    max_norm: NoMaxNorm = None,
    norm_type: Number = 2.0,
    scale_grad_by_freq: NoScaling = False,
    mode: BagMode = "mean",
    sparse: Dense = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: Flag = False,
    padding_idx: int | None = None,
) -> Tensor:
    """Look up rows of `weight` for each bag of indices, and take their "sum", "mean" or "max": (bags, length).

    The input is (bags, indices), or one vector in which `offsets` says where each bag starts. Indices equal to
    `padding_idx` do not count. `per_sample_weights` has the input's shape, and scales the rows of a sum.
    """
    indices = whole_numbers("EmbeddingBag", "indices", input)
    if indices.ndim != (2 if offsets is None else 1):
        raise ShapeError("EmbeddingBag takes (bags, indices), or a vector with offsets; got shape ", indices.shape)
    vectors = embedding(indices, weight, padding_idx).to(float32)
    if per_sample_weights is not None:
        if mode != "sum":
            raise ArgumentError("EmbeddingBag", {"per_sample_weights": f"needs the mode 'sum', got {mode!r}"})
        check_shape("EmbeddingBag", "per_sample_weights", as_tensor(per_sample_weights), indices.shape)
        vectors = vectors * as_tensor(per_sample_weights).unsqueeze(-1)
    counted = indices != (-1 if padding_idx is None else padding_idx % len(weight))
    if offsets is None:
        return _joined(vectors, counted, mode).to(weight.dtype)
    return _joined_between(vectors, counted, _edges(offsets, len(indices), include_last_offset), mode).to(weight.dtype)
