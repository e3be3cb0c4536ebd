"""`LabelCounts` keeps each label's results, for a task in which several labels may apply."""

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor
from trainkit.distributed import world
from trainkit.tasks.metrics.class_scores import read_class_scores


class LabelCounts:
    """This counts in place, as `Confusion` does."""

    def __init__(self, labels: int) -> None:
        self._totals = np.zeros((labels, 3), np.int64)

    def count(self, output: Tensor, target: Tensor) -> int:
        """Count one batch, whose scores are above 0 for a yes. The result stands in for a metric's tally."""
        scores, labels, *_ = read_class_scores(output, target)
        predicted, applies = (scores > 0) & (labels >= 0), labels == 1
        self._totals += np.stack([(predicted & applies).sum(0), predicted.sum(0), applies.sum(0)], 1)
        return 0

    def totals_of_all_ranks(self) -> NDArray:
        """Return a row (hits, predictions, samples) for each label."""
        return np.asarray(np.sum(world().gather(self._totals), 0))
