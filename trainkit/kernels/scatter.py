"""Adding rows at given indices, which is the gradient of looking rows up."""

from trainkit.kernels.launch import kernel, share, tasks_for
from trainkit.kernels.memory import NDArray, empty
from trainkit.kernels.simd.access import load, store
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, splat


def scatter_rows(values: NDArray, indices: NDArray, rows: int, length: int) -> NDArray:
    """Zeros of shape (rows, length), with row i of `values` added at indices[i], in the order of i."""
    out = empty((rows, length))
    _scatter_rows(tasks_for(values.size + out.size), values, indices, out, indices.size, rows, length)
    return out


@kernel
def _scatter_rows(task: Task, values: Array, indices: Array, out: Array, count: int, rows: int, length: int) -> None:
    mine = share(task, rows)
    for at in range(mine.start * length, mine.stop * length, LANES):
        store(out, at, mine.stop * length - at, splat(0))
    for i in range(count):
        if mine.start <= indices[i] < mine.stop:
            row = out + indices[i] * length
            for j in range(0, length, LANES):
                store(row, j, length - j, load(row, j, length - j) + load(values, i * length + j, length - j))
