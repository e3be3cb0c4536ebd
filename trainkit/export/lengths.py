"""This module finds the axes of a model's inputs that may have any length, and the sizes to trace the model at."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trainkit.export.free_sizes import BATCH_SIZES, Case
from trainkit.nn.model_inputs import ModelInput, is_shape, parts_by_path
from trainkit.support.nested import Nested, Path, from_paths

_EXAMPLE_LENGTH = 8
_LONG_LENGTH = 263  # past the usual sizes of a window or a block
_FREE = None, -1


@dataclass(frozen=True)
class Length:
    """A length is one axis of the samples of some inputs, which all have the same size along it.

    `long_size` is a larger size that the model also runs on, if one was found.
    """

    paths: tuple[Path, ...]
    axis: int
    size: int
    long_size: int | None = None

    @property
    def long_sizes(self) -> list[int]:
        """These are the larger sizes to look among, the largest first."""
        longest = max(2 * self.size + 1, _LONG_LENGTH)
        return [longest >> halvings for halvings in range(longest.bit_length()) if longest >> halvings > self.size]

    @property
    def other_sizes(self) -> tuple[int, int]:
        """These are two more sizes to try. They are smaller if they can be, as a table of positions has an end."""
        return (self.size - 1, self.size // 2 + 1) if self.size > 4 else (self.size + 1, self.size + 3)


def asked_for(shapes: Nested) -> tuple[Nested, list[Length]]:
    """Return the shapes with an example size in place of each None or -1, and the length that those stand for."""
    parts, axes = parts_by_path(shapes), {}
    for path, shape in parts.items():
        if isinstance(shape, tuple | list) and sum(size in _FREE for size in shape) == 1:
            example = tuple(_EXAMPLE_LENGTH if size in _FREE else size for size in shape)
            if is_shape(example):
                parts[path], axes[path] = example, [size in _FREE for size in shape].index(True)
    by_axis = {axis: tuple(path for path in axes if axes[path] == axis) for axis in axes.values()}
    return from_paths(parts), [Length(paths, axis, _EXAMPLE_LENGTH) for axis, paths in by_axis.items()]


def candidates(inputs: Sequence[ModelInput]) -> list[Length]:
    """Return the axes that are likely to be lengths: a sample's first, and then its last, as a Conv1d has it."""
    found: dict[tuple[int, int], tuple[Path, ...]] = {}
    for item in inputs:
        for axis in sorted({0, len(item.shape) - 1}) if item.shape else ():
            found[axis, item.shape[axis]] = (*found.get((axis, item.shape[axis]), ()), item.path)
    return [Length(paths, axis, size) for (axis, size), paths in sorted(found.items())]


def cases_for(lengths: Sequence[Length]) -> list[Case]:
    """Return the sizes to trace at: enough to fix how a number follows each size, and some more to test that."""
    given = [length.size for length in lengths]
    cases = [(batch, *given) for batch in BATCH_SIZES]
    for place, length in enumerate(lengths):
        if length.long_size is not None:  # a window or a crop may show only there
            cases.append((BATCH_SIZES[0], *given[:place], length.long_size, *given[place + 1 :]))
        for batch, size in zip(BATCH_SIZES, (length.other_sizes[0], *length.other_sizes), strict=True):
            cases.append((batch, *given[:place], size, *given[place + 1 :]))
    if len(lengths) > 1:
        cases.append((BATCH_SIZES[0], *(length.other_sizes[1] for length in lengths)))
    return cases


def resized(inputs: Sequence[ModelInput], lengths: Sequence[Length], sizes: Sequence[int]) -> list[ModelInput]:
    """Return the inputs with these sizes along the lengths."""
    changed = {(path, length.axis): size for length, size in zip(lengths, sizes, strict=True) for path in length.paths}
    return [
        replace(item, shape=tuple(changed.get((item.path, axis), size) for axis, size in enumerate(item.shape)))
        for item in inputs
    ]
