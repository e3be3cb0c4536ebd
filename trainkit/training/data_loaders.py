"""Letting a DataLoader's settings stand for the arguments of `fit`, and refusing those that contradict them."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from trainkit.errors import InputError
from trainkit.support.arguments import is_whole
from trainkit.utils.data import DataLoader

Method = TypeVar("Method", bound=Callable[..., Any])


def following_the_loader(fit: Method) -> Method:
    """Give `fit` a DataLoader's `batch_size` and `shuffle`. Only from outside can a default be told from a choice."""

    @functools.wraps(fit)
    def call(self: Any, *args: Any, **options: Any) -> Any:
        train = args[0] if args else options.get("train")
        if isinstance(train, DataLoader):
            options |= _settings_of(train, options)
        return fit(self, *args, **options)

    return cast(Method, call)


def _settings_of(loader: DataLoader, options: dict[str, Any]) -> dict[str, Any]:
    refuse_other_batch_size(loader, options.get("batch_size"))
    batching, shuffles = loader._batching(), loader._shuffles()
    if "shuffle" in options and (batching.sampler is not None or options["shuffle"] != shuffles):
        own = f"has shuffle={shuffles}" if batching.sampler is None else "has a sampler, which sets the order"
        raise InputError(f"shuffle={options['shuffle']} was given, and the DataLoader {own}; leave fit's shuffle out")
    if batching.batch_size is not None:
        return {"shuffle": shuffles, "batch_size": batching.batch_size}
    # A batch sampler's batches have no one size. Any size above a micro-batch's keeps the micro-batches in force.
    micro_batch_size: Any = options.get("micro_batch_size")
    return {"shuffle": False} | ({"batch_size": micro_batch_size + 1} if is_whole(micro_batch_size) else {})


def refuse_other_batch_size(data: Any, batch_size: int | None) -> None:
    """Raise an InputError if `data` is a DataLoader whose batches are not of this size."""
    if isinstance(data, DataLoader) and batch_size not in (None, size := data._batching().batch_size):
        own = "has a batch_sampler, which makes the batches" if size is None else f"has batch_size={size}"
        raise InputError(
            f"batch_size={batch_size} was given, and the DataLoader {own}; give it to the DataLoader alone"
        )
