"""Data sets that give a sample by its number."""

import bisect
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from trainkit.core.dtypes import int64
from trainkit.core.random import Generator, rng
from trainkit.core.tensor import Tensor
from trainkit.data import sources
from trainkit.errors import InputError, brief, listing
from trainkit.support.arguments import is_real, is_whole

Sample = TypeVar("Sample", covariant=True)


class Dataset(Generic[Sample]):
    """A base class for data sets: define `__len__` and `__getitem__`."""

    def __getitem__(self, index: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: Any) -> "ConcatDataset":
        return ConcatDataset([self, other])


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """A data set whose sample i is row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        if not tensors or not all(isinstance(item, Tensor) and item.ndim for item in tensors):
            raise InputError("TensorDataset takes tensors with a row for each sample; convert arrays with tk.tensor")
        if len(set(map(len, tensors))) > 1:
            raise InputError(f"TensorDataset needs as many rows in each tensor, got {listing(map(len, tensors))}")
        self.tensors = tensors

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def _as_source(self) -> sources.Source | None:
        return None if any(tensor.requires_grad for tensor in self.tensors) else sources.Arrays(*self.tensors)


class Subset(Dataset[Any]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: Any) -> Any:
        chosen = [self.indices[place] for place in index] if isinstance(index, list) else self.indices[index]
        return self.dataset[chosen]

    def _as_source(self) -> sources.Source | None:
        whole = sources.batched(self.dataset)
        return None if whole is None else sources.Subset(whole, np.asarray(self.indices, int64))

    def _wrapped_datasets(self) -> list[Any]:
        return [self.dataset]


class ConcatDataset(Dataset[Any]):
    """A data set that has the samples of several others, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise InputError("ConcatDataset needs at least one data set")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        place = bisect.bisect_right(self.cumulative_sizes, index)
        return self.datasets[place][index - (self.cumulative_sizes[place - 1] if place else 0)]

    def _wrapped_datasets(self) -> list[Any]:
        return self.datasets


def random_split(dataset: Any, lengths: Sequence[float], generator: Generator | None = None) -> list[Subset]:
    """Split a data set at random. `lengths` are counts that add up to its length, or shares that add up to 1."""
    total, counts = len(dataset), list(lengths)
    if all(is_real(share) and 0 <= share <= 1 for share in counts) and math.isclose(sum(counts), 1):
        floors = [math.floor(total * share) for share in counts]
        counts = [count + (place < total - sum(floors)) for place, count in enumerate(floors)]
    if not all(is_whole(count) and count >= 0 for count in counts) or sum(counts) != total:
        raise InputError(f"random_split takes counts that add up to {total}, or shares of 1; got {brief(lengths)}")
    order = iter((generator or rng()).permutation(total).tolist())
    return [Subset(dataset, list(itertools.islice(order, int(count)))) for count in counts]
