"""Blending the samples of a training step, so that the blends do not depend on how it is cut into micro-batches.

A sample's partner is the one before it in the whole batch. So each micro-batch is loaded with one more sample in front,
and needs nothing from another micro-batch or rank.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trainkit.core.determinism import name_of
from trainkit.core.dtypes import NDArray
from trainkit.core.random import rng
from trainkit.data.batch import Batch, MinorLabels
from trainkit.data.transforms.composition import Compose, RandomApply, RandomChoice, unwrapped
from trainkit.data.transforms.mixing.mixers import Mixer
from trainkit.errors import InputError, listing
from trainkit.support.advice import setting_name
from trainkit.support.nested import map_leaves


def mixers_in(transforms: Sequence[Any]) -> list[Mixer]:
    """List the mixers, also those inside a RandomChoice or its kin. A subclass with its own `__call__` is none."""
    found = (item for item in unwrapped(transforms) if isinstance(item, Mixer))
    return [item for item in found if type(item).__call__ is Mixer.__call__]


class Mixing:
    """This is the end of a run's augmentation: a mixer, or a random choice of one or none."""

    def __init__(self, augment: Sequence[Any]) -> None:
        self.mixers, self._last = mixers_in(augment), augment[-1]
        self.name = listing(dict.fromkeys(type(mixer).__name__ for mixer in self.mixers))
        if sum(map(_most_blends, augment)) > 1:
            raise InputError(
                f"a batch can be blended once; to choose among {self.name} for each, put them in one RandomChoice"
            )
        if mixers_in(augment[:-1]):
            raise InputError(f"finished images are blended, so put {self.name} last in {setting_name('data.augment')}")
        if others := [item for item in unwrapped([self._last]) if item not in self.mixers]:
            raise InputError(
                f"{name_of(others[0])} takes one image and {self.name} a whole batch, so they cannot share a "
                f"{type(self._last).__name__}; list them one after the other"
            )

    def with_partners(self, parts: list[NDArray]) -> list[NDArray]:
        """Put its first sample's partner in front of each micro-batch's sample numbers. The first follows the last."""
        return [np.concatenate([parts[place - 1][-1:], part]) for place, part in enumerate(parts)]

    def blend(self, loaded: Batch, count: int) -> Batch:
        """Return the micro-batch for one part from `with_partners`, which had `count` sample numbers."""
        if len(loaded.inputs) != count:
            raise InputError(
                f"{self.name} needs a row for each sample, and the collate_fn made {len(loaded.inputs)} of {count}; "
                "call it at the end of the collate_fn instead"
            )
        own = _rows(loaded, slice(1, None))
        if (mixer := _choose(self._last)) is None:
            return own
        partners = _rows(loaded, slice(-1))
        blends, share = mixer._blend(own.inputs, partners.inputs)
        major, minor = (own, partners) if share >= 0.5 else (partners, own)
        return major._replace(inputs=blends, minor=MinorLabels(min(share, 1 - share), minor.targets, minor.weights))


def mixing_in(augment: Sequence[Any]) -> Mixing | None:
    """Return how this augmentation blends samples, or None if it does not."""
    return Mixing(augment) if mixers_in(augment) else None


def _most_blends(transform: Any) -> int:
    if not isinstance(transform, Compose):
        return len(mixers_in([transform]))
    counts = [_most_blends(item) for item in transform.transforms]
    return max(counts, default=0) if isinstance(transform, RandomChoice) else sum(counts)


def _choose(transform: Any) -> Mixer | None:
    if isinstance(transform, Mixer):
        return transform
    if isinstance(transform, RandomChoice):
        return _choose(transform._choose())
    if isinstance(transform, RandomApply) and rng().random() >= transform.p:
        return None
    return next(filter(None, map(_choose, transform.transforms)), None)


def _rows(batch: Batch, rows: slice) -> Batch:
    weights = None if batch.weights is None else batch.weights[rows]
    return Batch(batch.inputs[rows], map_leaves(lambda target: target[rows], batch.targets), weights)
