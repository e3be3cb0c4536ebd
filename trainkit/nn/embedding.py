"""An embedding turns whole numbers, such as tokens or categories, into learned vectors."""

from typing import Annotated, Any, Self

from trainkit.core.tensor import Parameter, Tensor
from trainkit.errors import ArgumentError
from trainkit.nn import init
from trainkit.nn.input_spec import InputSpec
from trainkit.nn.module import Module
from trainkit.ops import creation, indexing
from trainkit.ops.bags import BagMode, Dense, NoMaxNorm, NoScaling, embedding_bag
from trainkit.ops.inputs import float_input
from trainkit.support.arguments import Count, Flag, Number, checked, whole
from trainkit.support.registry import register

__all__ = ["Embedding", "EmbeddingBag"]

OptionalRow = Annotated[int | None, whole(-(2**31)).or_none()]


class VectorTable(Module):
    """This is the base of layers whose weight holds a vector for each index."""

    input_spec = InputSpec(whole_numbers=True)
    _never_stored = "max_norm", "norm_type", "scale_grad_by_freq", "sparse"  # they can only be off

    def _create(self, num_embeddings: int, embedding_dim: int, padding_idx: int | None) -> None:
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            problem = f"must be below num_embeddings, got {padding_idx}"
            raise ArgumentError(type(self).__name__, {"padding_idx": problem})
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.weight = Parameter(creation.zeros(num_embeddings, embedding_dim))
        VectorTable.reset_parameters(self)

    def reset_parameters(self) -> None:
        """Draw the vectors again from the standard normal distribution, and zero row `padding_idx`."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    @classmethod
    def from_pretrained(cls, embeddings: Any, freeze: bool = True, **options: Any) -> Self:
        """Return a layer whose weight is the matrix `embeddings`. It is trained only if `freeze` is False."""
        vectors = float_input("from_pretrained", embeddings, 2, layout="(num_embeddings, embedding_dim)")
        layer = cls(*vectors.shape, **options)
        layer.weight = Parameter(vectors.detach(), requires_grad=not freeze)
        return layer


@register("layer")
class Embedding(VectorTable):
    """Looks up a learned vector for each index: (...) to (..., embedding_dim). Row `padding_idx` is not trained."""

    @checked
    def __init__(
        self,
        num_embeddings: Count,
        embedding_dim: Count,
        padding_idx: OptionalRow = None,
        max_norm: NoMaxNorm = None,
        norm_type: Number = 2.0,
        scale_grad_by_freq: NoScaling = False,
        sparse: Dense = False,
    ) -> None:
        super().__init__()
        self._create(num_embeddings, embedding_dim, padding_idx)

    def forward(self, x: Tensor) -> Tensor:
        return indexing.embedding(x, self.weight, self.padding_idx)


@register("layer")
class EmbeddingBag(VectorTable):
    """Joins the learned vectors of each sample's indices: (N, L) to (N, embedding_dim). `padding_idx` does not count.

    It also takes one vector of indices, with the `offsets` at which the samples start.
    """

    @checked
    def __init__(
        self,
        num_embeddings: Count,
        embedding_dim: Count,
        max_norm: NoMaxNorm = None,
        norm_type: Number = 2.0,
        scale_grad_by_freq: NoScaling = False,
        mode: BagMode = "mean",
        sparse: Dense = False,
        *,
        include_last_offset: Flag = False,
        padding_idx: OptionalRow = None,
    ) -> None:
        super().__init__()
        self.mode, self.include_last_offset = mode, include_last_offset
        self._create(num_embeddings, embedding_dim, padding_idx)

    def forward(self, x: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None) -> Tensor:
        return embedding_bag(
            x,
            self.weight,
            offsets,
            mode=self.mode,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
            padding_idx=self.padding_idx,
        )
