import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainkit.kernels import elementwise
from trainkit.kernels.memory import FLOAT32, BufferPool, dry_run, empty, owner_of, shapes_only

HOLDERS = {
    "itself": lambda x: x,
    "slice of a view": lambda x: x.reshape(10, -1).T[3:],
    "other dtype": lambda x: x.view(np.uint8),
    "broadcast": lambda x: np.broadcast_to(x[:1], (5, 5)),
    "memoryview": memoryview,
    "frombuffer": lambda x: np.frombuffer(x.data),
    "as_strided": lambda x: np.lib.stride_tricks.as_strided(x, (3,), (8,)),
    "dlpack": np.from_dlpack,
}


def take(pool, count):
    return pool.take((count,), FLOAT32, 4 * count)


@pytest.mark.parametrize("holder", HOLDERS)
def test_memory_is_reused_only_once_nothing_refers_to_it(holder):
    pool = BufferPool()
    first = take(pool, 10_000)
    address, held = first.ctypes.data, HOLDERS[holder](first)
    del first
    second = take(pool, 10_000)
    assert second.ctypes.data != address
    del held
    assert take(pool, 10_000).ctypes.data == address


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 50_000)), min_size=20, max_size=60))
def test_live_arrays_are_aligned_and_never_overlap(requests):
    pool, live = BufferPool(), {}
    for slot, count in requests:
        live.pop(slot, None)
        array = take(pool, count)
        assert array.ctypes.data % 64 == 0
        assert not any(np.shares_memory(array, other) for other in live.values())
        live[slot] = array


def test_growing_requests_do_not_pile_up():
    pool = BufferPool()
    for count in range(10_000, 200_000, 1000):
        take(pool, count)
    assert pool.held_bytes() <= 1.5 * 4 * 200_000


def test_a_repeated_step_soon_needs_no_fresh_memory():
    pool, seen = BufferPool(), weakref.WeakValueDictionary()

    def fresh_blocks_in_a_step():
        fresh = 0
        for counts in [90_000], [40_000] * 2, [10_000] * 8:  # no phase can use another's blocks
            arrays = [take(pool, count) for count in counts]
            fresh += sum(id(array.base) not in seen for array in arrays)
            seen.update({id(array.base): array.base for array in arrays})
            del arrays
        return fresh

    first, *_, last = [fresh_blocks_in_a_step() for _ in range(8)]
    assert (first, last) == (11, 0)


def test_requests_of_many_recurring_sizes_stay_within_three_times_the_peak():
    pool = BufferPool()
    for count in [10_000, 30_000, 70_000, 150_000] * 10:
        arrays = [take(pool, count) for _ in range(150_000 // count)]
        del arrays
        assert pool.held_bytes() <= 3 * 4 * 150_000


@pytest.mark.parametrize("count", [3, 100_000])
def test_tests_see_unwritten_memory_as_nan(count):
    assert np.isnan(empty((count,))).all()


@pytest.mark.parametrize("x", [np.zeros(8), empty((100_000,)), np.frombuffer(bytearray(64))])
def test_all_views_have_one_owner(x):
    assert owner_of(x) is owner_of(x[2:].reshape(2, -1).T) is owner_of(np.broadcast_to(x, (2, len(x))))
    assert owner_of(x) is not owner_of(x.copy())


def test_a_dry_run_runs_no_kernel_and_stops_at_its_limit():
    x = np.ones(100, np.float32)
    with pytest.raises(MemoryError, match=r"\(100,\)"), shapes_only(1000):
        assert not elementwise.add(x, x).any()
        with shapes_only(10**9):
            empty((100,))
        empty((100,))
    assert not dry_run.active
