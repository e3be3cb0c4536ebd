"""`Tokens` holds texts as numbers, end to end, and pads them one batch at a time."""

import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from trainkit.core.dtypes import NDArray, int32, int64

PADDING = 0


class Tokens(NamedTuple):
    """These are the tokens of some texts. Text i is `numbers[edges[i] : edges[i + 1]]`."""

    numbers: NDArray
    edges: NDArray
    cut: int  # how many texts were longer than the limit

    @classmethod
    def gathered(cls, texts: Iterable[tuple[Sequence[int], bool]]) -> "Tokens":
        """Join each text's numbers, which come with whether the text was cut."""
        numbers, edges, cut = array.array("i"), array.array("q", [0]), 0
        for own, was_cut in texts:
            numbers.extend(own)
            edges.append(len(numbers))
            cut += was_cut
        return cls(np.array(numbers, int32), np.array(edges, int64), cut)

    def padded(self, texts: NDArray) -> NDArray:
        """Return a row for each of these texts, as long as the longest of them. Empty texts still get one step."""
        starts, lengths = self.edges[texts], self.edges[texts + 1] - self.edges[texts]
        steps = np.arange(lengths.max(initial=1))
        is_token = steps < lengths[:, None]
        batch = np.full(is_token.shape, PADDING, int64)
        batch[is_token] = self.numbers[(starts[:, None] + steps)[is_token]]
        return batch
