"""Orders in which a `DataLoader` takes samples. Each pass draws a new one."""

from collections.abc import Iterator, Sequence, Sized
from typing import Annotated, Any

import numpy as np

from trainkit.core.random import Generator, rng
from trainkit.errors import InputError
from trainkit.support.arguments import Count, checked, only

_RESOLUTION = 1 << 53


class SequentialSampler:
    """Takes every sample, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))


class RandomSampler:
    """Takes every sample once, in a random order."""

    def __init__(self, data_source: Sized, *, generator: Generator | None = None) -> None:
        self.data_source, self.generator = data_source, generator

    def __len__(self) -> int:
        return len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        return iter((self.generator or rng()).permutation(len(self)).tolist())


class SubsetRandomSampler:
    """Takes the samples at `indices`, in a random order."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[int]:
        return iter((self.generator or rng()).permutation(np.asarray(self.indices)).tolist())


class WeightedRandomSampler:
    """Draws `num_samples` samples, each with a chance in proportion to its weight."""

    @checked
    def __init__(
        self,
        weights: Any,
        num_samples: Count,
        replacement: Annotated[bool, only(True, "the draws are independent")] = True,
        generator: Generator | None = None,
    ) -> None:
        self.weights, self.num_samples, self.generator = np.asarray(weights, np.float64), num_samples, generator
        if self.weights.ndim != 1 or not 0 < self.weights.sum() < np.inf or self.weights.min() < 0:
            raise InputError("WeightedRandomSampler takes a finite weight of 0 or more for each sample, and not all 0")

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        edges = np.cumsum(self.weights)
        draws = (self.generator or rng()).integers(_RESOLUTION, size=self.num_samples) / _RESOLUTION
        return iter(np.searchsorted(edges / edges[-1], draws, side="right").tolist())
