"""The metrics that count right and wrong answers: accuracy, F1, precision, recall, IoU and Dice."""

import math
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor
from trainkit.tasks.metrics.class_scores import ClassScores, scores_and_labels
from trainkit.tasks.metrics.metric import NO_LABELS, Metric, Undefined, class_metric, mean_ratio, ratio


def _hits(output: Tensor, target: Tensor) -> Any:
    scores, labels = scores_and_labels(output, target)
    return np.count_nonzero(scores.argmax(1) == labels), len(labels)


def _hits_in_top5(output: Tensor, target: Tensor) -> Any:
    scores, labels = scores_and_labels(output, target)
    own = np.take_along_axis(scores, labels[:, None], 1)
    ahead = ~(scores <= own) | ((scores == own) & (np.arange(scores.shape[1]) < labels[:, None]))
    return np.count_nonzero(ahead.sum(1) < 5), len(labels)


def _share_of_hits(tally: NDArray) -> float:
    return ratio(tally) if tally[1] else NO_LABELS


def _count_by_class(scores: NDArray, labels: NDArray) -> list[NDArray]:
    """Count each class's hits, samples and predictions."""
    predicted = scores.argmax(1)
    return [np.bincount(item, minlength=scores.shape[1]) for item in (labels[predicted == labels], labels, predicted)]


def _by_class(output: Tensor, target: Tensor) -> Any:
    return _count_by_class(*scores_and_labels(output, target))


def _balanced_accuracy(tally: NDArray) -> float:
    hits, samples, _ = tally
    return mean_ratio(hits, samples) if samples.any() else NO_LABELS


def _f1(tally: NDArray) -> float:
    hits, samples, predictions = tally
    return mean_ratio(2 * hits, samples + predictions) if samples.any() else NO_LABELS


def _by_positive_class(batch: ClassScores) -> Any:
    """Count the hits, samples and predictions of each class or label. Of two classes, only the second is counted.

    A fourth row is above 0 for those that belong in the mean: every label, and the classes that occur or are predicted.
    """
    if batch.is_yes_or_no:
        counted, is_true = batch.labels >= 0, batch.labels == 1
        is_predicted = counted & (batch.scores > (0.5 if batch.are_probabilities else 0.0))
        return [np.count_nonzero(item, axis=0) for item in (is_true & is_predicted, is_true, is_predicted, counted)]
    hits, samples, predictions = _count_by_class(batch.scores, batch.labels)
    if len(hits) == 2:
        return [hits[1:], samples[1:], predictions[1:], [len(batch.labels)]]
    return [hits, samples, predictions, samples + predictions]


def _macro_mean(above: NDArray, below: NDArray, in_mean: NDArray, cause: str) -> float:
    """Return the mean of the ratios. As in scikit-learn, 0 / 0 counts as 0, but if all are, `cause` is the reason."""
    if not in_mean.any():
        return NO_LABELS
    if not below.any():
        return Undefined(cause)
    return math.fsum(above[below > 0] / below[below > 0]) / int(np.count_nonzero(in_mean))


_NOTHING_POSITIVE = "no label is positive, and nothing was predicted to be"


def _precision(tally: NDArray) -> float:
    hits, _, predictions, in_mean = tally
    return _macro_mean(hits, predictions, in_mean, "nothing was predicted to be positive")


def _recall(tally: NDArray) -> float:
    hits, samples, _, in_mean = tally
    return _macro_mean(hits, samples, in_mean, "no label is positive")


def _iou(tally: NDArray) -> float:
    hits, samples, predictions, in_mean = tally
    return _macro_mean(hits, samples + predictions - hits, in_mean, _NOTHING_POSITIVE)


def _dice(tally: NDArray) -> float:
    hits, samples, predictions, in_mean = tally
    return _macro_mean(2 * hits, samples + predictions, in_mean, _NOTHING_POSITIVE)


COUNTING_METRICS = (
    Metric("accuracy", _hits, _share_of_hits, on_classes=True),
    Metric("top5_accuracy", _hits_in_top5, _share_of_hits, on_classes=True),
    Metric("balanced_accuracy", _by_class, _balanced_accuracy, on_classes=True),
    Metric("f1", _by_class, _f1, on_classes=True),
    class_metric("precision", _by_positive_class, _precision),
    class_metric("recall", _by_positive_class, _recall),
    class_metric("iou", _by_positive_class, _iou),
    class_metric("dice", _by_positive_class, _dice),
)
