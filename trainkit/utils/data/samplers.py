"""Orders in which a `DataLoader` takes samples. Each pass draws a new one."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Annotated, Any, Generic, TypeVar

import numpy as np

from trainkit.core.random import Generator, rng
from trainkit.errors import InputError
from trainkit.support.arguments import Count, Flag, Natural, checked, only, whole

_RESOLUTION = 1 << 53


Item = TypeVar("Item", covariant=True)


class Sampler(Generic[Item]):
    """A base class for samplers: define `__iter__`, which gives sample numbers, or lists of them for whole batches."""

    def __init__(self, data_source: Sized | None = None) -> None:
        """Take the data set, as older subclasses written for PyTorch pass it on. A subclass keeps what it needs."""

    def __iter__(self) -> Iterator[Item]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """Takes every sample, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))


class RandomSampler(Sampler[int]):
    """Takes every sample once, in a random order, or as many as `num_samples`. With `replacement`, any can repeat."""

    replacement, count = False, None

    @checked
    def __init__(
        self,
        data_source: Sized,
        replacement: Flag = False,
        num_samples: Annotated[Any, whole(1, 2**62).or_none()] = None,  # an endless loader asks for billions
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.generator = data_source, generator
        if replacement or num_samples:
            self.replacement, self.count = replacement, num_samples

    @property
    def num_samples(self) -> int:
        """This is the number of samples in a pass."""
        return self.count or len(self.data_source)

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        generator, size = self.generator or rng(), len(self.data_source)
        if not (self.replacement or self.count) or not size:
            return iter(generator.permutation(size).tolist())
        own = generator.spawn()
        rounds = (
            own.integers(size, size=size) if self.replacement else own.permutation(size) for _ in itertools.count()
        )
        return itertools.islice((index for each in rounds for index in each.tolist()), len(self))


class SubsetRandomSampler(Sampler[int]):
    """Takes the samples at `indices`, in a random order."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[int]:
        return iter((self.generator or rng()).permutation(np.asarray(self.indices)).tolist())


class WeightedRandomSampler(Sampler[int]):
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


class BatchSampler(Sampler[list[int]]):
    """Cuts another sampler's order into lists of `batch_size`. With `drop_last`, a shorter last one is left out."""

    @checked
    def __init__(self, sampler: Iterable[int], batch_size: Count, drop_last: Flag) -> None:
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)  # type: ignore[arg-type]
        return whole + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        order, fewest = iter(self.sampler), self.batch_size if self.drop_last else 1
        while len(batch := list(itertools.islice(order, self.batch_size))) >= fewest:
            yield batch


class DistributedSampler(Sampler[int]):
    """Takes the share of the samples that falls to `rank`, of `num_replicas`. All shares have one length.

    The order follows from `seed` and the epoch that `set_epoch` was given. A `Trainer` needs no such sampler.
    """

    @checked
    def __init__(
        self,
        dataset: Sized,
        num_replicas: Count,
        rank: Natural,
        shuffle: Flag = True,
        seed: Natural = 0,
        drop_last: Flag = False,
    ) -> None:
        if rank >= num_replicas:
            raise InputError(f"rank must be less than num_replicas, {num_replicas}, got {rank}")
        self.dataset, self.num_replicas, self.rank = dataset, num_replicas, rank
        self.shuffle, self.seed, self.drop_last, self.epoch = shuffle, seed, drop_last, 0

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next passes."""
        self.epoch = epoch

    def __len__(self) -> int:
        return (len(self.dataset) + (0 if self.drop_last else self.num_replicas - 1)) // self.num_replicas

    def __iter__(self) -> Iterator[int]:
        count = len(self.dataset)
        order = Generator(self.seed, "shares", self.epoch).permutation(count) if self.shuffle else np.arange(count)
        return iter(np.resize(order, len(self) * self.num_replicas)[self.rank :: self.num_replicas].tolist())
