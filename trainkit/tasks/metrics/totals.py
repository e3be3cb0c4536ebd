"""`Totals`, which adds up the tallies of batches, and `KeptBatches`, the tally of a metric that needs all the data."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.support.notices import warn

_MUCH_MEMORY = 1 << 30


class KeptBatches:
    """The arrays of each batch so far, in order. Every batch has the same number of arrays, of any shapes."""

    def __init__(self, batches: Iterable[tuple[NDArray, ...]] = ()) -> None:
        self.batches = list(batches)
        self.nbytes = sum(array.nbytes for batch in self.batches for array in batch)

    @classmethod
    def of(cls, *arrays: NDArray) -> "KeptBatches":
        """Return the tally of one batch. It has copies, as the model or the loader may write to the arrays again."""
        return cls([tuple(np.array(array, order="C") for array in arrays)])

    def extend(self, later: "KeptBatches") -> None:
        """Append the batches that come after these."""
        self.batches += later.batches
        self.nbytes += later.nbytes

    def stored_form(self) -> list[dict[str, NDArray]]:
        """Return each column as two flat arrays: all its values, and each batch's number of axes and their lengths."""
        return [
            {
                "values": np.concatenate([array.reshape(-1) for array in column]),
                "shapes": np.array([number for array in column for number in (array.ndim, *array.shape)], np.int64),
            }
            for column in zip(*self.batches, strict=True)
        ]

    @classmethod
    def from_stored_form(cls, columns: list[dict[str, NDArray]]) -> "KeptBatches":
        """Rebuild the batches from what `stored_form` returned, or raise a ValueError if that makes no sense."""
        return cls(zip(*(_split(column["values"], column["shapes"].tolist()) for column in columns), strict=True))


def _split(values: NDArray, shapes: list[int]) -> Iterator[NDArray]:
    if min(shapes) < 0:
        raise ValueError("a kept batch has a negative length")
    place = start = 0
    while place < len(shapes):
        shape = shapes[place + 1 : place + 1 + shapes[place]]
        yield values[start : start + math.prod(shape)].reshape(shape)
        place, start = place + 1 + len(shape), start + math.prod(shape)


class Totals:
    """The sums of tallies over batches, by the name of their score.

    A tally is numbers, such as a loss's (weighted sum, weight), or else `KeptBatches`.
    """

    def __init__(self, tallies: Mapping[str, Any] | None = None) -> None:
        self.tallies: dict[str, Any] = {}
        if tallies:
            self.add(tallies)

    def add(self, tallies: Mapping[str, Any]) -> None:
        """Add one batch's tallies. One of another kind starts afresh, since a resumed run may have other metrics."""
        for name, tally in tallies.items():
            total = self.tallies.get(name)
            if type(tally) is KeptBatches:
                self._keep(name, tally)
            elif type(total) is np.ndarray:
                self.tallies[name] = total + np.asarray(tally, np.float64)
            else:
                self.tallies[name] = np.array(tally, np.float64)

    def _keep(self, name: str, tally: KeptBatches) -> None:
        if type(self.tallies.get(name)) is not KeptBatches:
            self.tallies[name] = KeptBatches()
        kept = self.tallies[name]
        if kept.nbytes < _MUCH_MEMORY <= kept.nbytes + tally.nbytes:
            warn(f"the metric {name} keeps all outputs until it has seen the whole data, and they now take 1 GiB.")
        kept.extend(tally)

    def sums_alone(self) -> "Totals":
        """Return the totals without kept batches, which take too long to score after every step."""
        sums = Totals()
        sums.tallies = {name: tally for name, tally in self.tallies.items() if type(tally) is not KeptBatches}
        return sums

    def state_dict(self) -> dict[str, Any]:
        """Return the sums as lists under "totals", and any kept batches as arrays under "kept"."""
        state = {"totals": {name: tally.tolist() for name, tally in self.sums_alone().tallies.items()}}
        kept = {name: tally.stored_form() for name, tally in self.tallies.items() if type(tally) is KeptBatches}
        return state | {"kept": kept} if kept else state

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any]) -> "Totals":
        """Rebuild the totals from what `state_dict` returned."""
        kept = {name: KeptBatches.from_stored_form(columns) for name, columns in state.get("kept", {}).items()}
        return cls({**state["totals"], **kept})
