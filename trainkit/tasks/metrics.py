"""Metrics. Each batch gives a tally, tallies are added, and the score comes from their sum."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from trainkit.core.determinism import name_of
from trainkit.core.dtypes import FLOATS, NDArray, float32
from trainkit.core.tensor import Tensor
from trainkit.errors import InputError, ShapeError, brief, suggestion
from trainkit.ops.loss import aligned
from trainkit.support.other_names import our_name_for


class Metric(NamedTuple):
    """`tally` turns a batch's output and target into numbers that can be added, and `score` takes their sum."""

    name: str
    tally: Callable[[Tensor, Tensor], Any]
    score: Callable[[NDArray], float]
    larger_is_better: bool = True
    on_classes: bool = False


def scores_and_labels(output: Tensor, target: Tensor) -> tuple[NDArray, NDArray]:
    """Return scores of shape (N, classes) and N labels, leaving out labels below 0.

    One output, or one for each target, is a yes-or-no score, and counts as two classes.
    """
    scores, labels = output.numpy().astype(float32, copy=False), target.numpy()
    has_classes = scores.ndim > 1 and scores.shape[1] > 1
    if has_classes and labels.shape == scores.shape:
        if labels.dtype in FLOATS and np.allclose(labels.sum(1), 1, atol=1e-3):
            labels = labels.argmax(1)
        else:
            has_classes = False
    if has_classes:
        scores = np.moveaxis(scores, 1, -1).reshape(-1, scores.shape[1]) if scores.ndim > 2 else scores
    else:
        yes = aligned("accuracy", output, target).numpy().reshape(-1)
        scores, labels = np.stack([np.zeros(yes.shape, float32), scores.reshape(-1)], 1), np.rint(yes)
    if labels.size != len(scores) or labels.max(initial=0) >= scores.shape[1]:
        raise ShapeError(
            f"a metric of classes takes an output (N, classes) and N labels from 0 to classes - 1, got an output of "
            f"shape {output.shape} and targets of shape {target.shape}; for regression, use mae, rmse or r2"
        )
    labels = labels.reshape(-1).astype(np.int64, copy=False)
    counted = labels >= 0
    return (scores, labels) if counted.all() else (scores[counted], labels[counted])


def _hits(output: Tensor, target: Tensor) -> Any:
    scores, labels = scores_and_labels(output, target)
    return np.count_nonzero(scores.argmax(1) == labels), len(labels)


def _hits_in_top5(output: Tensor, target: Tensor) -> Any:
    scores, labels = scores_and_labels(output, target)
    own = np.take_along_axis(scores, labels[:, None], 1)
    ahead = ~(scores <= own) | ((scores == own) & (np.arange(scores.shape[1]) < labels[:, None]))
    return np.count_nonzero(ahead.sum(1) < 5), len(labels)


def _by_class(output: Tensor, target: Tensor) -> Any:
    """Count each class's hits, samples and predictions."""
    scores, labels = scores_and_labels(output, target)
    predicted = scores.argmax(1)
    return [np.bincount(item, minlength=scores.shape[1]) for item in (labels[predicted == labels], labels, predicted)]


def _mean_ratio(above: NDArray, below: NDArray) -> float:
    present = below > 0
    return ratio(np.array([math.fsum(above[present] / below[present]), present.sum()]))


def ratio(tally: NDArray) -> float:
    """Score a tally of the form (sum, count)."""
    return float(tally[0] / tally[1]) if tally[1] else math.nan


def _column_sums(values: NDArray) -> NDArray:
    """Add the rows strictly in order, which NumPy's `sum` does not promise."""
    return np.cumsum(values, axis=0)[-1]


def _errors(output: Tensor, target: Tensor) -> tuple[NDArray, NDArray]:
    wanted = aligned("a regression metric", output, target).numpy().astype(np.float64).reshape(len(output), -1)
    return output.numpy().astype(np.float64).reshape(wanted.shape) - wanted, wanted


def _error_sum(size: Callable[[NDArray], NDArray]) -> Callable[[Tensor, Tensor], Any]:
    def tally(output: Tensor, target: Tensor) -> Any:
        errors = _errors(output, target)[0]
        return _column_sums(size(errors).reshape(-1)), errors.size

    return tally


def _moments(output: Tensor, target: Tensor) -> Any:
    errors, wanted = _errors(output, target)
    return [_column_sums(item) for item in (errors * errors, wanted * wanted, wanted, np.ones_like(wanted))]


def _r2(tally: NDArray) -> float:
    squared_errors, squares, total, count = tally
    spread = squares - total * total / count
    return 1 - _mean_ratio(squared_errors, spread)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", _hits, ratio, on_classes=True),
        Metric("top5_accuracy", _hits_in_top5, ratio, on_classes=True),
        Metric("balanced_accuracy", _by_class, lambda tally: _mean_ratio(tally[0], tally[1]), on_classes=True),
        Metric("f1", _by_class, lambda tally: _mean_ratio(2 * tally[0], tally[1] + tally[2]), on_classes=True),
        Metric("mae", _error_sum(np.abs), ratio, larger_is_better=False),
        Metric("rmse", _error_sum(np.square), lambda tally: math.sqrt(ratio(tally)), larger_is_better=False),
        Metric("r2", _moments, _r2),
    )
}


def find_metric(given: Any) -> Metric:
    """Return the metric of that name, or make one of a function (output, target) that gives the batch's mean."""
    if isinstance(given, Metric):
        return given
    if callable(given):
        return Metric(name_of(given), lambda output, y: (float(given(output, y)) * len(y), len(y)), ratio)
    if not isinstance(given, str) or given.lower() not in METRICS:
        hint = suggestion(our_name_for(str(given), METRICS) or given, METRICS)
        raise InputError(f"there is no metric named {brief(given)}. {hint}")
    return METRICS[given.lower()]


def find_metrics(given: Iterable[Any] | str | None) -> list[Metric]:
    """Return the metrics for a name or a list of names and functions, and refuse names that clash."""
    metrics = [find_metric(item) for item in ([given] if isinstance(given, str) else given or ())]
    names = ["epoch", "step", "loss", "lr", *(metric.name for metric in metrics)]
    if len(set(names)) < len(names):
        raise InputError(f"each metric needs a name of its own, got {names[4:]}")
    return metrics


def default_mode(name: str) -> str:
    """Say whether a score such as "val_accuracy" or "size_mae" is best at its "min" or its "max"."""
    for metric in METRICS.values():
        if f"_{name}".endswith(f"_{metric.name}"):
            return "max" if metric.larger_is_better else "min"
    return "max" if "acc" in name and not name.endswith("loss") else "min"


def improves(score: float | None, best: float | None, mode: str, margin: float = 0.0) -> bool:
    """Say whether a score beats the best so far by more than `margin`."""
    if score is None or math.isnan(score):
        return False
    return best is None or (score < best - margin if mode == "min" else score > best + margin)


class Totals:
    """The sums of tallies over batches, by the name of their score. A loss's tally is (weighted sum, weight)."""

    def __init__(self, tallies: dict[str, Any] | None = None) -> None:
        self.tallies = {name: np.array(tally, np.float64) for name, tally in (tallies or {}).items()}

    def add(self, tallies: dict[str, Any]) -> None:
        """Add one batch's tallies."""
        for name, tally in tallies.items():
            values = np.array(tally, np.float64)
            self.tallies[name] = self.tallies[name] + values if name in self.tallies else values
