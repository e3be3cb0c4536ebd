"""Functions that exist only as part of the kernels that call them.

Under `njit`, Numba would optimise each one and make machine code of it, and then again inside each caller, which
doubles the time to compile.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from numba import types
from numba.core import cgutils, compiler
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from trainkit.kernels.simd.pointer import Value

Function = TypeVar("Function", bound=Callable[..., Any])


def _library(name: str) -> Any:
    """One that stays LLVM IR. If Numba renames these two steps, they merely run again."""
    library = cpu_target.target_context.codegen().create_library(name)
    library._optimize_final_module = lambda: None
    library._finalize_final_module = lambda: setattr(library, "_finalized", True)
    return library


def _compile(function: Any, kinds: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline = not vars(function).get("is_called")
    flags.error_model = "numpy"
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_internal(*contexts, _library(function.__name__), function, kinds, None, flags, {})


def emitter(function: Any, kinds: Sequence[Any]) -> tuple[Any, Callable[[Any, Any, Sequence[Value]], Value]]:
    """The result's type for arguments of these types, and emit(context, builder, values) for a call."""
    named = function.__code__.co_argcount
    has_rest = bool(function.__code__.co_flags & inspect.CO_VARARGS)
    kinds = tuple(map(types.unliteral, kinds))
    kinds = (*kinds[:named], types.StarArgTuple.from_types(kinds[named:])) if has_rest else kinds
    known = vars(function).setdefault("compiled", {})
    compiled = known[kinds] = known.get(kinds) or _compile(function, kinds)

    def emit(context: Any, builder: Any, values: Sequence[Value]) -> Value:
        context.add_linking_libs([compiled.library])
        if has_rest:
            values = [*values[:named], context.make_tuple(builder, kinds[-1], values[named:])]
        return context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, values)[1]

    return compiled.signature.return_type, emit


def inline(function: Function) -> Function:
    """Make a helper that kernels can call."""

    @intrinsic
    def call(typing: Any, *kinds: Any) -> Any:
        if len(kinds) == 1 and isinstance(kinds[0], types.StarArgTuple | types.StarArgUniTuple):
            kinds = tuple(kinds[0])
        result, emit = emitter(function, kinds)
        packed = types.StarArgTuple.from_types(tuple(map(types.unliteral, kinds)))
        return result(packed), lambda context, b, _, args: emit(context, b, cgutils.unpack_tuple(b, args[0]))

    call.py_func = function
    return cast(Function, call)


def called(function: Function) -> Function:
    """Make a long helper that a kernel uses in several places, and should compile only once."""
    vars(function)["is_called"] = True
    return inline(function)


def in_python(helper: Function) -> Function:
    """The function that `inline` was given."""
    return cast(Function, vars(helper)["py_func"])
