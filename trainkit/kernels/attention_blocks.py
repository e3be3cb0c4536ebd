"""The kernels of attention. They meet the scores one block at a time, and never hold more than a block of them.

A block has a row for each of KEYS keys and a column for each of BAND queries. With the queries along a vector's lanes,
softmax needs no sums across lanes, and keys and values are multiplied where they lie. Softmax is carried from block to
block as each query's largest score so far and its sum of exponentials. Backward computes the scores again.
"""

import math

from trainkit.kernels.elementary import exp_of_negative
from trainkit.kernels.launch import kernel, share
from trainkit.kernels.simd.access import load, store, transpose_block
from trainkit.kernels.simd.inlining import called, inline
from trainkit.kernels.simd.philox import random_vectors
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.strided import BAND, multiply_band
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.tile import whole_vectors
from trainkit.kernels.simd.vector import LANES, Vector, fma, keep_first, lane_max, splat, where

KEYS = 64
_BLOCK = KEYS * BAND
_DRAWS = 4  # the vectors that one call of `random_vectors` gives

# The table `places` has a row for each head of each sample, which says where that head starts in each array.
# A last row has each array's step from one position of the sequence to the next.
ARRAYS = QUERY, KEY, VALUE, MASK, OUT, GRAD, TO_QUERY, TO_KEY, TO_VALUE = range(9)
_FIELDS = len(ARRAYS)


@called
def _transpose(source: Array, source_step: int, rows: int, columns: int, target: Array, step: int, pads: bool) -> None:
    """Copy a matrix to its transpose. If it `pads`, zeros fill each row of the target up to whole vectors."""
    for i in range(0, rows, LANES):
        for j in range(0, columns, LANES):
            corner, width = source + (i * source_step + j), LANES if pads else rows - i
            transpose_block(corner, source_step, rows - i, columns - j, target + (j * step + i), step, width)


@inline
def _scale(block: Array, rows: int, lane: int, factor: Vector) -> None:
    for at in range(lane, rows * BAND, BAND):
        store(block, at, LANES, load(block, at, LANES) * factor)


@inline
def _read_mask(mask: Array, step: int, is_boolean: bool, queries: int, keys: int, block: Array) -> bool:
    """Fill the block with what the mask adds to the scores, and return whether it leaves any of them in play."""
    _transpose(mask, step, queries, keys, block, BAND, True)
    in_play = splat(0)
    for lane in range(0, queries, LANES):
        for at in range(lane, keys * BAND, BAND):
            added = load(block, at, LANES)
            added = where(added == 0, -math.inf, 0) if is_boolean else added
            store(block, at, LANES, added)
            in_play += keep_first(queries - lane, where(added == -math.inf, 0, 1), 0)
    store(block, _BLOCK, 1, lane_max(in_play))
    return block[_BLOCK] > 0


@inline
def _hide_later_keys(block: Array, keys: int, queries: int, lead: int) -> None:
    """Make attention causal in a block whose first key lies `lead` positions after its first query."""
    for lane in range(0, queries, LANES):
        for key in range(max(0, lane - lead + 1), keys):
            at = key * BAND + lane
            store(block, at, LANES, keep_first(key + lead - lane, splat(-math.inf), load(block, at, LANES)))


@inline
def _draw_dropout(block: Array, keys: int, queries: int, key: int, stream: int, position: int, p: float) -> None:
    """Fill the block with the factors of dropout. `position` numbers the block among all."""
    kept = 1 / (1 - splat(p))
    for lane in range(0, queries, LANES):
        for row in range(0, keys, _DRAWS):
            draws = random_vectors(key, stream, (position * _BLOCK + row * BAND) // _DRAWS + lane)
            for i in range(_DRAWS):
                store(block, (row + i) * BAND + lane, LANES, where(draws[i] < p, 0, kept))


@inline
def _finite(top: Vector) -> Vector:
    """Return what to subtract from the scores. A query whose keys are all masked has no largest one."""
    return where(top == -math.inf, 0, top)


@inline
def _interleaved(number: int, count: int) -> int:
    """Pair early queries with late ones, so that equal shares of causal attention are equal work."""
    return count - 1 - number // 2 if number % 2 else number // 2


@kernel
def attend(
    task: Task,
    q: Array,
    k: Array,
    v: Array,
    mask: Array,
    out: Array,
    statistics: Array,
    places: Array,
    heads: int,
    length: int,
    key_length: int,
    depth: int,
    value_depth: int,
    scale: float,
    is_causal: bool,
    is_boolean: bool,
    p: float,
    random_key: int,
    stream: int,
) -> None:
    """Write the result, and for each band of queries their largest scores and the reciprocals of their sums."""
    steps, bands = places + heads * _FIELDS, (length + BAND - 1) // BAND
    scores, dropped, queries_t = task.scratch, task.scratch + 2 * _BLOCK, task.scratch + 3 * _BLOCK
    result_t = queries_t + depth * BAND
    for item in share(task, heads * bands):
        head, band = item // bands, _interleaved(item % bands, bands)
        starts, first = places + head * _FIELDS, band * BAND
        queries, tops = min(BAND, length - first), statistics + (head * bands + band) * 2 * BAND
        totals = tops + BAND
        _transpose(q + (starts[QUERY] + first * steps[QUERY]), steps[QUERY], queries, depth, queries_t, BAND, True)
        for lane in range(0, queries, LANES):
            _scale(queries_t, depth, lane, splat(scale))
            store(tops, lane, LANES, splat(-math.inf))
            store(totals, lane, LANES, splat(0))
        for at in range(0, value_depth * BAND, LANES):
            store(result_t, at, LANES, splat(0))

        end = min(key_length, first + queries) if is_causal else key_length
        for start in range(0, end, KEYS):
            keys = min(KEYS, end - start)
            if mask:
                corner = mask + (starts[MASK] + first * steps[MASK] + start)
                if not _read_mask(corner, steps[MASK], is_boolean, queries, keys, scores):
                    continue
            key_rows, value_rows = k + (starts[KEY] + start * steps[KEY]), v + (starts[VALUE] + start * steps[VALUE])
            multiply_band(key_rows, steps[KEY], 1, keys, depth, queries_t, BAND, queries, scores, BAND, bool(mask))
            if is_causal:
                _hide_later_keys(scores, keys, queries, start - first)
            if p > 0:
                position = (head * bands + band) * (key_length // KEYS + 1) + start // KEYS
                _draw_dropout(dropped, keys, queries, random_key, stream, position, p)
            for lane in range(0, queries, LANES):
                top = old_top = load(tops, lane, LANES)
                for at in range(lane, keys * BAND, BAND):
                    score = load(scores, at, LANES)
                    top = where(score > top, score, top)
                shift, total = _finite(top), splat(0)
                for at in range(lane, keys * BAND, BAND):
                    weight = exp_of_negative(load(scores, at, LANES) - shift)
                    total += weight
                    store(scores, at, LANES, weight * load(dropped, at, LANES) if p > 0 else weight)
                faded = exp_of_negative(old_top - shift)
                store(tops, lane, LANES, top)
                store(totals, lane, LANES, fma(load(totals, lane, LANES), faded, total))
                _scale(result_t, value_depth if start else 0, lane, faded)
            multiply_band(value_rows, 1, steps[VALUE], value_depth, keys, scores, BAND, queries, result_t, BAND, True)

        for lane in range(0, queries, LANES):
            total = load(totals, lane, LANES)
            store(totals, lane, LANES, where(total == 0, 0, 1 / total))
            _scale(result_t, value_depth, lane, load(totals, lane, LANES))
        _transpose(result_t, BAND, value_depth, queries, out + (starts[OUT] + first * steps[OUT]), steps[OUT], False)


@inline
def _copy_scaled(source: Array, columns: int, factor: float, to: Array) -> None:
    """Copy a row, times a factor, to whole vectors."""
    for j in range(0, columns, LANES):
        store(to, j, LANES, load(source, j, columns - j) * factor)


@inline
def _add_product(block: Array, keys: int, queries: int, rows: Array, columns: int, to: Array, step: int) -> None:
    """Add block @ rows to a gradient of keys or of values."""
    for j in range(0, columns, BAND):
        count = min(BAND, columns - j)
        multiply_band(block, BAND, 1, keys, queries, rows + j, whole_vectors(columns), count, to + j, step, True)


@inline
def _clear(to: Array, step: int, rows: int, columns: int) -> None:
    for i in range(rows):
        for j in range(0, columns, LANES):
            store(to, i * step + j, LANES, splat(0))


@kernel
def attend_backward(
    task: Task,
    q: Array,
    k: Array,
    v: Array,
    mask: Array,
    out: Array,
    statistics: Array,
    grad: Array,
    to_q: Array,
    to_k: Array,
    to_v: Array,
    to_scores: Array,
    group: int,
    places: Array,
    heads: int,
    length: int,
    key_length: int,
    depth: int,
    value_depth: int,
    scale: float,
    is_causal: bool,
    is_boolean: bool,
    p: float,
    random_key: int,
    stream: int,
) -> None:
    """Write the gradients. A task takes each `group` of heads that shares keys and values whole, and in order.

    Softmax's division by the sum is applied to the incoming gradient, which is smaller than the scores.
    """
    steps, bands = places + heads * _FIELDS, (length + BAND - 1) // BAND
    width, value_width = whole_vectors(depth), whole_vectors(value_depth)
    weights, dropped, slopes = task.scratch, task.scratch + 2 * _BLOCK, task.scratch + 3 * _BLOCK
    means = slopes + _BLOCK
    query_rows = means + BAND
    queries_t, to_queries_t = query_rows + width * BAND, query_rows + 2 * width * BAND
    grad_rows = to_queries_t + width * BAND
    grad_t, out_t = grad_rows + value_width * BAND, grad_rows + 2 * value_width * BAND
    groups = share(task, heads // group)
    for item in range(groups.start * group * bands, groups.stop * group * bands):
        head, first = item // bands, item % bands * BAND
        starts, queries, tops = places + head * _FIELDS, min(BAND, length - first), statistics + item * 2 * BAND
        to_keys, to_values = to_k + starts[TO_KEY], to_v + starts[TO_VALUE]
        if item % (group * bands) == 0:
            _clear(to_keys, steps[TO_KEY], key_length, depth)
            _clear(to_values, steps[TO_VALUE], key_length, value_depth)
        own_q, own_grad = q + (starts[QUERY] + first * steps[QUERY]), grad + (starts[GRAD] + first * steps[GRAD])
        for i in range(queries):
            _copy_scaled(own_q + i * steps[QUERY], depth, scale, query_rows + i * width)
            _copy_scaled(own_grad + i * steps[GRAD], value_depth, tops[BAND + i], grad_rows + i * value_width)
        _transpose(query_rows, width, queries, depth, queries_t, BAND, True)
        _transpose(grad_rows, value_width, queries, value_depth, grad_t, BAND, True)
        _transpose(out + (starts[OUT] + first * steps[OUT]), steps[OUT], queries, value_depth, out_t, BAND, True)
        for lane in range(0, queries, LANES):
            mean = splat(0)
            for at in range(lane, value_depth * BAND, BAND):
                mean = fma(load(grad_t, at, LANES), load(out_t, at, LANES), mean)
            store(means, lane, LANES, mean)
        _clear(to_queries_t, BAND, depth, BAND)

        end = min(key_length, first + queries) if is_causal else key_length
        for start in range(0, end, KEYS):
            keys = min(KEYS, end - start)
            if mask:
                corner = mask + (starts[MASK] + first * steps[MASK] + start)
                if not _read_mask(corner, steps[MASK], is_boolean, queries, keys, weights):
                    continue
            key_rows, value_rows = k + (starts[KEY] + start * steps[KEY]), v + (starts[VALUE] + start * steps[VALUE])
            multiply_band(key_rows, steps[KEY], 1, keys, depth, queries_t, BAND, queries, weights, BAND, bool(mask))
            multiply_band(value_rows, steps[VALUE], 1, keys, value_depth, grad_t, BAND, queries, slopes, BAND, False)
            if is_causal:
                _hide_later_keys(weights, keys, queries, start - first)
            if p > 0:
                position = item * (key_length // KEYS + 1) + start // KEYS
                _draw_dropout(dropped, keys, queries, random_key, stream, position, p)
            for lane in range(0, queries, LANES):
                shift, mean = _finite(load(tops, lane, LANES)), load(means, lane, LANES)
                for at in range(lane, keys * BAND, BAND):
                    weight = exp_of_negative(load(weights, at, LANES) - shift)
                    factor = load(dropped, at, LANES) if p > 0 else splat(1)
                    store(weights, at, LANES, weight * factor)
                    store(slopes, at, LANES, weight * fma(load(slopes, at, LANES), factor, -mean))
            multiply_band(key_rows, 1, steps[KEY], depth, keys, slopes, BAND, queries, to_queries_t, BAND, True)
            _add_product(slopes, keys, queries, query_rows, depth, to_keys + start * steps[TO_KEY], steps[TO_KEY])
            to_rows = to_values + start * steps[TO_VALUE]
            _add_product(weights, keys, queries, grad_rows, value_depth, to_rows, steps[TO_VALUE])
            if to_scores:
                to_block = to_scores + ((head * length + first) * key_length + start)
                _transpose(slopes, BAND, keys, queries, to_block, key_length, False)

        for lane in range(0, queries, LANES):
            _scale(to_queries_t, depth, lane, splat(scale))
        to_queries = to_q + (starts[TO_QUERY] + first * steps[TO_QUERY])
        _transpose(to_queries_t, BAND, depth, queries, to_queries, steps[TO_QUERY], False)
