"""These layers lead into and out of a model of sequences, so that a `Sequential` or a recipe can hold all of it."""

from typing import Annotated, Any, NamedTuple

from trainkit.core.tensor import Parameter, Tensor
from trainkit.errors import ShapeError
from trainkit.nn import init
from trainkit.nn.input_spec import InputSpec
from trainkit.nn.module import Module
from trainkit.ops import creation
from trainkit.support.arguments import Count, checked, one_of
from trainkit.support.registry import register

__all__ = ["PositionalEmbedding", "SequencePool"]


class OutputAndMore(NamedTuple):
    """This is the pair that recurrent layers and attention return: their output, and their state or weights.

    In a `Sequential`, a built-in layer that follows gets the output alone.
    """

    output: Any
    more: Any


def output_of(result: Any) -> Any:
    """Return a layer's result without the state or the weights that came with it."""
    return result[0] if type(result) is OutputAndMore else result


def sequence_spec(size_argument: str) -> InputSpec:
    """Describe the input of a layer that takes a vector for each step. A recipe always puts the batch first."""
    return InputSpec(("N, L, features", "L, features"), size_argument, size_axis=-1)


@register("layer")
class PositionalEmbedding(Module):
    """Adds a learned vector for each of up to `max_length` positions: (N, L, embedding_dim) to the same shape."""

    input_spec = sequence_spec("embedding_dim")

    @checked
    def __init__(self, max_length: Count, embedding_dim: Count) -> None:
        super().__init__()
        self.max_length, self.embedding_dim = max_length, embedding_dim
        self.weight = Parameter(creation.zeros(max_length, embedding_dim))
        PositionalEmbedding.reset_parameters(self)

    def reset_parameters(self) -> None:
        """Draw the vectors again from the standard normal distribution, as `Embedding` does."""
        init.normal_(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        if self.input_spec.size_of(x, "PositionalEmbedding") != self.embedding_dim or x.shape[-2] > self.max_length:
            raise ShapeError(
                f"PositionalEmbedding takes up to max_length={self.max_length} steps of {self.embedding_dim} features, "
                "got shape ",
                x.shape,
            )
        return x + self.weight[: x.shape[-2]]


@register("layer")
class SequencePool(Module):
    """Takes the mean, the max, the first or the last of each sequence's steps: (N, L, features) to (N, features)."""

    input_spec = sequence_spec("")

    @checked
    def __init__(self, mode: Annotated[str, one_of("mean", "max", "first", "last")] = "mean") -> None:
        super().__init__()
        self.mode = mode

    def forward(self, x: Tensor) -> Tensor:
        self.input_spec.size_of(x, "SequencePool")
        if self.mode in ("first", "last"):
            return x[..., 0 if self.mode == "first" else -1, :]
        return x.mean(-2) if self.mode == "mean" else x.amax(-2)
