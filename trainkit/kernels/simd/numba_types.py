"""Numba's types, and ours. Other modules reach these through `deferred.types`, as this one imports Numba."""

from numba.core import types


class Pointer(types.Type):
    """The type of an `Array` parameter."""

    def __init__(self, dtype: str) -> None:
        self.element = dtype
        super().__init__(f"{dtype}_pointer")


class VectorType(types.Type):
    """The type of a vector, or of the flags that comparing two of them gives."""


vector, mask = VectorType("vector"), VectorType("mask")


def __getattr__(name: str) -> object:
    return getattr(types, name)
