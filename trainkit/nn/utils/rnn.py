"""These functions pad sequences of unequal length into a batch, or pack them for recurrent layers, with no padding."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from trainkit.core.dtypes import FLOATS, NDArray, int64
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import InputError, ShapeError, brief
from trainkit.ops.creation import full
from trainkit.ops.shape import cat
from trainkit.support.arguments import checked, one_of

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class PackedSequence(NamedTuple):
    """This is a batch without padding: `data` has the first step of every sequence, then the second, and so on.

    The sequences are sorted from the longest to the shortest, so step t has the first `batch_sizes[t]` of them.
    `sorted_indices` has their places in the original batch, and `unsorted_indices` leads back to that order.
    """

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def to(self, *args: Any, **kwargs: Any) -> "PackedSequence":
        """Return the same sequences, with their data converted as by `Tensor.to`."""
        return self._replace(data=self.data.to(*args, **kwargs))


@checked
def pad_sequence(
    sequences: Sequence[Any],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: Annotated[str, one_of("right", "left")] = "right",
) -> Tensor:
    """Stack sequences of shape (length, ...) into (longest, N, ...), or (N, longest, ...) with `batch_first`."""
    parts = [as_tensor(sequence) for sequence in sequences]
    if not all(part.ndim for part in parts) or len({part.shape[1:] for part in parts}) != 1:
        shapes = brief([tuple(part.shape) for part in parts])
        raise ShapeError(f"pad_sequence takes one sequence or more, which differ only in length, got shapes {shapes}")
    lengths = np.array([len(part) for part in parts])[:, None]
    steps = np.arange(lengths.max()) - (lengths.max() - lengths if padding_side == "left" else 0)
    rows = np.where((steps >= 0) & (steps < lengths), lengths.cumsum(0) - lengths + steps, -1)
    return _padded(cat(parts), rows if batch_first else rows.T, padding_value)


def _padded(data: Tensor, rows: NDArray, padding_value: float) -> Tensor:
    """Return data[rows], in which the row -1 stands for padding."""
    return cat([data, full((1, *data.shape[1:]), padding_value, dtype=data.dtype)])[rows]


def unpad_sequence(padded_sequences: Tensor, lengths: Any, batch_first: bool = False) -> list[Tensor]:
    """Undo `pad_sequence`, given each sequence's length."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [sequence[:length] for sequence, length in zip(sequences, as_tensor(lengths).tolist(), strict=True)]


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack a batch (longest, N, ...), or (N, longest, ...) with `batch_first`, given each sequence's length.

    The lengths must not rise along the batch, unless `enforce_sorted` is False.
    """
    if input.ndim < 2:
        raise ShapeError("pack_padded_sequence takes a batch of sequences, got shape ", input.shape)
    longest, batch = input.shape[1::-1] if batch_first else input.shape[:2]
    counts = np.array(as_tensor(lengths).tolist())
    if not batch or counts.shape != (batch,) or counts.min() < 1 or counts.max() > longest or (counts % 1).any():
        raise ShapeError(
            f"pack_padded_sequence needs {batch} lengths from 1 to {longest} for a batch of shape {input.shape} with "
            f"batch_first={batch_first}, got {brief(counts.tolist())}"
        )
    if enforce_sorted and (np.diff(counts) > 0).any():
        raise InputError("the lengths are not sorted from the longest to the shortest; pass enforce_sorted=False")
    order = np.argsort(-counts, kind="stable")
    exists = np.arange(counts.max())[:, None] < counts[order]
    steps, places = exists.nonzero()
    rows = order[places] * longest + steps if batch_first else steps * batch + order[places]
    orders = [] if enforce_sorted else [as_tensor(order), as_tensor(np.argsort(order))]
    return PackedSequence(input.flatten(0, 1)[rows], as_tensor(exists.sum(1), int64), *orders)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`, and return the batch and its lengths. `total_length` pads it further."""
    sizes = np.array(checked_batch_sizes(sequence))
    if total_length is not None and total_length < len(sizes):
        raise ShapeError(
            f"total_length must be at least that of the longest sequence, {len(sizes)}, got {total_length}"
        )
    sizes = np.pad(sizes, (0, (total_length or len(sizes)) - len(sizes)))[:, None]
    _, unsorting = checked_orders(sequence)
    places = np.arange(sizes.max()) if unsorting is None else unsorting
    rows = np.where(places < sizes, sizes.cumsum(0) - sizes + places, -1)
    return _padded(sequence.data, rows.T if batch_first else rows, padding_value), as_tensor((rows >= 0).sum(0), int64)


def pack_sequence(sequences: Sequence[Any], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences, each of shape (length, ...)."""
    return pack_padded_sequence(pad_sequence(sequences), [len(item) for item in sequences], False, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))


def checked_batch_sizes(sequence: PackedSequence) -> tuple[int, ...]:
    """Return how many sequences each step has, after checking that this agrees with the data."""
    sizes = as_tensor(sequence.batch_sizes)
    counts = sizes.tolist() if sizes.ndim == 1 and sizes.dtype not in FLOATS else []
    if not counts or counts != sorted(counts, reverse=True) or counts[-1] < 1 or sum(counts) != len(sequence.data):
        raise ShapeError(
            f"the batch_sizes of a PackedSequence must not rise, and must add up to its {len(sequence.data)} rows, "
            f"got {brief(sizes.tolist())}; make it with pack_padded_sequence"
        )
    return tuple(counts)


def checked_orders(sequence: PackedSequence) -> tuple[NDArray | None, NDArray | None]:
    """Return the sorted and the unsorted indices, after checking that each names every sequence once.

    If only the sorted ones were given, the others follow from them.
    """
    batch, given = int(sequence.batch_sizes[0]), (sequence.sorted_indices, sequence.unsorted_indices)
    sorting, unsorting = (None if order is None else as_tensor(order).numpy() for order in given)
    for order in sorting, unsorting:
        if order is not None and (order.shape != (batch,) or not np.array_equal(np.sort(order), np.arange(batch))):
            raise ShapeError(
                f"the indices of a PackedSequence must name each of its {batch} sequences once, "
                f"got {brief(order.tolist())}; make it with pack_padded_sequence"
            )
    return sorting, np.argsort(sorting) if unsorting is None and sorting is not None else unsorting
