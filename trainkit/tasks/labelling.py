"""What the tasks about classes share: the classes' names, the checks of labels, and the threshold for a yes."""

import functools
from typing import Any

import numpy as np

from trainkit import nn
from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor
from trainkit.data.splitting import are_labels
from trainkit.errors import InputError, ShapeError
from trainkit.support.advice import advice
from trainkit.tasks.base import LABEL_LOSSES, YES_OR_NO_LOSSES, Task, are_probabilities, are_zeros_and_ones
from trainkit.tasks.metrics import Metric
from trainkit.tasks.metrics.class_scores import is_yes_or_no, read_class_scores


class LabellingTask(Task):
    """The base of the tasks whose outputs are scores for classes."""

    default_metrics = ("accuracy",)

    @property
    def threshold(self) -> float:
        """The score above which a yes-or-no output means yes, in training, `evaluate` and `predict` alike."""
        return 0.5 if isinstance(self.evidence.last_layer, nn.Sigmoid | nn.Softmax) else 0.0

    @functools.cached_property
    def _has_one_hot_targets(self) -> bool:
        """Whether each target is a row of 0s with one 1, in whatever dtype."""
        targets = self.evidence.targets
        return targets is not None and are_probabilities(targets) and are_zeros_and_ones(targets)

    def class_names(self, count: int) -> list[str]:
        """Return `count` names. Classes that the data does not name go by their numbers."""
        names = self.evidence.classes or []
        return [*names[:count], *map(str, range(len(names), count))]

    def _by_class(self, outputs: NDArray) -> tuple[NDArray, int]:
        """Return the scores with an axis for the classes, and that axis."""
        if not self.evidence.is_per_pixel:
            return outputs.reshape(len(outputs), -1), 1
        return outputs, self.evidence.class_axis

    def classes_of(self, outputs: NDArray) -> list[str]:
        scores, axis = self._by_class(outputs)
        return self.class_names(max(scores.shape[axis], 2))

    def probabilities(self, outputs: NDArray) -> NDArray:
        scores, axis = self._by_class(outputs)
        if scores.shape[axis] == 1:
            yes = self._probabilities_of_yes(scores)
            return np.concatenate([1 - yes, yes], axis)
        if self.threshold:  # the last layer has made probabilities already
            return scores.astype(np.float64)
        shares = np.exp(scores.astype(np.float64) - scores.max(axis, keepdims=True))
        return np.asarray(shares / shares.sum(axis, keepdims=True))

    def _probabilities_of_yes(self, scores: NDArray) -> NDArray:
        scores = scores.astype(np.float64)
        return scores if self.threshold else np.exp(-np.logaddexp(0, -scores))

    def tally(self, metric: Metric, output: Tensor, target: Tensor) -> Any:
        if metric.on_classes and target.shape == output.shape and self._has_one_hot_targets:
            target = target.float()  # integers in the output's shape would pass for a yes or no for each label
        if metric.tally_classes is not None:  # these take the scores as they are, as a shift would round some to ties
            ignored_class = getattr(self.evidence.loss, "ignore_index", -1)
            return metric.tally_classes(read_class_scores(output, target, self.evidence.last_layer, ignored_class))
        is_shifted = metric.on_classes and self.threshold and is_yes_or_no(output, target.numpy())
        return metric.tally(output - self.threshold if is_shifted else output, target)

    def check_targets(self, owner: str, sample_numbers: NDArray | None) -> None:
        targets, loss, shape = self.evidence.targets, self.evidence.loss, self.evidence.output_shape
        if targets is None:
            return
        renumbering = ""
        if are_labels(targets) and not self.evidence.classes:
            renumbering = advice(python="", command=". In a recipe, `task: classification` under `data` numbers them")
        if isinstance(loss, YES_OR_NO_LOSSES) and not 0 <= targets.min() <= targets.max() <= 1:
            raise InputError(
                f"{owner} has labels from {targets.min()} to {targets.max()}, and {type(loss).__name__} takes 0 to 1; "
                "number two classes 0 and 1. For more, give the model an output for each and use CrossEntropyLoss"
                f"{renumbering}"
            )
        if not isinstance(loss, LABEL_LOSSES) or not shape or targets.shape[1:] == shape != (1,):
            return
        if len(shape) > targets.ndim:
            raise ShapeError(
                f"the model's output has shape {_with_n(shape)} for labels of shape {_with_n(targets.shape[1:])}, and "
                f"{type(loss).__name__} needs (N, classes); end the model with Flatten and a Linear layer"
            )
        classes = self.evidence.output_width or 1
        outside = ((targets < 0) | (targets >= classes)) & (targets != np.int64(loss.ignore_index))
        if outside.any():
            first = np.unravel_index(outside.argmax(), outside.shape)
            sample = first[0] if sample_numbers is None else sample_numbers[first[0]]
            raise InputError(
                f"{owner} has the label {targets[first]} (sample {sample}, counting from 0), but the model's "
                f"{classes} outputs stand for classes 0 to {classes - 1}. Its labels go from {targets.min()} to "
                f"{targets.max()}: give the last layer an output for each class, and number the classes from 0"
                f"{renumbering}"
            )


def _with_n(shape: tuple[int, ...]) -> str:
    return f"({', '.join(['N', *map(str, shape)])})"
