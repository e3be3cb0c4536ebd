"""An embedding turns whole numbers, such as tokens or categories, into learned vectors."""

from typing import Annotated

from trainkit.core.tensor import Parameter, Tensor
from trainkit.errors import ArgumentError
from trainkit.nn import init
from trainkit.nn.input_spec import InputSpec
from trainkit.nn.module import Module
from trainkit.ops import creation, indexing
from trainkit.support.arguments import Count, checked, whole
from trainkit.support.registry import register

__all__ = ["Embedding"]


@register("layer")
class Embedding(Module):
    """Looks up a learned vector for each index: (...) to (..., embedding_dim). Row `padding_idx` is not trained."""

    input_spec = InputSpec(whole_numbers=True)

    @checked
    def __init__(
        self,
        num_embeddings: Count,
        embedding_dim: Count,
        padding_idx: Annotated[int | None, whole(-(2**31)).or_none()] = None,
    ) -> None:
        super().__init__()
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ArgumentError("Embedding", {"padding_idx": f"must be below num_embeddings, got {padding_idx}"})
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.weight = Parameter(creation.zeros(num_embeddings, embedding_dim))
        Embedding.reset_parameters(self)

    def reset_parameters(self) -> None:
        """Draw the vectors again from the standard normal distribution, and zero row `padding_idx`."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    def forward(self, x: Tensor) -> Tensor:
        return indexing.embedding(x, self.weight, self.padding_idx)
