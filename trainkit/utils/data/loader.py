"""`DataLoader`: PyTorch's way to ask trainkit's loader for batches, in a hand-written loop or under a `Trainer`."""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any

from trainkit.core.random import Generator, drawing_from, rng
from trainkit.data.collate import default_collate
from trainkit.data.hidden_state import undoing_draws
from trainkit.data.loader import Loader
from trainkit.data.order import Batching, copy_of_sampler
from trainkit.data.read_ahead import Job, Workers, WorkersPass
from trainkit.data.sources import Samples, batched
from trainkit.errors import InputError
from trainkit.support.arguments import FLAG, Count, Flag, Natural, OptionalCount, checked, only
from trainkit.utils.data.samplers import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

_NO_WORKERS = "the workers are threads of this process"
_OF_FIXED_LENGTH = SubsetRandomSampler, WeightedRandomSampler, list, range
_BATCHES_FORECAST_AT_ONCE = 64


class DataLoader:
    """Gives a data set's samples in batches, each stacked by `collate_fn`.

    Shuffling and augmentation follow `tk.manual_seed`, or `generator`.
    `num_workers` threads read ahead, each by `prefetch_factor` batches, and change no result.
    `pin_memory` and `persistent_workers` are hints for speed that have no effect here.
    """

    _known_workers: Workers | None = None

    @checked
    def __init__(
        self,
        dataset: Any,
        batch_size: Count = 1,
        shuffle: Annotated[bool | None, FLAG.or_none()] = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: Natural = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: Flag = False,
        drop_last: Flag = False,
        timeout: Annotated[float, only(0, _NO_WORKERS)] = 0,
        worker_init_fn: Annotated[None, only(None, _NO_WORKERS)] = None,
        *,
        generator: Generator | None = None,
        prefetch_factor: OptionalCount = None,
        persistent_workers: Flag = False,
    ) -> None:
        if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
            raise InputError(f"DataLoader takes a data set with __len__ and __getitem__, got {type(dataset).__name__}")
        if shuffle and sampler is not None:
            raise InputError("a sampler sets the order; leave out shuffle")
        if batch_sampler is not None and (batch_size != 1 or shuffle or drop_last or sampler is not None):
            raise InputError("a batch_sampler makes the batches; leave out batch_size, shuffle, sampler and drop_last")
        if sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.sampler, self.batch_sampler, self.generator = sampler, batch_sampler, generator
        self.collate_fn, self.num_workers, self.pin_memory = collate_fn or default_collate, num_workers, pin_memory
        self.prefetch_factor = prefetch_factor

    def __len__(self) -> int:
        return len(self._sampler_of_batches())

    def __iter__(self) -> Iterator[Any]:
        own = (self.generator or rng()).spawn()
        whole_batches = batched(self.dataset) if self.collate_fn is default_collate else None
        loader = Loader(Samples(self.dataset) if whole_batches is None else whole_batches, (), own.seed)

        def planned(batches: Iterable[Sequence[Any]]) -> Iterator[tuple[Any, Job]]:
            for number, indices in enumerate(map(list, batches)):
                job = functools.partial(loader.read_as_given, indices, (own.seed, *own.position, number))
                yield (number, repr(indices)) if self.num_workers else None, job

        with contextlib.ExitStack() as threads:
            ahead = None
            if workers := self._workers():
                ahead = threads.enter_context(contextlib.closing(WorkersPass(workers, planned(self._forecast()))))
            for key, job in planned(self._sampler_of_batches()):
                read = job() if ahead is None else ahead.take(key, job)
                # The collate_fn stays on this thread, as here it shares tk.rng() with the loop.
                yield self.collate_fn(read) if whole_batches is None else read

    def _sampler_of_batches(self) -> Any:
        if self.batch_sampler is not None:
            return self.batch_sampler
        return BatchSampler(self.sampler, self.batch_size, self.drop_last)

    def _forecast(self) -> Iterator[Sequence[Any]]:
        """Return the batches that the sampler will probably give, from a copy of it.

        The sampler itself cannot be asked early, as it may draw from a generator between the loop's own draws.
        A wrong forecast costs time and nothing else.
        """
        try:
            sampler = copy_of_sampler(self._sampler_of_batches(), self.dataset)
        except TypeError:  # it is a running generator, or holds something like a lock
            return iter(())
        batches = _in_isolation(sampler, self._sampler_of_batches(), copy.copy(rng()))
        return itertools.chain(list(itertools.islice(batches, 1)), batches)  # it must start where the sampler does

    def _workers(self) -> Workers | None:
        if not self.num_workers:
            return None
        if self._known_workers is None or self._known_workers.count != self.num_workers:
            self._known_workers = Workers(self.num_workers, self.prefetch_factor, self.dataset, self.collate_fn)
        return self._known_workers

    def _order(self) -> tuple[Any, int | None, bool]:
        """Return the sampler, the batch size and `drop_last`. The size is None if the sampler gives whole batches."""
        batches = self._sampler_of_batches()
        if type(batches) is BatchSampler:
            return batches.sampler, batches.batch_size, batches.drop_last
        return batches, None, False

    def _shuffles(self) -> bool:
        """Say whether the order is a plain shuffle of all samples."""
        sampler = self._order()[0]
        is_plain = type(sampler) is RandomSampler and not (sampler.replacement or sampler.count)
        return is_plain and len(sampler) == len(self.dataset)

    def _batching(self) -> Batching:
        """Return the settings by which a `Trainer` makes this loader's batches."""
        sampler, batch_size, drop_last = self._order()
        if type(self).__iter__ is not DataLoader.__iter__:
            raise InputError(
                f"{type(self).__name__} has an __iter__ of its own, which a Trainer would not call, as it must be able "
                "to start at any batch. Move that code into a collate_fn or a sampler"
            )
        if isinstance(sampler, Iterator) and not hasattr(sampler, "__len__"):
            raise InputError("the DataLoader's sampler can be read only once; give a list, or an object with __iter__")
        is_plain = self._shuffles() or (type(sampler) is SequentialSampler and len(sampler) == len(self.dataset))
        return Batching(
            self.dataset,
            batch_size,
            drop_last,
            sampler=None if is_plain else sampler,
            sampler_gives_batches=batch_size is None,
            has_fixed_length=batch_size is not None and type(sampler) in _OF_FIXED_LENGTH,
            generator=getattr(sampler, "generator", None) if is_plain else self.generator,
            collate_fn=None if self.collate_fn is default_collate else self.collate_fn,
            workers=self._workers(),
        )


def _in_isolation(sampler: Iterable[Sequence[Any]], original: Any, generator: Generator) -> Iterator[Sequence[Any]]:
    """Yield the batches of a copy of a sampler. Its `tk.rng()` is `generator`, and it moves none of the original's."""
    batches = itertools.chain.from_iterable([sampler])
    with contextlib.suppress(Exception):  # the sampler itself will raise it, when that batch is due
        while True:
            with drawing_from(generator), undoing_draws(original):
                chunk = [list(batch) for batch in itertools.islice(batches, _BATCHES_FORECAST_AT_ONCE)]
            if not chunk:
                return
            yield from chunk
