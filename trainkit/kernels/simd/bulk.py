"""Writing a kernel's output, of which it reads nothing back.

A CPU reads each cache line before it writes to it. For a small output, that read is started early. A huge one would not
stay in the cache anyway, so its lines go straight to memory, unread, which is about twice as fast. Other threads
see them after the atomic operation with which a thread reports its tasks done.
"""

from typing import Any

from trainkit.kernels.simd.access import AHEAD, emit_prefetch, emit_store, vector_address
from trainkit.kernels.simd.deferred import intrinsic, types
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import I32, I64, Value
from trainkit.kernels.simd.vector import LANES

MOST_CACHED_VALUES = 1 << 21
_LINE_BYTES = 4 * LANES


@inline
def is_huge(size: int, row: int) -> bool:
    """Say whether so many values should pass the cache by. Rows that share lines would be slow at that."""
    return size > MOST_CACHED_VALUES and row % LANES == 0


@intrinsic
def store_output(typing: Any, pointer: Any, index: Any, count: Any, vector: Any, huge: Any) -> Any:
    """Do as `store` does, in the way that suits an output that is `huge` or not."""

    def emit(context: Any, b: Any, signature: Any, args: list[Value]) -> None:
        def store_through_cache() -> None:
            emit_prefetch(b, b.gep(args[0], [b.add(args[1], I64(AHEAD))]))
            emit_store(b, pointer, *args[:4])

        if pointer.element != "float32":
            store_through_cache()
            return
        address = vector_address(b, args[0], args[1])
        starts_a_line = b.icmp_signed("==", b.and_(b.ptrtoint(address, I64), I64(_LINE_BYTES - 1)), I64(0))
        is_a_line = b.and_(starts_a_line, b.icmp_signed(">=", args[2], I64(LANES)))
        with b.if_else(b.and_(args[4], is_a_line)) as (past_cache, through_cache):
            with past_cache:
                store = b.store(args[3], address, align=_LINE_BYTES)
                store.set_metadata("nontemporal", b.module.add_metadata([I32(1)]))
            with through_cache:
                store_through_cache()

    return types.void(pointer, types.int64, types.int64, types.vector, types.boolean), emit
