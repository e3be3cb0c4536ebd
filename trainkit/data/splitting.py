"""Setting part of a data set aside for validation."""

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.random import Generator
from trainkit.data.sources import Source
from trainkit.errors import InputError


def are_labels(targets: object) -> bool:
    """Say whether the targets are one whole number for each sample."""
    return isinstance(targets, np.ndarray) and targets.dtype.kind in "biu" and targets.size == len(targets)


def split_indices(count: int, labels: NDArray | None, fraction: float, seed: int) -> tuple[NDArray, NDArray]:
    """Return the samples to train on and those held out. Each class gives its share, and keeps one for training."""
    if not 0 < fraction < 1:
        raise InputError(f"the share for validation must be between 0 and 1, such as 0.1; got {fraction}")
    held = max(1, round(count * fraction))
    if held >= count:
        raise InputError(f"setting {fraction} of {count} samples aside leaves none to train on; give a smaller share")
    order = Generator(seed, "split").permutation(count)
    if labels is not None:
        order = order[np.argsort(labels.reshape(-1)[order], kind="stable")]
        _, starts, sizes = np.unique(labels.reshape(-1)[order], return_index=True, return_counts=True)
        rank, size = np.arange(count) - starts.repeat(sizes), sizes.repeat(sizes)
        turn = np.where(rank == size - 1, 2.0, (rank + 0.5) / size)
        order = order[np.lexsort((Generator(seed, "split", "ties").permutation(count), turn))]
    return np.sort(order[held:]), np.sort(order[:held])


def split_rows(source: Source, fraction: float, seed: int) -> tuple[NDArray, NDArray]:
    """Return the numbers of the samples that `split` puts in each part."""
    return split_indices(len(source), source.targets if are_labels(source.targets) else None, fraction, seed)


def split(source: Source, fraction: float, seed: int) -> tuple[Source, Source]:
    """Return the training part and the validation part of a source."""
    return source.parts(*split_rows(source, fraction, seed))
