"""This is the small built-in model for text, a bag of embeddings as in fastText (Joulin and others, 2017)."""

from typing import Any, Self

from trainkit import nn
from trainkit.core.dtypes import Shape
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.data.kinds.tables.table import output_count
from trainkit.data.kinds.tables.text.table import holds_text
from trainkit.data.kinds.tables.text.tokens import PADDING
from trainkit.data.sources import Source
from trainkit.errors import InputError, ShapeError
from trainkit.nn import functional as F
from trainkit.support.arguments import Count, Probability, checked
from trainkit.support.registry import register


def sum_of_tokens(vectors: Tensor, weights: Tensor) -> Tensor:
    """Add up vectors (N, L, size) with weights (N, L). A product adds in order, so padding changes no bit."""
    return (weights.to(vectors.dtype)[:, None] @ vectors)[:, 0]


@register("model")
class WordBag(nn.Module):
    """Scores a text by adding up a learned vector for each token: (N, L) to (N, out_features). Token 0 is padding.

    In training, `dropout` is the share of tokens that are left out. A recipe takes both sizes from its column of text,
    and in Python `for_table` does.
    """

    input_spec = nn.InputSpec(("N, L",), whole_numbers=True)
    _taken_from_data = "vocab_size", "out_features"

    @checked
    def __init__(
        self, vocab_size: Count, out_features: Count, *, embedding_dim: Count = 32, dropout: Probability = 0.1
    ) -> None:
        super().__init__()
        self.vocab_size, self.out_features = vocab_size, out_features
        self.embedding_dim, self.dropout = embedding_dim, dropout
        self.embedding = nn.Embedding(vocab_size, embedding_dim, padding_idx=PADDING)
        nn.init.zeros_(self.embedding.weight)  # a rare word's random start would be noise that is never trained away
        self.head = nn.Linear(embedding_dim, out_features)

    @classmethod
    def for_table(cls, table: Source, **settings: Any) -> Self:
        """Build the model for a table from `tk.data.read_table(..., text=...)`, with any other arguments."""
        if not holds_text(preprocessing := getattr(table, "preprocessing", None)):
            raise InputError("for_table takes what tk.data.read_table(data, text=COLUMN) returns")
        return cls(**cls._arguments_from_data(preprocessing) | settings)

    @staticmethod
    def _arguments_from_data(
        preprocessing: dict[str, Any] | None, classes: int | None = None, is_first_layer: bool = True
    ) -> dict[str, Any]:
        """Return the arguments that follow from the training data."""
        if preprocessing is None or not holds_text(preprocessing):
            return {"out_features": classes}
        return {"vocab_size": preprocessing["text"]["vocab_size"], "out_features": output_count(preprocessing)}

    @property
    def input_shape(self) -> Shape:
        """This is a usual number of tokens for one text."""
        return (128,)

    def forward(self, x: Tensor) -> Tensor:
        """Return the scores of padded tokens. A long text's sum is damped by the root of its length."""
        if (x := as_tensor(x)).ndim != 2:
            raise ShapeError("WordBag takes tokens of shape (N, L), got ", x.shape)
        is_token = (x != PADDING).float()
        total = sum_of_tokens(self.embedding(x), F.dropout(is_token, self.dropout, self.training))
        return self.head(total / is_token.sum(1, keepdim=True).clamp(min=1).sqrt())
