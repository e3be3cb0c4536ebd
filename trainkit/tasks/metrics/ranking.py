"""The metrics that rank all samples by their scores: the area under the ROC curve, and average precision.

They keep every score until the end, and then sort each class's once. So they are exact, also where scores tie.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from trainkit.core import portable_math
from trainkit.core.dtypes import NDArray
from trainkit.tasks.metrics.class_scores import ClassScores
from trainkit.tasks.metrics.metric import NO_LABELS, NOT_A_NUMBER, Undefined, class_metric, ordered_sum
from trainkit.tasks.metrics.totals import KeptBatches

_VALUES_AT_A_TIME = 1 << 16  # so that the softmax's temporary arrays stay small
_ROUNDING_OF_A_SUM = 0.01  # bfloat16 probabilities may miss 1 by this much


class _Ranking(NamedTuple):
    """The sorted scores of the samples that belong to one class or label, and of those that do not."""

    subject: str  # for messages, such as "class 3"
    positives: NDArray
    negatives: NDArray


def _keep(batch: ClassScores) -> KeptBatches:
    smallest_type = np.int8 if batch.is_yes_or_no else np.min_scalar_type(batch.scores.shape[1])
    return KeptBatches.of(batch.scores, batch.labels.astype(smallest_type), np.array(batch.ignored_class))


def _softmax(scores: NDArray) -> NDArray:
    """Return probabilities in float64, since in float32 those of confident answers would all tie at 1."""
    probabilities, rows = np.empty(scores.shape), max(1, _VALUES_AT_A_TIME // scores.shape[1])
    for start in range(0, len(scores), rows):
        part = scores[start : start + rows].astype(np.float64)
        powers = portable_math.exp_of_array(part - part.max(1, keepdims=True))
        # Sorted first, rows with the same scores in another order get the same sum, and their ties stay ties.
        probabilities[start : start + rows] = powers / ordered_sum(np.sort(powers, axis=1), axis=1)[:, None]
    return probabilities


def _comparable(scores: NDArray) -> NDArray:
    """Return columns that rank the rows as the probabilities of their classes do. Two classes give the second's."""
    are_probabilities = scores.min() >= 0 and (abs(ordered_sum(scores, axis=1) - 1) <= _ROUNDING_OF_A_SUM).all()
    if scores.shape[1] > 2:
        return scores if are_probabilities else _softmax(scores)
    return scores[:, 1:] if are_probabilities else scores[:, 1:].astype(np.float64) - scores[:, :1]


def _rankings(scores: NDArray, labels: NDArray, ignored_class: int) -> Iterator[_Ranking]:
    """Yield a ranking for each column. The class that the loss ignores has none, nor has a label with no answers."""
    for number, column in enumerate(scores.T):
        if labels.ndim == 2:
            subject, is_positive, is_negative = f"label {number}", labels[:, number] == 1, labels[:, number] == 0
        elif scores.shape[1] == 1:
            subject, is_positive, is_negative = "class 1", labels == 1, labels == 0
        elif number != ignored_class:
            subject, is_positive, is_negative = f"class {number}", labels == number, labels != number
        else:
            continue
        if is_positive.any() or is_negative.any():
            subject = "class 1" if scores.shape[1] == 1 else subject
            yield _Ranking(subject, np.sort(column[is_positive]), np.sort(column[is_negative]))


def _each_class(kept: KeptBatches, score: Callable[[_Ranking], float]) -> list[float]:
    """Return the score of each class or label, or only the reason why there is none."""
    all_scores, all_labels, ignored_classes = zip(*kept.batches, strict=True)
    if len({(scores.shape[1], labels.ndim) for scores, labels, _ in kept.batches}) > 1:
        return [Undefined("the batches differ in their number of classes, or in the form of their labels")]
    scores, labels = np.concatenate(all_scores), np.concatenate(all_labels)
    if not (labels >= 0).any():
        return [NO_LABELS]
    if labels.ndim == 1:
        with np.errstate(invalid="ignore"):
            scores = _comparable(scores)
    if np.isnan(scores)[labels >= 0].any():
        return [NOT_A_NUMBER]
    return [score(ranking) for ranking in _rankings(scores, labels, int(ignored_classes[0]))]


def _area_under_curve(ranking: _Ranking) -> float:
    """Return the share of the pairs of a positive and a negative that are in the right order. A tie counts half."""
    subject, positives, negatives = ranking
    if not len(positives) or not len(negatives):
        which = "every" if len(positives) else "no"
        return Undefined(f"{which} sample has {subject}, and it takes samples with and without it")
    below, not_above = np.searchsorted(negatives, positives, "left"), np.searchsorted(negatives, positives, "right")
    return int((below + not_above).sum()) / (2 * len(positives) * len(negatives))


def _average_precision(ranking: _Ranking) -> float:
    """Return the mean, over the positives, of the precision among all samples that score at least as high."""
    subject, positives, negatives = ranking
    if not len(positives):
        return Undefined(f"no sample has {subject}")
    right = len(positives) - np.searchsorted(positives, positives, "left")
    wrong = len(negatives) - np.searchsorted(negatives, positives, "left")
    return math.fsum(right / (right + wrong)) / len(positives)


def _macro_auc(kept: KeptBatches) -> float:
    scores = _each_class(kept, _area_under_curve)
    undefined = [score for score in scores if isinstance(score, Undefined)]
    return undefined[0] if undefined else math.fsum(scores) / len(scores)


def _macro_average_precision(kept: KeptBatches) -> float:
    """Return the mean over the classes. As in scikit-learn, one with no positives counts as 0, unless all have none."""
    scores = _each_class(kept, _average_precision)
    defined = [score for score in scores if not isinstance(score, Undefined)]
    return math.fsum(defined) / len(scores) if defined else scores[0]


RANKING_METRICS = (
    class_metric("auc", _keep, _macro_auc),
    class_metric("average_precision", _keep, _macro_average_precision),
)
