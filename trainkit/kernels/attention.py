"""Attention and its gradients, on float32 arrays of shape (batch, heads, length, depth) with any strides."""

import functools
from typing import Any, NamedTuple

import numpy as np

from trainkit.kernels import attention_blocks as kernels
from trainkit.kernels.launch import tasks_for
from trainkit.kernels.layout import Order, contiguous, empty_in_order, steps_of
from trainkit.kernels.memory import NDArray, Shape, dry_run, empty
from trainkit.kernels.random import Stream
from trainkit.kernels.simd.strided import BAND
from trainkit.kernels.simd.vector import LANES
from trainkit.kernels.workers import SCRATCH_FLOATS

DEEPEST_HEAD = SCRATCH_FLOATS // BAND // 8
_SHARED_BY_A_GROUP = kernels.KEY, kernels.VALUE, kernels.TO_KEY, kernels.TO_VALUE
_PRODUCTS_PER_VALUE = 16  # how many multiplications take as long as a plain pass takes for a value


class Settings(NamedTuple):
    """These say how the scores become weights. `stream` decides which of them dropout zeroes."""

    scale: float
    is_causal: bool
    dropout: float
    stream: Stream


def attend(q: NDArray, k: NDArray, v: NDArray, mask: NDArray | None, settings: Settings) -> tuple[NDArray, NDArray]:
    """Return the result, and softmax's statistics for `attention_gradients`.

    k and v may have fewer heads than q. The mask holds booleans or float32, and broadcasts to the scores' shape.
    """
    batch, heads, length, _ = q.shape
    out = empty_in_order((batch, heads, length, v.shape[3]), _order_like(q))
    statistics = empty((batch * heads * -(-length // BAND), 2, BAND))
    if not dry_run.active:
        arrays = [*_inputs(q, k, v, mask), out]
        kernels.attend(_tasks(q, k, len(statistics)), *arrays, statistics, *_description(arrays, settings))
    return out, statistics


def attention_gradients(
    q: NDArray,
    k: NDArray,
    v: NDArray,
    mask: NDArray | None,
    out: NDArray,
    statistics: NDArray,
    grad: NDArray,
    settings: Settings,
    for_mask: bool,
) -> tuple[NDArray, NDArray, NDArray, NDArray | None]:
    """Return the gradients of q, k and v and, if asked `for_mask`, that of all the scores."""
    to_q, to_k, to_v = empty_in_order(q.shape, _order_like(q)), _in_whole_vectors(k), _in_whole_vectors(v)
    to_scores = np.zeros((*q.shape[:3], k.shape[2]), np.float32) if for_mask else None
    if not q.shape[2]:  # no query will visit them
        to_k.fill(0)
        to_v.fill(0)
    arrays = [*_inputs(q, k, v, mask), out, _with_adjacent_values(grad), to_q, to_k, to_v]
    tasks, group = _tasks(q, k, len(k) * k.shape[1]), _group_size(q, k)
    kernels.attend_backward(
        tasks, *arrays[:5], statistics, *arrays[5:], to_scores, group, *_description(arrays, settings)
    )
    return to_q, to_k, to_v, to_scores


def _inputs(q: NDArray, k: NDArray, v: NDArray, mask: NDArray | None) -> list[Any]:
    if mask is not None:
        mask = _with_adjacent_values(np.broadcast_to(mask, (*mask.shape[:-1], k.shape[2])))
        mask = np.broadcast_to(mask.view(np.uint8) if mask.dtype == bool else mask, (*q.shape[:3], k.shape[2]))
    return [*map(_with_adjacent_values, (q, k, v)), mask]


def _with_adjacent_values(x: NDArray) -> NDArray:
    return x if x.strides[-1] == x.itemsize else contiguous(x)


def _order_like(x: NDArray) -> Order:
    """Keep a position's heads together, so that joining them copies nothing. Batch and length lie as in x."""
    return (2, 0, 1, 3) if len(x) > 1 and x.strides[2] > x.strides[0] > 0 else (0, 2, 1, 3)


def _in_whole_vectors(like: NDArray) -> NDArray:
    *outer, depth = like.shape
    return empty_in_order((*outer, -(-depth // LANES) * LANES), _order_like(like))[..., :depth]


def _group_size(q: NDArray, k: NDArray) -> int:
    return max(1, q.shape[1] // max(k.shape[1], 1))


def _tasks(q: NDArray, k: NDArray, items: int) -> int:
    return min(items, tasks_for(q.size * k.shape[2] // _PRODUCTS_PER_VALUE))


def _description(arrays: list[Any], settings: Settings) -> tuple[Any, ...]:
    """Return the arguments that both kernels end with."""
    q, k, v, mask = arrays[:4]
    batch, heads, length, depth = q.shape
    steps = tuple([(0, 0, 0, 0) if array is None else steps_of(array) for array in arrays])
    sizes = batch * heads, length, k.shape[2], depth, v.shape[3]
    flags = settings.is_causal, mask is not None and mask.dtype == np.uint8
    places = _places(batch, heads, _group_size(q, k), steps)
    return places, *sizes, settings.scale, *flags, settings.dropout, *settings.stream


@functools.lru_cache(256)
def _places(batch: int, heads: int, group: int, steps: tuple[Shape, ...]) -> NDArray:
    table = np.zeros((batch * heads + 1, len(kernels.ARRAYS)), np.int64)
    sample, head = np.indices((batch, heads)).reshape(2, -1)
    for array, (sample_step, head_step, position_step, _) in enumerate(steps):
        own_head = head // group if array in _SHARED_BY_A_GROUP else head
        table[:, array] = np.append(sample * sample_step + own_head * head_step, position_step)
    return table
