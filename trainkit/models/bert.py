"""This is BERT (Devlin, Chang, Lee and Toutanova, 2018), with the state_dict keys of the transformers library."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from trainkit import nn
from trainkit.core.dtypes import NDArray, Shape
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.data.kinds.tables.table import output_count
from trainkit.data.kinds.tables.text.table import holds_text
from trainkit.errors import ArgumentError, InputError, ShapeError, brief
from trainkit.models.base import Pretrained, Weights
from trainkit.models.word_bag import sum_of_tokens
from trainkit.nn import functional as F
from trainkit.nn.attention import check_heads
from trainkit.nn.input_spec import InputSpec
from trainkit.ops.inputs import check_shape
from trainkit.ops.normalization import OptionalEps
from trainkit.support.arguments import Count, Flag, NonNegative, OptionalCount, Probability, checked, one_of
from trainkit.support.notices import notify
from trainkit.support.registry import register
from trainkit.support.web import hub

_BASE_SIZES: dict[str, Any] = {
    "vocab_size": 30522,
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "max_position_embeddings": 512,
    "type_vocab_size": 2,
}
_FIXED_SETTINGS = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
}
_OLD_NAMES = {r"^bert\.": "", r"\.gamma$": ".weight", r"\.beta$": ".bias"}


def _group(**parts: nn.Module) -> Any:
    return nn.ModuleDict(parts)


class _Packing:
    """This takes the padding out of a batch and puts it back. Only attention needs it, and it is often half."""

    def __init__(self, is_token: NDArray) -> None:
        is_kept = is_token | (np.arange(is_token.shape[1]) == 0)  # a head may read the first step of any text
        self._places = np.flatnonzero(is_kept)
        self._rows = (is_kept.cumsum() - 1).reshape(is_kept.shape)  # padding repeats a token, and stays masked

    def packed(self, x: Tensor) -> Tensor:
        """Turn (N, L, size) into (tokens, size)."""
        return F.embedding(self._places, x.flatten(0, 1))

    def padded(self, x: Tensor) -> Tensor:
        """Turn (tokens, size) into (N, L, size)."""
        return F.embedding(self._rows, x)


@register("block")
class BertLayer(nn.Module):
    """Applies self-attention and then a feed-forward network, each added to its input and normalised."""

    @checked
    def __init__(self, size: Count, heads: Count, inner_size: Count, dropout: Probability, eps: NonNegative) -> None:
        super().__init__()
        check_heads("Bert", "num_attention_heads", heads, size)
        self.size, self.heads, self.inner_size, self.dropout, self.eps = size, heads, inner_size, dropout, eps
        projections = _group(query=nn.Linear(size, size), key=nn.Linear(size, size), value=nn.Linear(size, size))
        after_attention = _group(dense=nn.Linear(size, size), LayerNorm=nn.LayerNorm(size, eps))
        self.attention: Any = nn.ModuleDict({"self": projections, "output": after_attention})
        self.intermediate = _group(dense=nn.Linear(size, inner_size))
        self.output = _group(dense=nn.Linear(inner_size, size), LayerNorm=nn.LayerNorm(size, eps))

    def forward(self, x: Tensor, is_token: Tensor | None = None, packing: _Packing | None = None) -> Tensor:
        dropout = self.dropout if self.training else 0.0
        projected = (packing.padded(layer(x)) if packing else layer(x) for layer in self.attention.self.values())
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in projected)
        mixed = F.scaled_dot_product_attention(q, k, v, is_token, dropout).transpose(1, 2).flatten(2)
        mixed = packing.packed(mixed) if packing else mixed
        x = self.attention.output.LayerNorm(x + F.dropout(self.attention.output.dense(mixed), dropout))
        return self.output.LayerNorm(x + F.dropout(self.output.dense(F.gelu(self.intermediate.dense(x))), dropout))


@register("model")
class Bert(Pretrained):
    """Turns tokens (N, L) into hidden states (N, L, hidden_size) or, with `num_classes`, into scores (N, num_classes).

    A size that is left out comes from the config.json of `weights`, or else is that of BERT-base. The scores come
    from the "first" token's state or from the "mean" state, as `pooling` says. With `mask_padding`, token 0 is padding
    unless there is an `attention_mask`. A recipe with a column of text infers that, and `num_classes`.
    """

    input_spec = InputSpec(("N, L",), whole_numbers=True)
    _taken_from_data = ("mask_padding",)

    @checked
    def __init__(
        self,
        num_classes: OptionalCount = None,
        *,
        vocab_size: OptionalCount = None,
        hidden_size: OptionalCount = None,
        num_hidden_layers: OptionalCount = None,
        num_attention_heads: OptionalCount = None,
        intermediate_size: OptionalCount = None,
        max_position_embeddings: OptionalCount = None,
        type_vocab_size: OptionalCount = None,
        dropout: Probability = 0.1,
        layer_norm_eps: OptionalEps = None,
        pooling: Annotated[str, one_of("first", "mean")] = "first",
        mask_padding: Flag = False,
        weights: Weights = None,
    ) -> None:
        super().__init__()
        usual: dict[str, Any] = (
            _BASE_SIZES | {"layer_norm_eps": 1e-12} | ({} if weights is None else self._arguments_for(weights))
        )
        self.vocab_size = vocab_size or usual["vocab_size"]
        self.hidden_size = size = hidden_size or usual["hidden_size"]
        self.num_hidden_layers = num_hidden_layers or usual["num_hidden_layers"]
        self.num_attention_heads = num_attention_heads or usual["num_attention_heads"]
        self.intermediate_size = intermediate_size or usual["intermediate_size"]
        self.max_position_embeddings = max_position_embeddings or usual["max_position_embeddings"]
        self.type_vocab_size = type_vocab_size or usual["type_vocab_size"]
        self.layer_norm_eps = eps = usual["layer_norm_eps"] if layer_norm_eps is None else layer_norm_eps
        self.num_classes, self.dropout = num_classes, dropout
        self.pooling, self.mask_padding = pooling, mask_padding
        if pooling != "first" and num_classes is None:
            raise ArgumentError("Bert", {"pooling": "needs num_classes; without it, every token's state is returned"})

        self.embeddings = _group(
            word_embeddings=nn.Embedding(self.vocab_size, size, padding_idx=0),
            position_embeddings=nn.PositionalEmbedding(self.max_position_embeddings, size),
            token_type_embeddings=nn.Embedding(self.type_vocab_size, size),
            LayerNorm=nn.LayerNorm(size, eps),
        )
        settings = size, self.num_attention_heads, self.intermediate_size, dropout, eps
        self.encoder = _group(layer=nn.ModuleList(BertLayer(*settings) for _ in range(self.num_hidden_layers)))
        self.pooler = _group(dense=nn.Linear(size, size)) if pooling == "first" else None
        self.classifier = None if num_classes is None else nn.Linear(size, num_classes)
        for name, parameter in self.named_parameters():
            if parameter.ndim > 1:
                nn.init.normal_(parameter, std=0.02)
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)
        self._start_from(weights)

    @property
    def input_shape(self) -> Shape:
        """This is a usual number of tokens for one text."""
        return (min(128, self.max_position_embeddings),)

    def forward(self, input_ids: Any, attention_mask: Any = None, token_type_ids: Any = None) -> Tensor:
        """`attention_mask` is 0 for padding, and `token_type_ids` is 1 in a pair's second text. Both are (N, L)."""
        tokens, embeddings = as_tensor(input_ids), self.embeddings
        if tokens.ndim != 2:
            raise ShapeError("Bert takes tokens of shape (N, L), got ", tokens.shape)
        mask, types = (None if given is None else as_tensor(given) for given in (attention_mask, token_type_ids))
        check_shape("Bert", "attention_mask", mask, tokens.shape)
        check_shape("Bert", "token_type_ids", types, tokens.shape)
        of_types = (
            embeddings.token_type_embeddings.weight[0] if types is None else embeddings.token_type_embeddings(types)
        )
        x = embeddings.LayerNorm(embeddings.position_embeddings(embeddings.word_embeddings(tokens) + of_types))
        x = F.dropout(x, self.dropout, self.training)
        mask = tokens if mask is None and self.mask_padding else mask
        is_token = None if mask is None else mask != 0
        x = self._encoded(x, is_token)
        if self.classifier is None:
            return x
        if self.pooler is not None:
            x = self.pooler.dense(x[:, 0]).tanh()
        elif is_token is None:
            x = x.mean(1)
        else:
            x = sum_of_tokens(x, is_token) / is_token.sum(1, keepdim=True).clamp(min=1)
        return self.classifier(F.dropout(x, self.dropout, self.training))

    def _encoded(self, x: Tensor, is_token: Tensor | None) -> Tensor:
        """Run the layers. A classifier in training skips the padding, which an exported graph could not do."""
        packing = None
        if is_token is not None and self.training and self.classifier is not None:
            packing = _Packing(is_token._read("Bert in training"))
            x = packing.packed(x)
        for layer in self.encoder.layer:
            x = layer(x, None if is_token is None else is_token[:, None, None], packing)
        return packing.padded(x) if packing else x

    @staticmethod
    def _arguments_from_data(
        preprocessing: dict[str, Any] | None, classes: int | None, is_first_layer: bool
    ) -> dict[str, Any]:
        """Return the arguments that follow from a column of text."""
        if preprocessing is None or not holds_text(preprocessing):
            return {"num_classes": classes}
        return {"num_classes": output_count(preprocessing), "mask_padding": True}

    @classmethod
    def _arguments_for(cls, weights: Any) -> dict[str, Any]:
        config = _config_of(weights)
        for name, supported in _FIXED_SETTINGS.items():
            if config.get(name, supported) != supported:
                raise InputError(f"{weights} has {name} {brief(config[name])}, and Bert computes only {supported!r}")
        return {name: config[name] for name in (*_BASE_SIZES, "layer_norm_eps") if name in config}

    def _own_form_of(self, arrays: dict[str, NDArray]) -> dict[str, NDArray]:
        """Rename a file's keys, drop the heads of pre-training, and keep the parts that start afresh."""
        for old, new in _OLD_NAMES.items():
            arrays = {re.sub(old, new, key): array for key, array in arrays.items()}
        unused: tuple[str, ...] = "cls.", "embeddings.position_ids", *(() if self.num_classes else ("classifier.",))
        unused += ("pooler.",) if self.pooler is None else ()
        arrays = {key: array for key, array in arrays.items() if not key.startswith(unused)}
        heads = {key: item for key, item in self.state_dict().items() if key.startswith(("pooler.", "classifier."))}
        fresh = {key: item.numpy().copy() for key, item in heads.items() if key not in arrays}
        if fresh and self.num_classes:
            notify(f"The model's head ({', '.join(fresh)}) is not among the weights, and starts afresh.")
        return arrays | fresh


def _config_of(weights: Any) -> dict[str, Any]:
    """Return the config.json that goes with the weights, or an empty one."""
    if hub.is_on_hub(weights):
        config = hub.config(weights) or {}
    else:
        path = Path(weights).expanduser()
        path = (path if path.is_dir() else path.parent) / "config.json"
        try:
            config = json.loads(path.read_bytes()) if path.is_file() else {}
        except ValueError:
            config = None
    if not isinstance(config, dict):
        raise InputError(f"the config.json of {weights} is not a JSON object; mend it or remove it")
    return config
