"""A compiled function is a C function whose arguments are all 64-bit words. Only compiling imports this module."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock

from trainkit.kernels.simd import lowering
from trainkit.kernels.simd.deferred import register_with_numba, types
from trainkit.kernels.simd.inlining import emitter
from trainkit.kernels.simd.machine import object_code
from trainkit.kernels.simd.pointer import ELEMENTS, FLOAT, I64, Value
from trainkit.kernels.simd.threads import Task


def _typed(b: Any, word: Value, parameter: str) -> tuple[Any, Value]:
    """Return the type and the value of an argument that `arguments.pack` has put in a word."""
    if parameter == "int":
        return types.int64, word
    if parameter == "bool":
        return types.boolean, b.trunc(word, ir.IntType(1))
    if parameter == "float":
        return types.float32, b.fptrunc(b.bitcast(word, ir.DoubleType()), FLOAT)
    return types.Pointer(parameter), b.inttoptr(word, ELEMENTS[parameter].as_pointer())


def _arguments_of_task(context: Any, b: Any, parameters: Sequence[str]) -> list[tuple[Any, Value]]:
    number, total, scratch, packed = b.function.args
    scratch_kind, scratch = _typed(b, scratch, "float32")
    kind = types.NamedTuple([types.int64, types.int64, scratch_kind], Task)
    words = b.inttoptr(packed, I64.as_pointer())
    others = [_typed(b, b.load(b.gep(words, [I64(i)])), parameter) for i, parameter in enumerate(parameters)]
    return [(kind, context.make_tuple(b, kind, [number, total, scratch])), *others]


@global_compiler_lock
def compile_function(name: str, function: Callable[..., Any], parameters: Sequence[str] | None) -> bytes:
    """Return the object code of a C function called `name`.

    A kernel has `parameters`, and becomes name(task, tasks, scratch, packed arguments). Any other function takes and
    returns integers.
    """
    register_with_numba()
    context, library = lowering.context(), lowering.Library(name)
    words = function.__code__.co_argcount if parameters is None else 4
    module = library.create_ir_module(name)
    outer = ir.Function(module, ir.FunctionType(I64, [I64] * words), name)
    outer.attributes.add("optsize")  # LLVM would unroll loops that run twice, and take long about it
    b = ir.IRBuilder(outer.append_basic_block())
    if parameters is None:
        arguments = [_typed(b, word, "int") for word in outer.args]
    else:
        arguments = _arguments_of_task(context, b, parameters)
    kinds, values = zip(*arguments, strict=True)
    result_kind, emit = emitter(function, kinds)
    with context.push_code_library(library):
        result = emit(context, b, values)
    b.ret(result if result_kind == types.int64 else I64(0))
    library.add_ir_module(module)
    return object_code(library.linked(), name)
