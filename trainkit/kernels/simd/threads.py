"""What the worker threads need from LLVM: atomics, locks, and calls through an address."""

import sys
from typing import Any, NamedTuple

from llvmlite import ir

from trainkit.kernels.simd.cpu import INSTRUCTION_SET, TARGET
from trainkit.kernels.simd.deferred import intrinsic, types
from trainkit.kernels.simd.pointer import I32, I64, Array, Value
from trainkit.kernels.simd.vector import call_llvm

_ARM_YIELD = 1
_FOUR_WORDS = ir.FunctionType(ir.VoidType(), [I64] * 4)


class Task(NamedTuple):
    """A kernel's first argument: which of `total` tasks this is, and float32 memory of the thread's own."""

    number: int
    total: int
    scratch: Array


def _atomic(operation: str) -> Any:
    @intrinsic
    def update(typing: Any, words: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
            return builder.atomic_rmw(operation, builder.gep(args[0], [args[1]]), args[2], "seq_cst")

        return types.int64(words, types.int64, types.int64), emit

    return update


# Both return the old value.
atomic_add, atomic_swap = _atomic("add"), _atomic("xchg")


@intrinsic
def atomic_read(typing: Any, words: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
        return builder.load_atomic(builder.gep(args[0], [args[1]]), "seq_cst", 8)

    return types.int64(words, types.int64), emit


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

    return types.void(types.int64), emit


@intrinsic
def wake(typing: Any, lock: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> None:
        call_llvm(builder, "PyThread_release_lock", ir.VoidType(), args[0])

    return types.void(types.int64), emit


@intrinsic
def words_at(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
        return builder.inttoptr(args[0], I64.as_pointer())

    return types.Pointer("int64")(types.int64), emit


@intrinsic
def call_address(typing: Any, address: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> None:
        builder.call(builder.inttoptr(args[0], _FOUR_WORDS.as_pointer()), args[1:])

    return types.void(*[types.int64] * 5), emit
