"""Perplexity: e to the mean negative log-probability of the true labels."""

from typing import Any

import numpy as np

from trainkit.core import portable_math
from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import wrap
from trainkit.ops.activation import log_softmax
from trainkit.tasks.metrics.class_scores import ClassScores
from trainkit.tasks.metrics.metric import NO_LABELS, NOT_A_NUMBER, class_metric

# Whole numbers add exactly in any order, so each value is split into whole coarse steps and whole fine steps of the
# rest. The sums are then the same for every batch size, for up to 2^33 labels.
_COARSE_STEPS, _FINE_STEPS = 1 << 12, 1 << 20


def _surprisals(batch: ClassScores) -> NDArray:
    """Return the negative log-probability of each label that counts."""
    scores, labels = batch.scores, batch.labels
    if batch.is_yes_or_no:
        yes, labels = scores[labels >= 0], labels[labels >= 0]
        scores = np.stack([1 - yes if batch.are_probabilities else np.zeros_like(yes), yes], 1)
    logarithms = wrap(scores).log() if batch.are_probabilities else log_softmax(wrap(scores), 1)
    return -logarithms.numpy()[np.arange(len(labels)), labels].astype(np.float64)


def _tally(batch: ClassScores) -> Any:
    values = _surprisals(batch)
    steps = values[np.isfinite(values)] * _COARSE_STEPS
    coarse = np.floor(steps)
    fine = np.rint((steps - coarse) * _FINE_STEPS)
    return coarse.sum(), fine.sum(), np.isinf(values).sum(), np.isnan(values).sum(), len(values)


def _score(tally: NDArray) -> float:
    coarse, fine, impossible, not_a_number, count = tally
    if not count:
        return NO_LABELS
    if not_a_number:
        return NOT_A_NUMBER
    return np.inf if impossible else portable_math.exp((coarse + fine / _FINE_STEPS) / _COARSE_STEPS / count)


PERPLEXITY = class_metric("perplexity", _tally, _score, larger_is_better=False)
