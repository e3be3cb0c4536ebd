"""The metrics of a regression: MAE, RMSE and R²."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor
from trainkit.ops.loss import aligned
from trainkit.tasks.metrics.metric import Metric, Undefined, mean_ratio, ordered_sum, ratio


def _errors(output: Tensor, target: Tensor) -> tuple[NDArray, NDArray]:
    wanted = aligned("a regression metric", output, target).numpy().astype(np.float64).reshape(len(output), -1)
    return output.numpy().astype(np.float64).reshape(wanted.shape) - wanted, wanted


def _error_sum(size: Callable[[NDArray], NDArray]) -> Callable[[Tensor, Tensor], Any]:
    def tally(output: Tensor, target: Tensor) -> Any:
        errors = _errors(output, target)[0]
        return ordered_sum(size(errors).reshape(-1)), errors.size

    return tally


def _moments(output: Tensor, target: Tensor) -> Any:
    errors, wanted = _errors(output, target)
    return [ordered_sum(item) for item in (errors * errors, wanted * wanted, wanted, np.ones_like(wanted))]


def _r2(tally: NDArray) -> float:
    squared_errors, squares, total, count = tally
    spread = squares - total * total / count
    return 1 - mean_ratio(squared_errors, spread) if (spread > 0).any() else Undefined("the targets do not vary")


QUANTITY_METRICS = (
    Metric("mae", _error_sum(np.abs), ratio, larger_is_better=False),
    Metric("rmse", _error_sum(np.square), lambda tally: math.sqrt(ratio(tally)), larger_is_better=False),
    Metric("r2", _moments, _r2),
)
