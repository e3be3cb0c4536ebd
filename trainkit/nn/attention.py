"""Multi-head attention lets each step of a sequence gather what it needs from the steps of another, or of its own."""

import math
from typing import Any

from trainkit.core.dtypes import FLOATS, boolean
from trainkit.core.tensor import Parameter, Tensor
from trainkit.errors import ArgumentError, ShapeError
from trainkit.nn import init
from trainkit.nn.linear import Linear
from trainkit.nn.module import Module
from trainkit.nn.sequence import OutputAndMore, sequence_spec
from trainkit.ops import activation, creation
from trainkit.ops.attention import scaled_dot_product_attention
from trainkit.ops.inputs import float_input
from trainkit.ops.linear import linear
from trainkit.ops.shape import cat, pad
from trainkit.support.arguments import Count, Flag, OptionalCount, Probability, checked
from trainkit.support.registry import register

__all__ = ["MultiheadAttention"]


@register("layer")
class MultiheadAttention(Module):
    """Lets each step attend to the others, with `num_heads` heads: (N, L, embed_dim) to the same shape.

    Inputs are (L, N, features) unless `batch_first`, or one sequence (L, features). Keys have `kdim` features and
    values `vdim`. `add_bias_kv` appends a learned key and value, and `add_zero_attn` appends zeros for both.
    """

    input_spec = sequence_spec("embed_dim")

    @checked
    def __init__(
        self,
        embed_dim: Count,
        num_heads: Count,
        dropout: Probability = 0.0,
        bias: Flag = True,
        add_bias_kv: Flag = False,
        add_zero_attn: Flag = False,
        kdim: OptionalCount = None,
        vdim: OptionalCount = None,
        batch_first: Flag = False,
    ) -> None:
        super().__init__()
        check_heads("MultiheadAttention", "num_heads", num_heads, embed_dim)
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        is_joined = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = Parameter(creation.empty_weight(3 * embed_dim, embed_dim)) if is_joined else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if is_joined else Parameter(creation.empty_weight(embed_dim, features))
            for features in (embed_dim, self.kdim, self.vdim)
        )
        self.in_proj_bias = Parameter(creation.zeros(3 * embed_dim)) if bias else None
        self.bias_k = Parameter(creation.zeros(1, 1, embed_dim)) if add_bias_kv else None
        self.bias_v = Parameter(creation.zeros(1, 1, embed_dim)) if add_bias_kv else None
        self.out_proj = Linear(embed_dim, embed_dim, bias)
        MultiheadAttention._reset_parameters(self)

    def _reset_parameters(self) -> None:
        for weight in self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight:
            if weight is not None:
                init.xavier_uniform_(weight)
        for bias in self.in_proj_bias, self.out_proj.bias:
            if bias is not None:
                init.zeros_(bias)
        for extra in self.bias_k, self.bias_v:
            if extra is not None:
                init.xavier_normal_(extra)

    def arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments, of which two show only in the parameters that exist."""
        return super().arguments() | {"bias": self.in_proj_bias is not None, "add_bias_kv": self.bias_k is not None}

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Return the output and, if `need_weights`, the weights: (N, L, S), or (N, heads, L, S) if not averaged.

        `key` defaults to the query, and `value` to the key. `key_padding_mask` is (N, S), and `attn_mask` is (L, S) or
        (N * heads, L, S). Each holds floats to add to the scores, or booleans that are True for what is hidden.
        `is_causal` hides later steps, and promises that `attn_mask`, if there is one, does just that.
        Without `need_weights` it is much faster, and its memory is linear in the length.
        """
        key = query if key is None else key
        value = key if value is None else value
        self._check_inputs(query, key, value)
        q, k, v = map(self._split_heads, self._project(query, key, value))
        extra_keys = self._extra_steps(self.bias_k, k)
        if is_causal and not (need_weights or extra_keys or (attn_mask is not None and key_padding_mask is not None)):
            attn_mask = None
        elif is_causal:
            is_causal = False
            attn_mask = causal_mask(q.shape[2], k.shape[2]) if attn_mask is None else attn_mask
        mask = self._joined_masks(attn_mask, key_padding_mask, q, k, is_batch=query.ndim == 3)
        if extra_keys:
            k, v = cat([k, *extra_keys], 2), cat([v, *self._extra_steps(self.bias_v, v)], 2)
            mask = None if mask is None else pad(mask, (0, len(extra_keys)))
        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            scores = (q / math.sqrt(self.head_dim)) @ k.transpose(2, 3)
            weights = activation.dropout((scores if mask is None else scores + mask).softmax(-1), dropout).to(v.dtype)
            mixed = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
        else:
            mixed = scaled_dot_product_attention(q, k, v, mask, dropout, is_causal)
        if query.ndim == 2:
            mixed, weights = mixed.squeeze(0).transpose(0, 1), None if weights is None else weights.squeeze(0)
        else:
            mixed = mixed.transpose(1, 2) if self.batch_first else mixed.permute(2, 0, 1, 3)
        return OutputAndMore(self.out_proj(mixed.flatten(-2)), weights)

    def _check_inputs(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        layout = "N, {}" if self.batch_first else "{}, N"
        shapes = [float_input("MultiheadAttention", x).shape for x in (query, key, value)]
        q, k, v = shapes
        batch_axis, features = 0 if self.batch_first else 1, [self.embed_dim, self.kdim, self.vdim]
        if not (
            len(q) == len(k) == len(v) in (2, 3)
            and [shape[-1] for shape in shapes] == features
            and k[:-1] == v[:-1]
            and (len(q) == 2 or q[batch_axis] == k[batch_axis])
        ):
            wanted = [f"({layout.format(length)}, {size})" for length, size in zip("LSS", features, strict=True)]
            raise ShapeError(
                f"MultiheadAttention with batch_first={self.batch_first} takes a query {wanted[0]}, a key {wanted[1]} "
                f"and a value {wanted[2]}, got {tuple(q)}, {tuple(k)} and {tuple(v)}"
            )

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, ...]:
        if self.in_proj_weight is not None and query is key is value:
            return linear(query, self.in_proj_weight, self.in_proj_bias).chunk(3, -1)
        separate: Any = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        weights = separate if self.in_proj_weight is None else self.in_proj_weight.chunk(3)
        biases = (None,) * 3 if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        return tuple(map(linear, (query, key, value), weights, biases))

    def _split_heads(self, x: Tensor) -> Tensor:
        """Return a view of shape (N, heads, length, head_dim)."""
        x = x.unflatten(-1, (self.num_heads, self.head_dim))
        if x.ndim == 3:
            return x.transpose(0, 1).unsqueeze(0)
        return x.transpose(1, 2) if self.batch_first else x.permute(1, 2, 0, 3)

    def _extra_steps(self, learned: Tensor | None, like: Tensor) -> list[Tensor]:
        """Return what `add_bias_kv` and `add_zero_attn` append to the keys, or to the values."""
        shape = len(like), self.num_heads, 1, self.head_dim
        steps = [] if learned is None else [learned.reshape(1, *shape[1:]).expand(shape)]
        return [*steps, creation.zeros(shape, dtype=like.dtype)] if self.add_zero_attn else steps

    def _joined_masks(
        self, attn_mask: Tensor | None, padding: Tensor | None, q: Tensor, k: Tensor, is_batch: bool
    ) -> Tensor | None:
        """Return what the two masks add to the scores, in a shape that broadcasts to (N, heads, L, S)."""
        (batch, heads, length, _), keys, masks = q.shape, k.shape[2], []
        if attn_mask is not None:
            mask = _additive("attn_mask", attn_mask, (length, keys), (batch * heads, length, keys))
            masks.append(mask if mask.ndim == 2 else mask.unflatten(0, (batch, heads)))
        if padding is not None:
            mask = _additive("key_padding_mask", padding, (batch, keys) if is_batch else (keys,))
            masks.append(mask.reshape(batch, 1, 1, keys))
        return masks[0] + masks[1] if len(masks) == 2 else next(iter(masks), None)


def check_heads(owner: str, name: str, heads: int, features: int) -> None:
    """Refuse a number of heads among which the features cannot be shared evenly."""
    if features % heads:
        raise ArgumentError(owner, {name: f"must divide the {features} features, got {heads}"})


def causal_mask(length: int, keys: int) -> Tensor:
    """Return booleans of shape (length, keys) that are True where the key comes after the query."""
    return creation.arange(keys) > creation.arange(length).unsqueeze(1)


def _additive(name: str, mask: Tensor, *shapes: tuple[int, ...]) -> Tensor:
    if mask.shape not in shapes:
        raise ShapeError(f"{name} must have the shape {' or '.join(map(str, shapes))} here, got {tuple(mask.shape)}")
    if mask.dtype != boolean and mask.dtype not in FLOATS:
        raise ShapeError(f"{name} holds floats to add, or booleans that are True for what is hidden; got {mask.dtype}")
    return mask if mask.dtype in FLOATS else creation.zeros(mask.shape).masked_fill(mask, -math.inf)
