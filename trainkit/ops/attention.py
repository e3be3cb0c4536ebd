"""Attention mixes values by how well their keys match each query."""

import math
from typing import Any

import numpy as np

from trainkit.core import strides
from trainkit.core.dtypes import FLOATS, DType, NDArray, Shape, boolean, cast, float32
from trainkit.core.precision import product_dtype
from trainkit.core.random import rng
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import ShapeError
from trainkit.kernels import attention as kernels
from trainkit.kernels.random import Stream
from trainkit.ops.declaration import public
from trainkit.ops.inputs import float_input
from trainkit.support.arguments import Flag, Probability

_OWNER = "scaled_dot_product_attention"
_WITH_POSITIONS = range(2, 33)


class Attention(Op):
    """This op attends with (batch, heads, length, depth) arrays. It computes in float32, and rounds to `dtype`."""

    stride_rule = strides.like_first

    def forward(
        self, q: NDArray, k: NDArray, v: NDArray, mask: Any, scale: float, is_causal: bool, dropout: float, dtype: DType
    ) -> NDArray:
        q, k, v = cast(q, float32), cast(k, float32), cast(v, float32)
        mask = mask if mask is None or mask.dtype == boolean else cast(mask, float32)
        self.settings = kernels.Settings(scale, is_causal, dropout, rng().stream() if dropout else Stream(0, 0))
        out, statistics = kernels.attend(q, k, v, mask, self.settings)
        self.saved = q, k, v, mask, out, statistics
        return cast(out, dtype)

    def backward(self, grad: NDArray) -> Gradients:
        q, k, v, mask, out, statistics = self.saved
        grad = cast(grad, float32)
        return kernels.attention_gradients(q, k, v, mask, out, statistics, grad, self.settings, self.needs[3])


@public("F")
def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: Probability = 0.0,
    is_causal: Flag = False,
    scale: float | None = None,
    enable_gqa: Flag = False,
) -> Tensor:
    """Return softmax(query @ key.mT * scale + attn_mask) @ value, in memory that is linear in the length.

    The shapes are query (..., heads, L, E), key (..., heads, S, E) and value (..., heads, S, Ev), and the result is
    (..., heads, L, Ev). `scale` defaults to 1 / sqrt(E). `attn_mask` broadcasts to (..., heads, L, S), and holds floats
    to add, or booleans that are True where a query may attend. With `is_causal`, query i sees only the keys up to i.
    A query with no key to attend to gives zeros. `dropout_p` zeroes that share of the weights, in evaluation too.
    With `enable_gqa`, key and value may have fewer heads, each of which serves a run of the query's.
    """
    q, k, v = (float_input(_OWNER, x, *_WITH_POSITIONS, layout="(..., length, depth)") for x in (query, key, value))
    leading, key_leading = _leading_shapes(q.shape, k.shape, v.shape, enable_gqa)
    mask = None if attn_mask is None else _checked_mask(as_tensor(attn_mask), (*leading, q.shape[-2], k.shape[-2]))
    if mask is not None and len(leading) > 2:
        mask = _with_four_dims(mask, leading)
    scale = 1 / math.sqrt(max(q.shape[-1], 1)) if scale is None else float(scale)
    operands = _with_four_dims(q, leading), _with_four_dims(k, key_leading), _with_four_dims(v, key_leading)
    out = Attention.apply(*operands, mask, scale, is_causal, dropout_p, product_dtype(q._array, v._array))
    return out if len(leading) == 2 else out.reshape(*leading, *out.shape[2:])


def _leading_shapes(q: Shape, k: Shape, v: Shape, may_group: bool) -> tuple[Shape, Shape]:
    """Check the shapes, and return the dims before the length: the query's, and those of the key and the value."""
    given = f"got query {tuple(q)}, key {tuple(k)} and value {tuple(v)}"
    if q[-1] != k[-1] or k[-2] != v[-2]:
        raise ShapeError(f"{_OWNER} takes a query (..., L, E), a key (..., S, E) and a value (..., S, Ev), {given}")
    if max(q[-1], v[-1]) > kernels.DEEPEST_HEAD:
        raise ShapeError(f"{_OWNER} takes up to {kernels.DEEPEST_HEAD:,} values for each head, {given}")
    if q[:-2] == k[:-2] == v[:-2]:
        return q[:-2], q[:-2]
    try:
        shared = np.broadcast_shapes(k[:-2], v[:-2])
        if may_group and shared and len(q) > 2 and shared[-1] and q[-3] % shared[-1] == 0:
            batch = np.broadcast_shapes(q[:-3], shared[:-1])
            return (*batch, q[-3]), (*batch, shared[-1])
        leading = np.broadcast_shapes(q[:-2], shared)
    except ValueError:
        rule = "a multiple of the key's heads" if may_group else "the key's heads, or else enable_gqa=True"
        raise ShapeError(f"{_OWNER} needs equal batch sizes, and a query with {rule}; {given}") from None
    return leading, leading


def _checked_mask(mask: Tensor, scores: Shape) -> Tensor:
    if mask.dtype != boolean and mask.dtype not in FLOATS:
        raise ShapeError(f"{_OWNER} takes a mask of booleans or of floats, got {mask.dtype}; convert it with .bool()")
    sizes = zip(mask.shape[::-1], scores[::-1], strict=False)
    if mask.ndim > len(scores) or any(size not in (1, wanted) for size, wanted in sizes):
        raise ShapeError(f"{_OWNER} needs a mask that broadcasts to the scores' shape {scores}, got ", mask.shape)
    return mask if mask.ndim >= 2 else mask.reshape(1, mask.numel())


def _with_four_dims(x: Tensor, leading: Shape) -> Tensor:
    if x.shape[:-2] != leading:
        x = x.expand(*leading, *x.shape[-2:])
    return x if len(leading) == 2 else x.reshape(math.prod(leading[:-1]), math.prod(leading[-1:]), *x.shape[-2:])
