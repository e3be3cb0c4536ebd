"""Convolution and pooling write each constructor once, for sequences, images and volumes alike.

Such a constructor has arguments with one number for each spatial axis, such as `kernel_size`. Its annotations leave the
count open, and a subclass such as `class Conv2d(Conv, axes=2)` settles it.
"""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Annotated, Any, NamedTuple

from trainkit.nn.input_spec import InputSpec
from trainkit.nn.module import Module
from trainkit.support.arguments import Rule, checked, several, whole


class PerAxis(NamedTuple):
    """In an annotation, this stands for a rule that depends on the number of spatial axes."""

    rule_for: Callable[[int], Rule]


Sizes = Annotated[Any, PerAxis(lambda axes: several(whole(1), axes))]
Margins = Annotated[Any, PerAxis(lambda axes: several(whole(0), axes))]

# These suit layers that treat each channel apart, for which (C, H, W) serves as a batch without channels.
SEQUENCES = InputSpec(("N, C, L", "C, L"))
IMAGES = InputSpec(("N, C, H, W", "N, H, W"))
VOLUMES = InputSpec(("N, C, D, H, W", "N, D, H, W"))


class Spatial(Module):
    """This is the base of layers that slide a window along some of their input's axes."""

    _spatial_axes: int

    def __init_subclass__(cls, axes: int | None = None, **options: Any) -> None:
        """With `axes`, give the class a copy of its constructor that checks its arguments for that many axes."""
        super().__init_subclass__(**options)
        if axes is not None:
            shared = inspect.unwrap(cls.__init__)
            own = FunctionType(shared.__code__, shared.__globals__, None, shared.__defaults__, shared.__closure__)
            own.__qualname__, own.__kwdefaults__ = f"{cls.__name__}.__init__", shared.__kwdefaults__
            own.__annotations__ = {name: _for_axes(item, axes) for name, item in shared.__annotations__.items()}
            cls._spatial_axes, cls.__init__ = axes, checked(own)  # type: ignore[method-assign]


def _for_axes(annotation: Any, axes: int) -> Any:
    (rule,) = getattr(annotation, "__metadata__", (None,))
    return Annotated[Any, rule.rule_for(axes)] if isinstance(rule, PerAxis) else annotation
