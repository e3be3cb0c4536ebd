"""`Metric`, and the score that stands for a metric which the data leaves undefined."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor
from trainkit.support.notices import notify
from trainkit.tasks.metrics.class_scores import ClassScores, read_class_scores


class Metric(NamedTuple):
    """`tally` turns a batch's output and target into something that `Totals` can add, and `score` takes the sum."""

    name: str
    tally: Callable[[Tensor, Tensor], Any]
    score: Callable[[Any], float]
    larger_is_better: bool | None = True  # None if the user's own metric does not say
    on_classes: bool = False
    tally_classes: Callable[[ClassScores], Any] | None = None  # for a task, which knows more than `tally` can see
    sees_ignored_labels: bool = False  # as they are; other metrics get -1 in their place


def class_metric(
    name: str, tally: Callable[[ClassScores], Any], score: Callable[[Any], float], larger_is_better: bool = True
) -> Metric:
    """Make a metric whose tally takes a batch as `ClassScores`."""

    def tally_raw_scores(output: Tensor, target: Tensor) -> Any:
        return tally(read_class_scores(output, target))

    return Metric(name, tally_raw_scores, score, larger_is_better, on_classes=True, tally_classes=tally)


class Undefined(float):
    """A score of NaN that carries its cause. One batch's score is often undefined, so making one says nothing."""

    cause: str

    def __new__(cls, cause: str) -> "Undefined":
        score = super().__new__(cls, math.nan)
        score.cause = cause
        return score


NO_LABELS = Undefined("all labels are ignored")
NOT_A_NUMBER = Undefined("the model's outputs are not all finite")


def explain_undefined(scores: Mapping[str, Any], already_said: set[str]) -> dict[str, Any]:
    """Give a notice for each undefined score, unless it is in `already_said`, and return the scores with plain NaNs."""
    plain = dict(scores)
    for name, score in scores.items():
        if isinstance(score, Undefined):
            plain[name], message = math.nan, f"{name} is undefined (NaN), because {score.cause}."
            if message not in already_said:
                already_said.add(message)
                notify(message)
    return plain


def ratio(tally: NDArray) -> float:
    """Score a tally of the form (sum, count)."""
    return float(tally[0] / tally[1]) if tally[1] else math.nan


def mean_ratio(above: NDArray, below: NDArray) -> float:
    """Return the mean of above / below, over the places where `below` is positive."""
    present = below > 0
    return ratio(np.array([math.fsum(above[present] / below[present]), present.sum()]))


def ordered_sum(values: NDArray, axis: int = 0) -> NDArray:
    """Add along an axis strictly in order, which NumPy's `sum` does not promise."""
    return np.cumsum(values, axis=axis).take(-1, axis=axis)
