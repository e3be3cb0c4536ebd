"""What the worker threads need from LLVM: atomics, locks, and calls through an address."""

import sys
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from trainkit.kernels.simd.cpu import INSTRUCTION_SET, TARGET
from trainkit.kernels.simd.inlining import emitter
from trainkit.kernels.simd.pointer import I32, I64, Array, Pointer, Value
from trainkit.kernels.simd.vector import call_llvm

_INT = types.int64
_ARM_YIELD = 1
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
def pause(typing: Any) -> Any:
    """Leave the core's units to its other hardware thread for a moment."""

    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> None:
        if TARGET[0].startswith("x86_64"):
            call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType())
        elif INSTRUCTION_SET == "neon":
            call_llvm(builder, "llvm.aarch64.hint", ir.VoidType(), I32(_ARM_YIELD))

    return types.void(), emit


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


def fan_out(body: Any) -> Any:
    """launch(launcher, team, tasks, args), which hands the launcher `body(task, *args)` as a C function."""

    @intrinsic
    def launch(typing: Any, launcher: Any, team: Any, tasks: Any, args: Any) -> Any:
        emit_body = emitter(body, (_TASK, *args))[1]

        def emit(context: Any, b: Any, signature: Any, values: list[Value]) -> None:
            launcher_address, team_address, task_count, arguments = values
            wrapper = ir.Function(b.module, _FOUR_WORDS, b.module.get_unique_name("task"))
            wrapper.linkage = "internal"
            wrapper.attributes.add("optsize")  # LLVM would unroll loops that run twice, and take long about it
            number, total, scratch, packed = wrapper.args
            inner = ir.IRBuilder(wrapper.append_basic_block())
            scratch = inner.inttoptr(scratch, context.get_value_type(_TASK[2]))
            unpacked = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(packed, arguments.type.as_pointer())))
            emit_body(context, inner, [context.make_tuple(inner, _TASK, [number, total, scratch]), *unpacked])
            inner.ret_void()
            addresses = [b.ptrtoint(item, I64) for item in (wrapper, cgutils.alloca_once_value(b, arguments))]
            b.call(b.inttoptr(launcher_address, _FOUR_WORDS.as_pointer()), [team_address, *addresses, task_count])

        return types.void(_INT, _INT, _INT, args), emit

    return launch
