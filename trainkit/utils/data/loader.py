"""`DataLoader`: batches for a hand-written loop."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np

from trainkit.core.determinism import guarding
from trainkit.core.dtypes import as_array
from trainkit.core.random import Generator, rng
from trainkit.core.tensor import Tensor, as_tensor, wrap
from trainkit.data.sources import batched, for_each_sample
from trainkit.errors import InputError, ShapeError
from trainkit.ops.shape import stack
from trainkit.support.arguments import FLAG, Count, Flag, Natural, OptionalCount, checked, only
from trainkit.utils.data.samplers import RandomSampler, SequentialSampler

_NO_WORKERS = "samples are loaded in this process"


class DataLoader:
    """Shuffling and augmentation follow `tk.manual_seed`, or `generator`.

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
        source = batched(self.dataset) if self.collate_fn is default_collate else None
        for number, indices in enumerate(self._batches()):
            position = own.seed, *own.position, number
            if source is not None:
                yield [wrap(np.asarray(column)) for column in source.fetch(np.asarray(indices), position)]
                continue
            with guarding("the data set {}", self.dataset):
                samples = for_each_sample(self.dataset.__getitem__, indices, np.arange(len(indices)), position)
            yield self.collate_fn(samples)

    def _batches(self) -> Iterator[Sequence[int]]:
        if self.batch_sampler is not None:
            yield from self.batch_sampler
            return
        order = iter(self.sampler)
        while len(batch := list(itertools.islice(order, self.batch_size))) >= (
            self.batch_size if self.drop_last else 1
        ):
            yield batch


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples into tensors, keeping the lists and dicts that they come in. Text stays as it is."""
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, Tensor | np.ndarray):
        if other := next(([tuple(item.shape)] for item in batch if item.shape != first.shape), None):
            raise ShapeError(
                f"a batch has samples of the shapes {tuple(first.shape)} and {other[0]}; "
                "bring them to one with Resize or CenterCrop, or give a collate_fn"
            )
        tensors = list(map(as_tensor, batch))
        if any(tensor.requires_grad for tensor in tensors):
            return stack(tensors)
        return wrap(as_array(np.stack([tensor.numpy() for tensor in tensors])))
    if isinstance(first, int | float | np.number | np.bool_):
        return wrap(as_array(batch))
    if isinstance(first, Mapping):
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    if isinstance(first, tuple | list):
        if len(set(map(len, batch))) > 1:
            raise ShapeError("a batch has lists of different lengths; pad them, or give a collate_fn")
        columns = [default_collate(column) for column in zip(*batch, strict=True)]
        return type(first)(*columns) if hasattr(first, "_fields") else columns
    raise InputError(
        f"cannot make a batch of {type(first).__name__}; samples are tensors, arrays, numbers or text, "
        "or lists and dicts of them. For images, end the data set's transform with transforms.ToTensor()"
    )
