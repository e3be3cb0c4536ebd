"""A DataLoader as a source: its data set's samples, with its settings beside them."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import wrap
from trainkit.data.batch_form import BatchForm
from trainkit.data.collate import default_collate
from trainkit.data.order import Batching
from trainkit.data.sources.base import Column, Position, Reader, Source, Subset
from trainkit.data.sources.collated import CollatedColumns
from trainkit.data.sources.samples import Samples, batched
from trainkit.errors import InputError


class FromLoader(Subset):
    """All of a source's samples, in a DataLoader's batches. With `for_step`, they keep the dtypes that it gives."""

    batching: Batching

    def __init__(self, source: Source, batching: Batching, for_step: BatchForm | None = None) -> None:
        super().__init__(source, np.arange(len(source)))
        self.batching, self._for_step = batching, for_step

    @classmethod
    def open(cls, batching: Batching, form: BatchForm) -> "FromLoader":
        """Open a DataLoader's data set. With a loss and no collate_fn, it is read just as it would be on its own."""
        dataset = batching.dataset
        if batching.collate_fn is not None:
            return cls(Samples(dataset, form, batching.collate_fn), batching)
        if (whole := batched(dataset)) is not None:
            return cls(whole, batching, form if form.has_step else None)
        if form.has_step:
            return cls(Samples(dataset, form, default_collate), batching)
        return cls(dataset if isinstance(dataset, Source) else Samples(dataset, form), batching)

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        columns = self.source.fetch(indices, position)
        if self._for_step is None:
            return columns
        return CollatedColumns(list(map(wrap, columns)), len(indices), self._for_step, self.name)

    def fingerprint(self) -> str:
        return self.source.fingerprint()

    def parts(self, kept: NDArray, held: NDArray) -> tuple[Source, Source]:
        if self.batching.sampler is not None:
            raise InputError(
                "a share cannot be set aside for validation, as the DataLoader's sampler chooses from all samples. "
                "Split the data set first, with random_split, and give val= a DataLoader of its own"
            )
        train, val = self.source.parts(kept, held)
        to_validate = dataclasses.replace(self.batching, batch_size=None, drop_last=False, generator=None)
        return FromLoader(train, self.batching, self._for_step), FromLoader(val, to_validate, self._for_step)

    def _reader(self, transforms: Sequence[Any], rows: NDArray | None = None) -> Reader | None:
        return self.source._reader(transforms, rows)
