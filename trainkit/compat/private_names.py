"""Scripts import these names from the insides of PyTorch, to build layers of their own or to test for a class."""

from collections.abc import Callable, Iterable
from typing import Any

from trainkit.nn.conv import Conv
from trainkit.nn.linear import Linear
from trainkit.nn.module import Module
from trainkit.nn.normalization import BatchNorm

_BatchNorm, _ConvNd, NonDynamicallyQuantizableLinear = BatchNorm, Conv, Linear


def _ntuple(count: int) -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: tuple(value) if isinstance(value, Iterable) else (value,) * count


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))


class _Loss(Module):
    """This base for the user's own losses keeps `reduction`, which the two older flags override."""

    def __init__(self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean") -> None:
        super().__init__()
        if size_average is not None or reduce is not None:
            reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
        self.reduction = reduction


class _WeightedLoss(_Loss):
    """This base for the user's own losses also keeps `weight`, as a buffer."""

    def __init__(self, weight: Any = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer("weight", weight)
