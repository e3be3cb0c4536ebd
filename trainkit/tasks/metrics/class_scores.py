"""Reading a batch's output and target as scores for classes and their labels."""

import math
from typing import Any, NamedTuple

import numpy as np

from trainkit import nn
from trainkit.core.dtypes import FLOATS, NDArray, Shape, float32
from trainkit.core.tensor import Tensor
from trainkit.errors import ShapeError
from trainkit.ops.loss import aligned


class ClassScores(NamedTuple):
    """A batch with a row for each sample, pixel or token.

    Either each row has one label, which picks a column, and rows with an ignored label are left out. Or each column is
    a yes-or-no question, and `labels` has the shape of `scores`, with 1 for yes, 0 for no and -1 for ignored.
    """

    scores: NDArray
    labels: NDArray
    are_probabilities: bool = False
    ignored_class: int = -1  # the loss's `ignore_index`

    @property
    def is_yes_or_no(self) -> bool:
        """Whether each column is a question of its own."""
        return self.labels.ndim == 2


def class_axes(output: Shape, target: Shape) -> list[int]:
    """Return those of the output's axes 1 and -1 that may hold the classes, going by the shape of the target."""
    if len(output) < 3:
        return [1]
    if output == target:  # one-hot rows or several labels; images always have them on axis 1
        return [1, -1] if len(output) == 3 and output[1] > 1 else [1]
    others = {1: (output[0], *output[2:]), -1: output[:-1]}
    by_shape = [axis for axis, shape in others.items() if _without_ones(shape) == _without_ones(target)]
    return by_shape or [axis for axis, shape in others.items() if math.prod(shape) == math.prod(target)]


def _without_ones(shape: Shape) -> list[int]:
    return [length for length in shape if length != 1]


def are_one_hot(targets: NDArray) -> bool:
    """Say whether targets in the output's shape share out one class, and are not a yes or no for each label."""
    return targets.dtype in FLOATS and np.allclose(targets.sum(1), 1, atol=1e-3)


def is_yes_or_no(output: Tensor, targets: NDArray) -> bool:
    """Say whether each of the output's values answers a question of its own, and is not one class's score of many."""
    if output.ndim < 2 or output.shape[1] == 1:
        return True
    return targets.shape[1:] == output.shape[1:] and not are_one_hot(targets)


def scores_and_labels(output: Tensor, target: Tensor) -> tuple[NDArray, NDArray]:
    """Return scores of shape (N, classes) and N labels, leaving out labels below 0.

    One output, or one for each target, is a yes-or-no score, and counts as two classes.
    """
    scores, labels = _rows(output, target)
    if labels.ndim == 1:
        return scores, labels
    counted = labels >= 0
    yes = scores[counted]
    return np.stack([np.zeros_like(yes), yes], 1), labels[counted]


def read_class_scores(output: Tensor, target: Tensor, last_layer: Any = None, ignored_class: int = -1) -> ClassScores:
    """Read a batch. The scores are logits, unless the model's last layer has made probabilities of them."""
    scores, labels = _rows(output, target)
    are_probabilities = isinstance(last_layer, (nn.Sigmoid, nn.Softmax) if labels.ndim == 2 else nn.Softmax)
    return ClassScores(scores, labels, are_probabilities, ignored_class)


def _rows(output: Tensor, target: Tensor) -> tuple[NDArray, NDArray]:
    """Return the scores and the labels of `ClassScores`, for an output with its classes on axis 1."""
    scores, labels = output.numpy().astype(float32, copy=False), target.numpy()
    has_classes = scores.ndim > 1 and scores.shape[1] > 1
    if has_classes and labels.shape == scores.shape:
        if are_one_hot(labels):
            labels = labels.argmax(1)
        else:
            has_classes = False
    if not has_classes:
        answers = np.rint(aligned("a metric of classes", output, target).numpy())
        if answers.max(initial=0) > 1:
            raise _not_classes(output, target)
        return _classes_last(scores), np.maximum(_classes_last(answers).astype(np.int64), -1)
    scores = _classes_last(scores)
    if labels.size != len(scores) or labels.max(initial=0) >= scores.shape[1]:
        raise _not_classes(output, target)
    labels = labels.reshape(-1).astype(np.int64, copy=False)
    counted = labels >= 0
    return (scores, labels) if counted.all() else (scores[counted], labels[counted])


def _classes_last(values: NDArray) -> NDArray:
    if values.ndim < 2:
        return values.reshape(-1, 1)
    return values if values.ndim == 2 else np.moveaxis(values, 1, -1).reshape(-1, values.shape[1])


def _not_classes(output: Tensor, target: Tensor) -> ShapeError:
    return ShapeError(
        f"a metric of classes takes an output (N, classes) and N labels from 0 to classes - 1, got an output of "
        f"shape {output.shape} and targets of shape {target.shape}; for regression, use mae, rmse or r2"
    )
