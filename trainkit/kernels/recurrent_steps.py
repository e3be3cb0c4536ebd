"""The time loops of recurrent layers, forward and backward.

Sequences do not affect each other, so a task takes some of them, in one direction, through all the steps alone.
A step is one product with the hidden weights, and then the cell's own arithmetic, on one vector of units at a time.

Arrays of positions are (position, direction, values), and sequence b is at position `starts[t] + b * stride` at step t.
Only the first `counts[t]` sequences are that long. That describes batches with either axis first, and packed ones too.
Arrays of states are (direction, sequence, values), and are updated in place.
"""

from trainkit.kernels.elementary import flush, sigmoid, tanh
from trainkit.kernels.launch import kernel, share
from trainkit.kernels.simd.access import load, store
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.strided import BAND, multiply_band
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, Vector, fma, splat, where

TANH, RELU, GRU, LSTM = range(4)

# In the cells' functions, each pointer is to one vector of units, of which `count` exist. Gates lie `size` apart.
# `gates` comes with the input's share of each gate, and is left with the gate's value. `sums` has the hidden state's.


@inline
def _gate_input(gates: Array, sums: Array, at: int, count: int) -> Vector:
    return load(gates, at, count) + load(sums, at, count)


@inline
def _lstm(gates: Array, sums: Array, size: int, count: int, memory: Array) -> Vector:
    admit, keep = sigmoid(_gate_input(gates, sums, 0, count)), sigmoid(_gate_input(gates, sums, size, count))
    fresh, show = tanh(_gate_input(gates, sums, 2 * size, count)), sigmoid(_gate_input(gates, sums, 3 * size, count))
    store(gates, 0, count, admit)
    store(gates, size, count, keep)
    store(gates, 2 * size, count, fresh)
    store(gates, 3 * size, count, show)
    remembered = fma(keep, load(memory, 0, count), admit * fresh)
    store(memory, 0, count, remembered)
    return show * tanh(remembered)


@inline
def _lstm_backward(gates: Array, size: int, count: int, old: Vector, grad: Vector, to_memory: Array, to: Array) -> None:
    admit, keep = load(gates, 0, count), load(gates, size, count)
    fresh, show = load(gates, 2 * size, count), load(gates, 3 * size, count)
    shown = tanh(fma(keep, old, admit * fresh))
    to_remembered = fma(grad * show, fma(-shown, shown, 1), load(to_memory, 0, count))
    store(to, 0, count, flush(to_remembered * fresh * (admit * (1 - admit))))
    store(to, size, count, flush(to_remembered * old * (keep * (1 - keep))))
    store(to, 2 * size, count, flush(to_remembered * admit * fma(-fresh, fresh, 1)))
    store(to, 3 * size, count, flush(grad * shown * (show * (1 - show))))
    store(to_memory, 0, count, flush(to_remembered * keep))


@inline
def _gru(gates: Array, sums: Array, size: int, count: int, old: Vector) -> Vector:
    reset, keep = sigmoid(_gate_input(gates, sums, 0, count)), sigmoid(_gate_input(gates, sums, size, count))
    fresh = tanh(fma(reset, load(sums, 2 * size, count), load(gates, 2 * size, count)))
    store(gates, 0, count, reset)
    store(gates, size, count, keep)
    store(gates, 2 * size, count, fresh)
    return fma(keep, old - fresh, fresh)


@inline
def _gru_backward(
    gates: Array, size: int, count: int, old: Vector, recalled: Vector, grad: Vector, to: Array
) -> Vector:
    """Write the gradients of `sums`, and return that of the input's share of the last gate, which differs."""
    reset, keep, fresh = load(gates, 0, count), load(gates, size, count), load(gates, 2 * size, count)
    to_fresh = flush(grad * (1 - keep) * fma(-fresh, fresh, 1))
    store(to, 0, count, flush(to_fresh * recalled * (reset * (1 - reset))))
    store(to, size, count, flush(grad * (old - fresh) * (keep * (1 - keep))))
    store(to, 2 * size, count, flush(to_fresh * reset))
    return to_fresh


@inline
def _multiply(a: Array, a_step: int, rows: int, depth: int, bands: Array, columns: int, c: Array, c_step: int) -> None:
    """Add a @ b to c, where b is packed as bands of columns."""
    for j in range(0, columns, BAND):
        multiply_band(a, a_step, 1, rows, depth, bands + j * depth, BAND, min(BAND, columns - j), c + j, c_step, True)


@inline
def _copy(source: Array, target: Array, count: int) -> None:
    for j in range(0, count, LANES):
        store(target, j, count - j, load(source, j, count - j))


@kernel
def run(
    task: Task,
    gates: Array,
    bands: Array,
    bias: Array,
    hidden: Array,
    memory: Array,
    sums: Array,
    out: Array,
    previous: Array,
    kept: Array,
    cell: int,
    starts: Array,
    counts: Array,
    steps: int,
    stride: int,
    directions: int,
    batch: int,
    together: int,
    size: int,
    width: int,
    sums_step: int,
) -> None:
    """Take `together` sequences at a time through all steps. `width` is the size of all gates.

    For backward, `previous` gets the hidden state before each step. `kept` gets an LSTM's memory before it, or the
    hidden state's share of a GRU's last gate.
    """
    blocks = (batch + together - 1) // together
    for item in share(task, directions * blocks):
        direction, first = item // blocks, item % blocks * together
        state = direction * batch + first
        weights, own_sums = bands + direction * ((width + BAND - 1) // BAND * BAND * size), sums + state * sums_step
        for step in range(steps):
            t = steps - 1 - step if direction else step
            rows = min(together, counts[t] - first)
            for i in range(rows):
                _copy(bias + direction * width, own_sums + i * sums_step, width)
            _multiply(hidden + state * size, size, rows, size, weights, width, own_sums, sums_step)
            for i in range(rows):
                place = (starts[t] + (first + i) * stride) * directions + direction
                for j in range(0, size, LANES):
                    count, unit, at = size - j, (state + i) * size + j, place * size + j
                    own, recalled = gates + (place * width + j), own_sums + (i * sums_step + j)
                    old = load(hidden, unit, count)
                    if previous:
                        store(previous, at, count, old)
                    if kept:
                        store(kept, at, count, load(memory + unit if cell == LSTM else recalled + 2 * size, 0, count))
                    if cell == LSTM:
                        new = _lstm(own, recalled, size, count, memory + unit)
                    elif cell == GRU:
                        new = _gru(own, recalled, size, count, old)
                    else:
                        total = _gate_input(own, recalled, 0, count)
                        new = tanh(total) if cell == TANH else where(total <= 0, 0, total)
                        store(own, 0, count, new)
                    store(hidden, unit, count, new)
                    store(out, at, count, new)


@kernel
def run_backward(
    task: Task,
    gates: Array,
    bands: Array,
    previous: Array,
    kept: Array,
    grad: Array,
    to_hidden: Array,
    to_memory: Array,
    sums: Array,
    to_gates: Array,
    to_sums: Array,
    cell: int,
    starts: Array,
    counts: Array,
    steps: int,
    stride: int,
    directions: int,
    batch: int,
    together: int,
    size: int,
    width: int,
    sums_step: int,
) -> None:
    """Take the states' gradients back through all steps, and write those of both shares of the gates.

    The two are the same but in a GRU, so only that has `to_sums`. The rows of `to_hidden` are whole vectors.
    Gradients fade over many steps, and are flushed to zero before they become subnormal and slow.
    """
    blocks, hidden_step = (batch + together - 1) // together, (size + LANES - 1) // LANES * LANES
    for item in share(task, directions * blocks):
        direction, first = item // blocks, item % blocks * together
        state = direction * batch + first
        weights, own_sums = bands + direction * ((size + BAND - 1) // BAND * BAND * width), sums + state * sums_step
        own_hidden = to_hidden + state * hidden_step
        for step in range(steps):
            t = step if direction else steps - 1 - step
            rows = min(together, counts[t] - first)
            for i in range(rows):
                place, row = (starts[t] + (first + i) * stride) * directions + direction, own_sums + i * sums_step
                for j in range(0, size, LANES):
                    count, at, own = size - j, place * size + j, gates + (place * width + j)
                    incoming, bypass = load(own_hidden, i * hidden_step + j, count), splat(0)
                    incoming = flush(incoming + load(grad, at, count) if grad else incoming)
                    if cell == LSTM:
                        memory = to_memory + ((state + i) * size + j)
                        _lstm_backward(own, size, count, load(kept, at, count), incoming, memory, row + j)
                    elif cell == GRU:
                        old, recalled = load(previous, at, count), load(kept, at, count)
                        to_fresh = _gru_backward(own, size, count, old, recalled, incoming, row + j)
                        store(to_gates, place * width + 2 * size + j, count, to_fresh)
                        bypass = incoming * load(own, size, count)
                    else:
                        new = load(own, 0, count)
                        to_total = incoming * fma(-new, new, 1) if cell == TANH else where(new <= 0, 0, incoming)
                        store(row, j, count, flush(to_total))
                    store(own_hidden, i * hidden_step + j, LANES, bypass)
                _copy(row, to_gates + place * width, 2 * size if to_sums else width)
                if to_sums:
                    _copy(row, to_sums + place * width, width)
            _multiply(own_sums, sums_step, rows, width, weights, size, own_hidden, hidden_step)
