"""`Confusion`: how often each class was taken for each other, at a cost that grows with the samples alone."""

import collections
from collections.abc import Iterable

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor
from trainkit.tasks.metrics import scores_and_labels

MOST_CLASSES_IN_A_MATRIX = 2048


class Confusion:
    """Keeps the cells of a confusion matrix that are not 0. It counts in place, so batches need no tallies."""

    def __init__(self) -> None:
        self.class_count = 0
        self._counts: collections.Counter[int] = collections.Counter()  # by the cell's place in the flat matrix

    @classmethod
    def joined(cls, parts: Iterable["Confusion"]) -> "Confusion":
        """Add up what several ranks have counted."""
        whole = cls()
        for part in parts:
            whole.class_count = max(whole.class_count, part.class_count)
            whole._counts.update(part._counts)
        return whole

    def count(self, output: Tensor, target: Tensor) -> int:
        """Count one batch. The result stands in for the tally that a metric returns."""
        scores, labels = scores_and_labels(output, target)
        self.class_count = scores.shape[1]
        places, counts = np.unique(labels * self.class_count + scores.argmax(1), return_counts=True)
        self._counts.update(dict(zip(places.tolist(), counts.tolist(), strict=True)))
        return 0

    def cells(self) -> NDArray:
        """Return a row (true class, predicted class, count) for each pair that occurs, in order."""
        places, counts = np.array(sorted(self._counts.items()), np.int64).reshape(-1, 2).T
        return np.stack([*np.divmod(places, self.class_count), counts], 1)

    def totals(self) -> NDArray:
        """Return a row (hits, predictions, samples) for each class."""
        (true, predicted, counts), totals = self.cells().T, np.zeros((self.class_count, 3), np.int64)
        np.add.at(totals, (true, 0), counts * (true == predicted))
        np.add.at(totals, (predicted, 1), counts)
        np.add.at(totals, (true, 2), counts)
        return totals

    def matrix(self) -> NDArray | None:
        """Return the matrix, with a row for each true class, or None if there are too many classes for one."""
        if self.class_count > MOST_CLASSES_IN_A_MATRIX:
            return None
        (true, predicted, counts), matrix = self.cells().T, np.zeros((self.class_count,) * 2, np.int64)
        matrix[true, predicted] = counts
        return matrix
