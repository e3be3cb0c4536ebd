"""Joining a model's outputs for several batches into one array, with a row for each sample."""

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data.loader import Loader
from trainkit.errors import ShapeError
from trainkit.support.nested import Nested, map_leaves
from trainkit.support.notices import notify


def join_outputs(outputs: list[Nested], batches: list[NDArray], loader: Loader) -> Nested:
    """Join the outputs for these batches of a loader. Their rows come in the data set's order."""
    if loader.source.batching is None:
        return map_leaves(lambda *parts: _joined(parts), *outputs)
    samples = np.concatenate(batches) % len(loader)
    order = np.argsort(samples, kind="stable")
    if not np.array_equal(samples, np.arange(len(loader))):
        notify(
            f"The DataLoader gives {len(samples):,} samples, and its data set has {len(loader):,}. "
            "The result has a row for each that it gives, in the data set's order."
        )

    def join(*parts: NDArray) -> NDArray:
        for part, batch in zip(parts, batches, strict=True):
            if len(part) != len(batch):
                raise ShapeError(
                    f"to predict, an output needs a row for each sample, and a batch of {len(batch)} gave the shape "
                    f"{part.shape}. Put the samples on the first axis, or call the model in a loop over the DataLoader"
                )
        return _joined(parts)[order]

    return map_leaves(join, *outputs)


def _joined(parts: tuple[NDArray, ...]) -> NDArray:
    shapes = sorted({part.shape[1:] for part in parts})
    if len(shapes) == 1:
        return np.concatenate(parts)
    if len(set(map(len, shapes))) > 1:
        raise ShapeError(f"the batches' outputs differ in their number of axes, so they cannot be joined: {shapes}")
    largest = tuple(map(max, *shapes))
    notify(f"The batches' outputs differ in shape, so each sample's is filled up with zeros to {largest}.")
    joined, first = np.zeros((sum(map(len, parts)), *largest), parts[0].dtype), 0
    for part in parts:
        joined[(slice(first, first + len(part)), *map(slice, part.shape[1:]))] = part
        first += len(part)
    return joined
