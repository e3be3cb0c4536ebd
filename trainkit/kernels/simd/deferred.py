"""Stand-ins for the parts of Numba with which intrinsics are written.

A process whose kernels are all in the cache never needs Numba, which is slow to import. So a module takes `types`,
`cgutils`, `extending` and `intrinsic` from here, and uses their attributes only inside functions that run when a
kernel is compiled. `types` also has our own `vector`, `mask` and `Pointer`.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any


class _Module:
    """This imports a module when one of its names is first used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # tools that look through all objects probe for such names
            raise AttributeError(attribute)
        return getattr(importlib.import_module(self._name), attribute)


types: Any = _Module("trainkit.kernels.simd.numba_types")
cgutils: Any = _Module("numba.core.cgutils")
extending: Any = _Module("numba.extending")
lowering: Any = _Module("trainkit.kernels.simd.lowering")
_templates: Any = _Module("numba.core.typing.templates")
_registrations: list[Callable[[], None]] = []


class _Intrinsic:
    """This is what Numba's `intrinsic` makes, but it needs Numba only once a kernel uses it."""

    def __init__(self, definition: Callable[..., Any]) -> None:
        self._definition = definition
        self.__name__, self.__doc__ = definition.__name__, definition.__doc__

    @functools.cached_property
    def _numba_type_(self) -> Any:
        """Numba asks for this when it meets the object in a kernel."""
        return types.Function(_templates.make_intrinsic_template(self, self._definition, self.__name__))

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"{self.__name__} works only inside a kernel")


def intrinsic(definition: Callable[..., Any]) -> Any:
    """Make a function for kernels from `definition(typing, *types)`, which returns a signature and its emitter."""
    return _Intrinsic(definition)


def before_compiling(registration: Callable[[], None]) -> None:
    """Put off a function that registers something with Numba until a kernel is to be compiled."""
    _registrations.append(registration)


def register_with_numba() -> None:
    """Run the functions that were put off."""
    while _registrations:
        _registrations.pop(0)()
