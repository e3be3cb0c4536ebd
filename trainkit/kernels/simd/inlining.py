"""Functions that exist only as part of the kernels that call them.

Under `njit`, Numba would optimise each one and make machine code of it, and then again inside each caller, which
doubles the time to compile.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from trainkit.kernels.simd.deferred import cgutils, intrinsic, lowering, types
from trainkit.kernels.simd.pointer import Value

Function = TypeVar("Function", bound=Callable[..., Any])
Emit = Callable[[Any, Any, Sequence[Value]], Value]


def emitter(function: Any, kinds: Sequence[Any]) -> tuple[Any, Emit]:
    """The result's type for arguments of these types, and emit(context, builder, values) for a call."""
    named = function.__code__.co_argcount
    has_rest = bool(function.__code__.co_flags & inspect.CO_VARARGS)
    kinds = tuple(map(types.unliteral, kinds))
    kinds = (*kinds[:named], types.StarArgTuple.from_types(kinds[named:])) if has_rest else kinds
    known = vars(function).setdefault("compiled", {})
    if kinds not in known:
        known[kinds] = lowering.lower(function, kinds, is_called="is_called" in vars(function))
    compiled = known[kinds]

    def emit(context: Any, builder: Any, values: Sequence[Value]) -> Value:
        context.add_linking_libs([compiled.library])
        if has_rest:
            values = [*values[:named], context.make_tuple(builder, kinds[-1], values[named:])]
        return context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, values)[1]

    return compiled.signature.return_type, emit


def variadic(definition: Callable[..., tuple[Any, Emit]]) -> Any:
    """Make an intrinsic of any number of arguments. `definition(kinds)` returns what `emitter` does."""

    @intrinsic
    def call(typing: Any, *kinds: Any) -> Any:
        if len(kinds) == 1 and isinstance(kinds[0], types.StarArgTuple | types.StarArgUniTuple):
            kinds = tuple(kinds[0])
        kinds = tuple(map(types.unliteral, kinds))
        result, emit = definition(kinds)
        packed = types.StarArgTuple.from_types(kinds)
        return result(packed), lambda context, b, _, args: emit(context, b, cgutils.unpack_tuple(b, args[0]))

    return call


def inline(function: Function) -> Function:
    """Make a helper that kernels can call."""
    helper = variadic(functools.partial(emitter, function))
    helper.py_func = function
    return cast(Function, helper)


def called(function: Function) -> Function:
    """Make a long helper that a kernel uses in several places, and should compile only once."""
    vars(function)["is_called"] = True
    return inline(function)


def in_python(helper: Function) -> Function:
    """The function that `inline` was given."""
    return cast(Function, vars(helper)["py_func"])
