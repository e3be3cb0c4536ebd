"""16-bit operands, as the 32-bit words that the register tile multiplies.

A word is one value widened to float32. Where the CPU has the bfloat16 dot-product instruction and the terms of a sum
lie in pairs, it is two values. Both give the same bits.
"""

from typing import Any

import numpy as np

from trainkit.kernels.launch import kernel, share, tasks_for, vector_share
from trainkit.kernels.memory import BFLOAT16, NDArray, empty
from trainkit.kernels.simd.access import load, store
from trainkit.kernels.simd.cpu import MULTIPLIES_BFLOAT16
from trainkit.kernels.simd.formats import as_operand, evens_and_odds, paired, rounded_as
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.tile import PANEL_WIDTH
from trainkit.kernels.simd.vector import LANES

_PAIRS = np.dtype(np.uint32)


def in_pairs(
    dtype: np.dtype[Any], rows: NDArray, taps: NDArray, starts: NDArray
) -> tuple[int, NDArray, NDArray, NDArray] | None:
    """If every second term lies one distance after the term before it: that distance, and a's tables in words."""
    if not MULTIPLIES_BFLOAT16 or dtype != BFLOAT16 or len(taps) % 2:
        return None
    distance = int(taps[1] - taps[0]) if len(taps) and len(rows) else 0
    if distance < 1 or np.any(taps[1::2] - taps[::2] != distance):
        return None
    places = [np.divmod(table, 2 * distance) for table in (rows, taps[::2], starts)]
    if sum(within.max() for _, within in places) >= distance:
        return None
    rows, taps, starts = (run * distance + within for run, within in places)
    return distance, rows, taps, starts


def as_words(a: NDArray, pair_distance: int) -> NDArray:
    """a's memory, widened; or each run of `pair_distance` values paired with the next run."""
    if not pair_distance:
        words = empty((a.size,))
        _widen(tasks_for(a.size), a, words, a.size)
        return words
    runs = -(-a.size // (2 * pair_distance))
    words = empty((runs * pair_distance,), _PAIRS)
    _pair(tasks_for(a.size), a, words, a.size, runs, pair_distance)
    return words


@kernel
def _widen(task: Task, a: Array, words: Array, size: int) -> None:
    for at in vector_share(task, size):
        store(words, at, size - at, as_operand(a, load(a, at, size - at)))


@kernel
def _pair(task: Task, a: Array, words: Array, size: int, runs: int, distance: int) -> None:
    if distance == 1:
        for at in vector_share(task, runs):
            left = size - 2 * at
            first, second = evens_and_odds(load(a, 2 * at, left), load(a, 2 * at + LANES, max(left - LANES, 0)))
            store(words, at, runs - at, paired(as_operand(a, first), as_operand(a, second)))
        return
    for run in share(task, runs):
        for j in range(0, distance, LANES):
            at, count = 2 * run * distance + j, distance - j
            first = load(a, at, max(min(count, size - at), 0))
            second = load(a, at + distance, max(min(count, size - at - distance), 0))
            store(words, run * distance + j, count, paired(as_operand(a, first), as_operand(a, second)))


@inline
def round_panels(panels: Array, depth: int, columns: int, like: Array, terms: int) -> None:
    """Round packed float32 panels to `like`'s dtype, in place. With two `terms` a word, pair their rows."""
    for left in range(0, columns, PANEL_WIDTH):
        panel, width = panels + left * depth, min(PANEL_WIDTH, columns - left)
        for k in range(depth // terms):
            for at in range(k * terms * width, (k * terms + 1) * width, LANES):
                word = as_operand(like, rounded_as(like, load(panel, at, LANES)))
                if terms == 2:
                    word = paired(word, as_operand(like, rounded_as(like, load(panel, at + width, LANES))))
                store(panel, at - k * (terms - 1) * width, LANES, word)
