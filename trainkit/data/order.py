"""`Batching`, which is what a DataLoader asks for, and `Ordering`, which turns that into the batches of any epoch.

A run stores only how many samples of its epoch are done. So an epoch's batches must be a function of the seed and the
epoch, whatever state the user's sampler keeps.
"""

import contextlib
import copy
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainkit.core import determinism
from trainkit.core.determinism import guarding, name_of
from trainkit.core.dtypes import NDArray, int64
from trainkit.core.fingerprints import fingerprint
from trainkit.core.random import Generator, drawing_from
from trainkit.data.hidden_state import held_by, undoing_draws
from trainkit.data.read_ahead import Workers
from trainkit.errors import InputError, brief

_MOST_PASSES, _MOST_DRAWS = 100, 1_000_000  # a sampler that goes beyond both is taken for endless


def pieces(indices: NDArray, size: int) -> list[NDArray]:
    """Cut sample numbers into batches of `size`. The last one may be shorter."""
    return [indices[first : first + size] for first in range(0, len(indices), size)]


def copy_of_sampler(sampler: Any, *shared: Any) -> Any:
    """Return a copy of a sampler that can be run without moving the original on. It shares the objects in `shared`."""
    return copy.deepcopy(sampler, {id(item): item for item in shared})


@dataclass(frozen=True)
class Batching:
    """A DataLoader's settings. With no `sampler`, each sample comes once, and `fit` shuffles as it does any data."""

    dataset: Any = None
    batch_size: int | None = None  # None leaves it to the caller, or to a sampler that gives batches
    drop_last: bool = False
    sampler: Any = None
    sampler_gives_batches: bool = False
    has_fixed_length: bool = False  # whether the sampler is known to give as many samples in every epoch
    generator: Generator | None = None
    collate_fn: Callable[..., Any] | None = None
    workers: Workers | None = None


class Ordering:
    """The batches of `count` samples in each epoch.

    A sample that comes again in an epoch has `count` added to its number each time, so that it is augmented anew.
    """

    def __init__(self, batching: Batching, count: int, seed: int) -> None:
        self._batching, self._count, self._seed = batching, count, seed
        self._replayed: tuple[Any, int] | None = (
            None  # a copy of a sampler with state, and the epoch that it gives next
        )

    def batches(self, epoch: int, batch_size: int, shuffle: bool = False) -> list[NDArray]:
        """Return an epoch's batches. A DataLoader's own settings come first."""
        batching = self._batching
        if batching.sampler is None:
            order = self._every_sample(epoch, shuffle)
        elif batching.sampler_gives_batches:
            return self._sampled(epoch)
        else:
            (order,) = self._sampled(epoch)
        return pieces(self._without_rest(order), batching.batch_size or batch_size)

    def after(self, done: int, batches: list[NDArray], batch_size: int) -> list[NDArray]:
        """Return what is left of an epoch's batches after `done` samples, which may have come in other batches."""
        if not done:
            return batches
        if self._batching.sampler_gives_batches:
            return _without_first(done, batches)
        return pieces(np.concatenate(batches)[done:], batch_size)

    def _every_sample(self, epoch: int, shuffle: bool) -> NDArray:
        """Return the number of each sample once, in that epoch's order."""
        seed = self._seed if self._batching.generator is None else self._batching.generator.seed
        return Generator(seed, "shuffle", epoch).permutation(self._count) if shuffle else np.arange(self._count)

    @functools.cached_property
    def first_batch(self) -> NDArray:
        """Some samples that the data gives together. Others may not stack, if a sampler groups them by length."""
        order = np.arange(self._count) if self._batching.sampler is None else self._first_epoch[0]
        return order[: self._batching.batch_size]

    def largest_batch(self, batch_size: int) -> int:
        """Return the size of the first epoch's largest batch."""
        if self._batching.sampler is None:
            return min(batch_size, self._count)
        largest = max(map(len, self._first_epoch))
        return min(largest, self._batching.batch_size or largest)

    def count_steps(self, epochs: int, batch_size: int) -> int:
        """Return the number of batches in so many epochs. A batch sampler is tried, as each epoch may have another."""
        batching, size = self._batching, self._batching.batch_size or batch_size
        if batching.sampler is None:
            return epochs * -(-len(self._without_rest(np.arange(self._count))) // size)
        if batching.has_fixed_length:
            return epochs * -(-len(self._without_rest(self._first_epoch[0])) // size)
        trials = self._trials(range(epochs))
        if batching.sampler_gives_batches:
            return sum(map(len, trials))
        return sum(-(-len(self._without_rest(order)) // size) for (order,) in trials)

    def describe(self) -> dict[str, str]:
        """Describe what decides the batches, beyond their size and `shuffle`, for a resume to compare."""
        batching, facts = self._batching, {}
        if batching.drop_last:
            facts["drop_last"] = "True"
        if batching.generator is not None:
            facts["generator"] = f"seed {batching.generator.seed}"
        if batching.sampler is not None:
            arrays = {str(number): batch for number, batch in enumerate(self._first_epoch)}
            if isinstance(weights := getattr(batching.sampler, "weights", None), np.ndarray):
                arrays["weights"] = weights  # a small change in them may show only in a later epoch
            digest = fingerprint(arrays)[:12] if self._is_reproducible else "unknown"
            facts["sampler"] = f"{name_of(batching.sampler)}, whose order has the hash {digest}"
        return facts

    def _without_rest(self, order: NDArray) -> NDArray:
        size = self._batching.batch_size
        if not (self._batching.drop_last and size):
            return order
        if len(order) < size:
            raise InputError(
                f"the DataLoader has no batch, as drop_last drops all {len(order)} samples; lower its batch_size"
            )
        return order[: len(order) - len(order) % size]

    def _sampled(self, epoch: int) -> list[NDArray]:
        """Run the user's sampler. If it keeps state, a copy of it is taken through all the epochs before this one."""
        if not self._is_reproducible or not self._keeps_state:
            return self._draw(self._batching.sampler, epoch)
        if self._replayed is None or self._replayed[1] > epoch:
            self._replayed = self._copy(), 0
        sampler, following = self._replayed
        for earlier in range(following, epoch):
            self._draw(sampler, earlier)
        self._replayed = sampler, epoch + 1
        return self._draw(sampler, epoch)

    @functools.cached_property
    def _first_epoch(self) -> list[NDArray]:
        return next(self._trials([0]))

    @functools.cached_property
    def _is_reproducible(self) -> bool:
        """Whether the sampler gives one order when it starts twice from one state. If not, the switch hears of it."""
        first = self._first_epoch
        with determinism.deterministic(False), undoing_draws():
            again = [self._draw(self._copy(), 0) for _ in range(2)]
        if all(_are_same(first, batches) for batches in again):
            return True
        determinism.report(
            f"the sampler {name_of(self._batching.sampler)} gives another order each time that it starts an epoch",
            "Take one of trainkit's samplers, or let it draw from tk.rng(), or give it a method set_epoch.",
        )
        return False

    @functools.cached_property
    def _keeps_state(self) -> bool:
        return not _are_same(*self._trials([0, 0]))

    def _trials(self, epochs: Iterable[int]) -> Iterator[list[NDArray]]:
        """Yield these epochs from one copy of the sampler, and leave the sampler itself as it was."""
        sampler = self._copy()
        for epoch in epochs:
            with undoing_draws():
                batches = self._draw(sampler, epoch)
            yield batches

    def _copy(self) -> Any:
        try:
            return copy_of_sampler(self._batching.sampler, self._batching.dataset, *self._generators)
        except TypeError:  # it holds something like a lock or an open file
            return copy.copy(self._batching.sampler)

    @functools.cached_property
    def _generators(self) -> list[Generator]:
        held = held_by(self._batching.sampler, self._batching.generator)
        return [item for item in held if isinstance(item, Generator)]

    def _draw(self, sampler: Any, epoch: int) -> list[NDArray]:
        """Return a batch sampler's batches for this epoch, or a list that holds a sampler's whole order."""
        with (
            guarding("the sampler {}", sampler),
            drawing_from(Generator(self._seed, "sampler", epoch)),
            _keyed_by_epoch(self._generators, epoch),
        ):
            _set_epoch(sampler, epoch)
            batches = self._read(sampler)
        if not batches:
            raise InputError(f"the sampler {name_of(sampler)} gives no samples for epoch {epoch + 1}")
        order = np.concatenate(batches)
        if order.min() < 0 or order.max() >= self._count:
            wrong = order.min() if order.min() < 0 else order.max()
            raise InputError(f"the sampler {name_of(sampler)} asks for sample {wrong}, and the data has {self._count}")
        ends = np.cumsum([len(batch) for batch in batches])
        return np.split(order + self._count * _times_seen(order), ends[:-1])

    def _read(self, sampler: Any) -> list[NDArray]:
        stated = len(sampler) if isinstance(sampler, Sized) else 0
        most = max(_MOST_PASSES * self._count, _MOST_DRAWS, stated)
        items = []
        for item in sampler:
            items.append(item)
            if len(items) > most:
                raise InputError(f"the sampler {name_of(sampler)} does not end, and an epoch is one pass over it")
        try:
            batches = items if self._batching.sampler_gives_batches else [items]
            arrays = [np.array([operator.index(number) for number in batch], int64) for batch in batches]
        except TypeError:
            wanted = "lists of sample numbers" if self._batching.sampler_gives_batches else "sample numbers"
            raise InputError(f"the sampler {name_of(sampler)} must give {wanted}, got {brief(items[0])}") from None
        return [batch for batch in arrays if len(batch)]


def _set_epoch(sampler: Any, epoch: int) -> None:
    """Tell a sampler the epoch, or else the sampler that it wraps."""
    while sampler is not None and not hasattr(sampler, "set_epoch"):
        sampler = getattr(sampler, "sampler", None)
    if sampler is not None:
        sampler.set_epoch(epoch)


@contextlib.contextmanager
def _keyed_by_epoch(generators: list[Generator], epoch: int) -> Iterator[None]:
    """For this block, make the generators' draws depend on their seeds and the epoch alone."""
    before = [(generator.position, generator.draws) for generator in generators]
    for generator in generators:
        generator.position, generator.draws = (*generator.position, "sampler", epoch), 0
    try:
        yield
    finally:
        for generator, (position, draws) in zip(generators, before, strict=True):
            generator.position, generator.draws = position, draws


def _times_seen(order: NDArray) -> NDArray:
    """Return, for each place in the order, how often its sample has come before."""
    by_sample = np.argsort(order, kind="stable")
    times = np.empty_like(order)
    times[by_sample] = np.arange(len(order)) - np.searchsorted(order[by_sample], order[by_sample])
    return times


def _without_first(count: int, batches: list[NDArray]) -> list[NDArray]:
    left = []
    for batch in batches:
        if count < len(batch):
            left.append(batch[count:])
        count = max(0, count - len(batch))
    return left


def _are_same(first: list[NDArray], second: list[NDArray]) -> bool:
    return len(first) == len(second) and all(map(np.array_equal, first, second))
