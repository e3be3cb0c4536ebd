"""This module works out the strides that PyTorch would give a tensor, whatever its array's real ones are.

Weights and images lie in the order that the kernels read best, which a program must not notice. In PyTorch the strides
decide whether `reshape` and `contiguous` give a view or a copy, and so whether a later write reaches the source. Each
tensor therefore carries these nominal strides, counted in values. None stands for contiguous ones, the common case.
"""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

from trainkit.core.dtypes import NDArray, Shape
from trainkit.kernels.layout import steps_of

Strides: TypeAlias = Shape | None
Layout: TypeAlias = tuple[Shape, Strides]  # a tensor's shape and strides


@functools.lru_cache(1024)
def _dense(shape: Shape, order: Shape | None = None) -> Shape:
    """Return the strides of memory with no gaps, in which `order` lists the axes from the slowest to the fastest."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


@functools.lru_cache(1024)
def _unless_contiguous(shape: Shape, strides: Shape) -> Strides:
    differs = any(size > 1 and step != dense for size, step, dense in zip(shape, strides, _dense(shape), strict=True))
    return strides if differs and 0 not in shape else None


def spelt_out(shape: Shape, strides: Strides) -> Shape:
    """Return the strides as numbers, even if they are contiguous."""
    return strides or _dense(tuple(max(size, 1) for size in shape))


def of_array(array: NDArray) -> Strides:
    """Return the strides of a tensor that is made around the user's own array."""
    return None if array.flags.c_contiguous else tuple(map(abs, steps_of(array)))


@functools.lru_cache(1024)
def permuted(shape: Shape, strides: Strides, order: Shape) -> Strides:
    """Return the strides of a view whose axes are in the given order."""
    steps = strides or _dense(shape)
    return _unless_contiguous(tuple(shape[axis] for axis in order), tuple(steps[axis] for axis in order))


def expanded(shape: Shape, strides: Strides, new_shape: Shape) -> Strides:
    """Return the strides of a view that is broadcast to `new_shape`."""
    kept = (step if size > 1 else 0 for size, step in zip(shape, strides or _dense(shape), strict=True))
    return _unless_contiguous(new_shape, (0,) * (len(new_shape) - len(shape)) + tuple(kept))


def indexed(shape: Shape, strides: Strides, key: tuple[Any, ...], new_shape: Shape) -> Strides:
    """Return the strides of the view of `new_shape` at a key of whole numbers, slices, None and `...`."""
    steps, axis = strides or _dense(shape), 0
    kept: list[int] = []
    for part in key:
        if part is None:
            kept.append(0)
        elif part is Ellipsis:
            skipped = len(shape) - sum(other is not None and other is not Ellipsis for other in key)
            kept += steps[axis : axis + skipped]
            axis += skipped
        else:
            if type(part) is slice:
                kept.append(steps[axis] * abs(int(part.step or 1)))
            axis += 1
    return _unless_contiguous(new_shape, (*kept, *steps[axis:]))


def of_diagonal(shape: Shape, strides: Strides, length: int) -> Strides:
    """Return the strides of a view that runs along a diagonal of the last two axes."""
    *outer, down, across = strides or _dense(shape)
    return _unless_contiguous((*shape[:-2], length), (*outer, down + across))


def of_windows(shape: Shape, strides: Strides, count: int, size: int, step: int) -> Strides:
    """Return the strides of a view that has `count` windows of `size` values, `step` apart, for the last axis."""
    *outer, along = strides or _dense(shape)
    return _unless_contiguous((*shape[:-1], count, size), (*outer, along * step, along))


@functools.lru_cache(1024)
def reshaped(shape: Shape, strides: Strides, new_shape: Shape) -> tuple[bool, Strides]:
    """Return whether a view can have `new_shape`, and that view's strides.

    Axes that follow each other evenly in memory form a run. A view may cut a run anywhere, but cannot join two.
    """
    if strides is None:
        return True, None
    runs: list[tuple[int, int]] = []  # each one's length and stride
    for size, step in zip(shape, strides, strict=True):
        if runs and runs[-1][1] == size * step:
            runs[-1] = runs[-1][0] * size, step
        elif size > 1:
            runs.append((size, step))
    found, left, step = [], 1, 1
    for size in reversed(new_shape):
        if left == 1 and runs:
            left, step = runs.pop()
        if left % size:
            return False, None
        found.append(step)
        left, step = left // size, step * size
    return True, _unless_contiguous(new_shape, tuple(reversed(found)))


def _slowest_first(strides: Shape) -> Shape:
    return tuple(sorted(range(len(strides)), key=lambda axis: -strides[axis]))


def like_operands(shape: Shape, operands: Sequence[Layout]) -> Strides:
    """Return the strides of an elementwise result. Its axes lie in the order of the first operand's that is whole."""
    for operand_shape, strides in operands:
        steps = expanded(operand_shape, strides, shape) or _dense(shape)
        if all(step or size == 1 for size, step in zip(shape, steps, strict=True)):
            return _unless_contiguous(shape, _dense(shape, _slowest_first(steps)))
    return None


def like_first(shape: Shape, operands: Sequence[Layout]) -> Strides:
    """Return the strides of a result whose axes lie in the order of its first operand's, whatever their sizes."""
    return like_operands(shape, [(shape, operands[0][1])])


def like_images(shape: Shape, operands: Sequence[Layout]) -> Strides:
    """Return the strides of a convolution's result or the like, which is channels-last if its input is."""
    input_shape, strides = operands[0]
    if len(shape) == len(input_shape) in (4, 5) and strides is not None:
        order = (0, *range(2, len(shape)), 1)
        steps = [strides[axis] for axis in order if input_shape[axis] > 1]
        if steps == sorted(steps, reverse=True) and input_shape[1] > 1 and 0 < strides[1] < max(strides[2:]):
            return _unless_contiguous(shape, _dense(shape, order))
    return None
