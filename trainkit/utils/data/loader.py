"""`DataLoader`: PyTorch's way to ask trainkit's loader for batches, in a hand-written loop."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

from trainkit.core.random import Generator, rng
from trainkit.data.collate import default_collate
from trainkit.data.loader import Loader
from trainkit.data.sources import Samples, batched
from trainkit.errors import InputError
from trainkit.support.arguments import FLAG, Count, Flag, Natural, OptionalCount, checked, only
from trainkit.utils.data.samplers import RandomSampler, SequentialSampler

_NO_WORKERS = "samples are loaded in this process"


class DataLoader:
    """Gives a data set's samples in batches, each stacked by `collate_fn`.

    Shuffling and augmentation follow `tk.manual_seed`, or `generator`.
    `num_workers`, `pin_memory`, `prefetch_factor` and `persistent_workers` are hints for speed, and change nothing.
    """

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

    def __len__(self) -> int:
        if self.batch_sampler is not None:
            return len(self.batch_sampler)
        whole, rest = divmod(len(self.sampler), self.batch_size)
        return whole + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        own = (self.generator or rng()).spawn()
        whole_batches = batched(self.dataset) if self.collate_fn is default_collate else None
        loader = Loader(Samples(self.dataset) if whole_batches is None else whole_batches, (), own.seed)
        for number, indices in enumerate(self._batches()):
            yield loader.load_as_given(indices, (own.seed, *own.position, number), self.collate_fn)

    def _batches(self) -> Iterator[Sequence[int]]:
        if self.batch_sampler is not None:
            yield from self.batch_sampler
            return
        order, fewest = iter(self.sampler), self.batch_size if self.drop_last else 1
        while len(batch := list(itertools.islice(order, self.batch_size))) >= fewest:
            yield batch
