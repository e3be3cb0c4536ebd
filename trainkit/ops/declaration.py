"""An op declares its public names where it is defined. For example,

    @public("tk", "Tensor", in_place=True)
    def square(input: Any) -> Tensor: ...

gives `tk.square`, `x.square()` and `x.square_()`. Nothing else lists the op. Editors and type checkers cannot follow
a decorator, so `make reference` writes the same names into .pyi files for them.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from trainkit.core.tensor import Tensor
from trainkit.ops.views import in_place as overwrite
from trainkit.support.arguments import checked, rules_of
from trainkit.support.signatures import signature_of

Function = TypeVar("Function", bound=Callable[..., Any])

DECLARED: dict[str, dict[str, Callable[..., Any]]] = {"tk": {}, "F": {}, "Tensor": {}}
"""This maps each namespace to its names, and each name to the function that it stands for."""

_COMPARISONS = "eq", "ne", "lt", "le", "gt", "ge"
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


def public(*names: str, operator: str | None = None, in_place: bool = False) -> Callable[[Function], Function]:
    """Return a decorator that publishes a function, and checks those of its arguments that are annotated with a rule.

    Each of `names` is a namespace ("tk", "F" for `nn.functional`, or "Tensor"), where the function gets its own name,
    or a namespace and another name, such as "tk.clip". `operator="add"` makes it `Tensor.__add__` and `__radd__`.
    `in_place` adds the method `name_`, and `__iadd__` if there is an operator. As in PyTorch, `dim` and `keepdim` also
    go by NumPy's names, `axis` and `keepdims`.
    """

    def declare(definition: Function) -> Function:
        function = checked(definition) if rules_of(definition) else definition
        if "dim" in signature_of(definition).parameters:
            function = _with_numpy_names(function)
        for entry in names:
            namespace, _, name = entry.partition(".")
            _add(namespace, name or function.__name__, function)
        if operator in _COMPARISONS:
            _add("Tensor", f"__{operator}__", function, _comparison(function))
        elif operator:
            _add("Tensor", f"__{operator}__", function)
            _add("Tensor", f"__r{operator}__", function, _reflected(function))
        if in_place:
            _add("Tensor", f"{function.__name__}_", function, _in_place_twin(function))
        if in_place and operator:
            _add("Tensor", f"__i{operator}__", function, _in_place_twin(function))
        return function

    return declare


def named(function: Function, name: str, docstring: str) -> Function:
    """Give a function that a factory made the name and the docstring that a `def` would have given it."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = docstring
    return function


def _add(namespace: str, name: str, function: Callable[..., Any], wrapper: Callable[..., Any] | None = None) -> None:
    """Record a name in `DECLARED`. A method also goes on `Tensor`, as `wrapper` if there is one."""
    if name in DECLARED[namespace] or (namespace == "Tensor" and name in vars(Tensor)):
        raise ValueError(f"{namespace}.{name} is declared twice")
    DECLARED[namespace][name] = function
    if namespace == "Tensor":
        setattr(Tensor, name, wrapper or function)


def _with_numpy_names(function: Callable[..., Any]) -> Any:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs:
            for numpy_name, name in _NUMPY_NAMES.items():
                if numpy_name in kwargs and name not in kwargs:  # given both, the function refuses one
                    kwargs[name] = kwargs.pop(numpy_name)
        return function(*args, **kwargs)

    return call


def _comparison(function: Callable[..., Tensor]) -> Callable[..., Any]:
    """Make a comparison's operator. It leaves None and strings to Python, so `x == None` is False."""

    def compare(tensor: Tensor, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        return function(tensor, other)

    return compare


def _reflected(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda tensor, other: function(other, tensor)


def _in_place_twin(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def twin(target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return overwrite(target, lambda: function(target, *args, **kwargs))

    name = function.__name__
    return named(twin, f"{name}_", f"Overwrite this tensor with the result of `{name}`, and return it.")
