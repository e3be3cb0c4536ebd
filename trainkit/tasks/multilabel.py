"""Multi-label classification: any number of labels may apply to a sample, or to each of its pixels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trainkit import nn
from trainkit.core.dtypes import NDArray, int64
from trainkit.core.tensor import Tensor, wrap
from trainkit.support.registry import register
from trainkit.tasks.base import YES_OR_NO_LOSSES, Answer, Evidence, are_probabilities, are_zeros_and_ones
from trainkit.tasks.labelling import LabellingTask
from trainkit.tasks.metrics import Metric


@register("task")
class Multilabel(LabellingTask):
    """The model gives a yes-or-no score for each label. Targets are 0 or 1, in the output's shape."""

    name = "multilabel"
    _has_one_hot_targets = False  # even if each sample happens to have one label

    @classmethod
    def recognises(cls, evidence: Evidence) -> bool:
        targets, shape = evidence.targets, evidence.output_shape
        if targets is None or evidence.stated == cls.name:
            return evidence.stated == cls.name
        has_several = targets.ndim > 1 and targets.shape[1] > 1 and shape in (None, targets.shape[1:])
        if not has_several or evidence.means_classes is False:
            return False
        if isinstance(evidence.loss, (*YES_OR_NO_LOSSES, nn.CrossEntropyLoss, nn.KLDivLoss)):
            return isinstance(evidence.loss, YES_OR_NO_LOSSES)
        return are_zeros_and_ones(targets) and not are_probabilities(targets)

    def default_loss(self) -> str:
        return "BCEWithLogitsLoss"

    def describe(self) -> str:
        return f"with {self.outputs_needed()} yes-or-no labels each"

    def tally(self, metric: Metric, output: Tensor, target: Tensor) -> Any:
        if metric.on_classes:  # as floats, a batch that happens to have one label a sample would pass for one-hot
            target = wrap(np.rint(target.numpy()).astype(int64))
        return super().tally(metric, output, target)

    def values(self, outputs: NDArray) -> NDArray:
        return self._by_class(outputs)[0] > self.threshold

    def probabilities(self, outputs: NDArray) -> NDArray:
        return self._probabilities_of_yes(self._by_class(outputs)[0])

    def classes_of(self, outputs: NDArray) -> list[str]:
        scores, axis = self._by_class(outputs)
        return self.class_names(scores.shape[axis])

    def decode(self, outputs: NDArray) -> Iterator[Answer]:
        applies = outputs > self.threshold
        if self.evidence.is_per_pixel:
            return map(Answer, applies)
        names = self.class_names(applies[0].size)
        return (Answer([names[place] for place in np.flatnonzero(row)]) for row in applies)
