"""These functions turn a model's parameters into one vector, and back."""

from collections.abc import Iterable

from trainkit.core.tape import no_grad
from trainkit.core.tensor import Tensor
from trainkit.errors import ShapeError
from trainkit.ops.shape import cat


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """Return all the parameters' values as one vector, through which gradients reach them."""
    return cat([parameter.reshape(-1) for parameter in parameters])


@no_grad()
def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Copy a vector such as `parameters_to_vector` gives into the parameters."""
    listed = list(parameters)
    sizes = [parameter.numel() for parameter in listed]
    if vec.shape != (sum(sizes),):
        raise ShapeError(f"these parameters take a vector of {sum(sizes):,} values, got shape {vec.shape}")
    for parameter, values in zip(listed, vec.split(sizes), strict=True):
        parameter.copy_(values.reshape(parameter.shape))
