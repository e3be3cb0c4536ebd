"""These are the Transformer's layers (Vaswani and others, 2017), and stacks of them.

Shapes and masks are as in `MultiheadAttention`: inputs are (L, N, d_model) unless `batch_first`.
"""

import copy
import math
from collections.abc import Callable
from typing import Annotated, Any

from trainkit.core.tensor import Tensor
from trainkit.nn import init
from trainkit.nn.attention import MultiheadAttention, causal_mask, check_heads
from trainkit.nn.containers import ModuleList
from trainkit.nn.dropout import Dropout
from trainkit.nn.linear import Linear
from trainkit.nn.module import Module
from trainkit.nn.normalization import LayerNorm
from trainkit.nn.recurrent import LayerCount
from trainkit.nn.sequence import output_of, sequence_spec
from trainkit.ops import creation
from trainkit.ops.activation import gelu, relu
from trainkit.support.arguments import Count, Flag, NonNegative, Probability, Rule, checked, either, one_of
from trainkit.support.registry import register

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

_ACTIVATIONS = {"relu": relu, "gelu": gelu}
Activation = Annotated[Any, either(one_of(*_ACTIVATIONS), Rule("a function", callable))]
Mask = Tensor | None


class _Layer(Module):
    """A layer is a few blocks of attention and then a feed-forward block, each added to its own input.

    LayerNorm follows each sum or, with `norm_first`, comes before each block.
    """

    input_spec = sequence_spec("d_model")
    attends_to_memory = False

    @checked
    def __init__(
        self,
        d_model: Count,
        nhead: Count,
        dim_feedforward: Count = 2048,
        dropout: Probability = 0.1,
        activation: Activation = "relu",
        layer_norm_eps: NonNegative = 1e-5,
        batch_first: Flag = False,
        norm_first: Flag = False,
        bias: Flag = True,
    ) -> None:
        super().__init__()
        check_heads(type(self).__name__, "nhead", nhead, d_model)
        self.d_model, self.nhead, self.dim_feedforward = d_model, nhead, dim_feedforward
        self.layer_norm_eps, self.batch_first, self.norm_first = layer_norm_eps, batch_first, norm_first
        self.self_attn = MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first)
        if self.attends_to_memory:
            self.multihead_attn = MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first)
        self.linear1, self.dropout = Linear(d_model, dim_feedforward, bias), Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias)
        self.norm1, self.norm2 = (LayerNorm(d_model, layer_norm_eps, bias=bias) for _ in range(2))
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)
        if self.attends_to_memory:
            self.norm3, self.dropout3 = LayerNorm(d_model, layer_norm_eps, bias=bias), Dropout(dropout)
        self.activation: Any = _ACTIVATIONS[activation] if isinstance(activation, str) else activation

    def arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments, in which `dropout` is a number and not the layer."""
        return super().arguments() | {
            "dropout": getattr(self.dropout, "p", 0.0),
            "activation": next((name for name, it in _ACTIVATIONS.items() if it is self.activation), self.activation),
            "bias": getattr(self.linear1, "bias", None) is not None,
        }

    def _residual(self, x: Tensor, norm: Module, block: Callable[..., Tensor], *args: Any) -> Tensor:
        return x + block(norm(x), *args) if self.norm_first else norm(x + block(x, *args))

    def _sa_block(self, x: Tensor, attn_mask: Mask, key_padding_mask: Mask, is_causal: bool = False) -> Tensor:
        """Attend to the sequence itself. The blocks have PyTorch's names, since subclasses there override them."""
        mixed, _ = self.self_attn(x, x, x, key_padding_mask, False, attn_mask, is_causal=is_causal)
        return self.dropout1(mixed)

    def _ff_block(self, x: Tensor) -> Tensor:
        y = self.linear2(self.dropout(self.activation(self.linear1(x))))
        return self.dropout3(y) if self.attends_to_memory else self.dropout2(y)


@register("layer")
class TransformerEncoderLayer(_Layer):
    """Applies self-attention and then a feed-forward network: (N, L, d_model) to the same shape."""

    def forward(
        self, src: Tensor, src_mask: Mask = None, src_key_padding_mask: Mask = None, is_causal: bool = False
    ) -> Tensor:
        x = self._residual(src, self.norm1, self._sa_block, src_mask, src_key_padding_mask, is_causal)
        return self._residual(x, self.norm2, self._ff_block)


@register("container")
class TransformerDecoderLayer(_Layer):
    """Applies self-attention, attention to an encoder's output `memory`, and then a feed-forward network."""

    attends_to_memory = True

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        x = self._residual(tgt, self.norm1, self._sa_block, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        x = self._residual(
            x, self.norm2, self._mha_block, memory, memory_mask, memory_key_padding_mask, memory_is_causal
        )
        return self._residual(x, self.norm3, self._ff_block)

    def _mha_block(
        self, x: Tensor, mem: Tensor, attn_mask: Mask, key_padding_mask: Mask, is_causal: bool = False
    ) -> Tensor:
        mixed, _ = self.multihead_attn(x, mem, mem, key_padding_mask, False, attn_mask, is_causal=is_causal)
        return self.dropout2(mixed)


class _Stack(Module):
    """A stack runs copies of one layer in turn, and then `norm` if it has one."""

    def _stack(self, layer: Module | None, num_layers: int, norm: Module | None) -> None:
        """A checkpoint passes no layer, as it has the whole list."""
        self.layers = ModuleList([] if layer is None else [copy.deepcopy(layer) for _ in range(num_layers)])
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        for layer in self.layers:
            x = layer(x, *args, **kwargs)
        return x if self.norm is None else self.norm(x)


@register("container")
class TransformerEncoder(_Stack):
    """Runs `num_layers` copies of an encoder layer, and then `norm`.

    `enable_nested_tensor` and `mask_check` choose among PyTorch's ways to compute the same, and change nothing here.
    """

    @checked
    def __init__(
        self,
        encoder_layer: Module | None,
        num_layers: LayerCount,
        norm: Module | None = None,
        enable_nested_tensor: Flag = True,
        mask_check: Flag = True,
    ) -> None:
        super().__init__()
        self._stack(encoder_layer, num_layers, norm)

    def arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments. The layer that was copied is not kept."""
        return super().arguments() | {"encoder_layer": None}

    def forward(
        self, src: Tensor, mask: Mask = None, src_key_padding_mask: Mask = None, is_causal: bool | None = None
    ) -> Tensor:
        src = output_of(src)  # a Sequential does this only for plain layers
        return self._run(src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal))


@register("container")
class TransformerDecoder(_Stack):
    """Runs `num_layers` copies of a decoder layer, and then `norm`."""

    @checked
    def __init__(self, decoder_layer: Module | None, num_layers: LayerCount, norm: Module | None = None) -> None:
        super().__init__()
        self._stack(decoder_layer, num_layers, norm)

    def arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments. The layer that was copied is not kept."""
        return super().arguments() | {"decoder_layer": None}

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        return self._run(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=bool(tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )


@register("container")
class Transformer(Module):
    """Encodes the sequences `src`, and decodes `tgt` while attending to them. The output has the shape of `tgt`."""

    @checked
    def __init__(
        self,
        d_model: Count = 512,
        nhead: Count = 8,
        num_encoder_layers: LayerCount = 6,
        num_decoder_layers: LayerCount = 6,
        dim_feedforward: Count = 2048,
        dropout: Probability = 0.1,
        activation: Activation = "relu",
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: NonNegative = 1e-5,
        batch_first: Flag = False,
        norm_first: Flag = False,
        bias: Flag = True,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        settings = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps, batch_first, norm_first, bias
        self.encoder: Any = custom_encoder
        self.decoder: Any = custom_decoder
        if custom_encoder is None:
            norm = LayerNorm(d_model, layer_norm_eps, bias=bias)
            self.encoder = TransformerEncoder(TransformerEncoderLayer(*settings), num_encoder_layers, norm)
        if custom_decoder is None:
            norm = LayerNorm(d_model, layer_norm_eps, bias=bias)
            self.decoder = TransformerDecoder(TransformerDecoderLayer(*settings), num_decoder_layers, norm)
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        memory = self.encoder(src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal)
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Any = None, dtype: Any = None) -> Tensor:
        """Return the mask (sz, sz) that hides later steps: -inf above the diagonal, and 0 elsewhere."""
        return creation.zeros(sz, sz, device=device, dtype=dtype).masked_fill(causal_mask(sz, sz), -math.inf)
