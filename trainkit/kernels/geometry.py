"""Sliding windows, and cutting lengths into pieces."""

from typing import NamedTuple


class Axis(NamedTuple):
    """How a window slides along the height or the width."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def outputs(self) -> int:
        return (self.padded - self.span) // self.stride + 1


def ranges(length: int, count: int, unit: int) -> list[tuple[int, int]]:
    """Up to `count` nearly equal ranges that start at multiples of `unit`."""
    units = -(-length // unit)
    count = min(count, units)
    return [(i * units // count * unit, min(length, (i + 1) * units // count * unit)) for i in range(count)]
