"""What the worker threads need from LLVM: atomics, locks, and calls through an address."""

import sys
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from trainkit.kernels.simd.pointer import I32, I64, Array, Pointer, Value
from trainkit.kernels.simd.vector import call_llvm

_INT = types.int64
_FOUR_WORDS = ir.FunctionType(ir.VoidType(), [I64] * 4)


class Task(NamedTuple):
    """A kernel's first argument: which of `total` tasks this is, and float32 memory of the thread's own."""

    number: int
    total: int
    scratch: Array


_TASK = types.NamedTuple([_INT, _INT, Pointer("float32")], Task)


def _atomic(operation: str) -> Any:
    @intrinsic
    def update(typing: Any, words: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
            return builder.atomic_rmw(operation, builder.gep(args[0], [args[1]]), args[2], "seq_cst")

        return _INT(words, _INT, _INT), emit

    return update


# Both return the old value.
atomic_add, atomic_swap = _atomic("add"), _atomic("xchg")


@intrinsic
def atomic_read(typing: Any, words: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
        return builder.load_atomic(builder.gep(args[0], [args[1]]), "seq_cst", 8)

    return _INT(words, _INT), emit


@intrinsic
def yield_core(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> None:
        call_llvm(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", I32)

    return types.void(), emit


@intrinsic
def sleep_on(typing: Any, lock: Any) -> Any:
    """Wait for one of Python's own locks, which are portable and need no GIL."""

    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> None:
        call_llvm(builder, "PyThread_acquire_lock", I32, args[0], I32(1))

    return types.void(_INT), emit


@intrinsic
def wake(typing: Any, lock: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> None:
        call_llvm(builder, "PyThread_release_lock", ir.VoidType(), args[0])

    return types.void(_INT), emit


@intrinsic
def words_at(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
        return builder.inttoptr(args[0], I64.as_pointer())

    return Pointer("int64")(_INT), emit


@intrinsic
def call_address(typing: Any, address: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> None:
        builder.call(builder.inttoptr(args[0], _FOUR_WORDS.as_pointer()), args[1:])

    return types.void(*[_INT] * 5), emit


@intrinsic
def fan_out(typing: Any, body: Any, launcher: Any, team: Any, tasks: Any, args: Any) -> Any:
    """Wrap `body(task, *args)` in a C function of four words, and hand that to the launcher."""
    body_signature = body.get_call_type(typing, (_TASK, *args), {})

    def emit(context: Any, builder: Any, signature: Any, values: list[Value]) -> None:
        _, launcher_address, team_address, task_count, arguments = values
        compiled = body.dispatcher.overloads[body_signature.args]
        context.add_linking_libs([compiled.library])
        wrapper = ir.Function(builder.module, _FOUR_WORDS, builder.module.get_unique_name("task"))
        wrapper.linkage = "internal"
        number, total, scratch, packed = wrapper.args
        inner = ir.IRBuilder(wrapper.append_basic_block())
        scratch = inner.inttoptr(scratch, context.get_value_type(_TASK[2]))
        unpacked = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(packed, arguments.type.as_pointer())))
        passed = [context.make_tuple(inner, _TASK, [number, total, scratch]), *unpacked]
        if isinstance(body_signature.args[-1], types.StarArgTuple | types.StarArgUniTuple):
            named = len(body_signature.args) - 1
            passed[named:] = [context.make_tuple(inner, body_signature.args[-1], passed[named:])]
        context.call_internal_no_propagate(inner, compiled.fndesc, body_signature, passed)
        inner.ret_void()
        addresses = [builder.ptrtoint(item, I64) for item in (wrapper, cgutils.alloca_once_value(builder, arguments))]
        builder.call(
            builder.inttoptr(launcher_address, _FOUR_WORDS.as_pointer()), [team_address, *addresses, task_count]
        )

    return types.void(body, _INT, _INT, _INT, args), emit
