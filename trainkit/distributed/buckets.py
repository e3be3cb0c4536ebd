"""This module cuts a model's gradients into buckets, each of which travels as one message."""

from typing import NamedTuple

BUCKET_VALUES = 1 << 22  # far below MPI's limit of 2**31


class Piece(NamedTuple):
    """Stands for a slice of the flat gradient of the parameter at `place` in the list of parameters."""

    place: int
    values: slice


def buckets_of(sizes: list[int]) -> list[list[Piece]]:
    """Group the gradients of parameters with these sizes into buckets, each of which travels as one message.

    The last parameters come first, as backward reaches them. Small ones share a bucket, and large ones are cut up.
    """
    buckets: list[list[Piece]] = []
    shared: list[Piece] = []
    used = 0
    for place, size in reversed(list(enumerate(sizes))):
        if 4 * size >= BUCKET_VALUES:
            starts = range(0, size, BUCKET_VALUES)
            buckets += [[Piece(place, slice(start, min(start + BUCKET_VALUES, size)))] for start in starts]
            continue
        if used + size > BUCKET_VALUES:
            buckets.append(shared)
            shared, used = [], 0
        shared.append(Piece(place, slice(0, size)))
        used += size
    return [*buckets, shared] if shared else buckets
