"""These classes watch the outputs and targets of a pass over the data, and keep only what a report shows."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.tasks import Multilabel, Regression, Task
from trainkit.tasks.labelling import LabellingTask

MOST_TARGETS_APART = 12
_SAMPLES_SHOWN = 12
_BINS = 10
_MOST_PAIRS = 1_000_000


class Example(NamedTuple):
    """This is one sample's result. For classes, the arrays are as `ClassFindings.read` describes them."""

    severity: float
    place: int  # in the data
    true: NDArray
    predicted: NDArray


class Findings:
    """This keeps the samples that the model did worst on. A subclass says how bad each one is."""

    def __init__(self, task: Task, samples: int) -> None:
        self.task, self.samples, self.seen = task, samples, 0
        self.output_shape: tuple[int, ...] = ()  # of one sample
        self.worst: list[Example] = []

    def watch(self, output: NDArray, target: NDArray) -> None:
        """Take note of the next batch."""
        self.output_shape = output.shape[1:]
        severity, true, predicted = self.read(output, target)
        floor = self.worst[-1].severity if len(self.worst) == _SAMPLES_SHOWN else -math.inf
        rows = [row for row in np.argsort(-severity, kind="stable")[:_SAMPLES_SHOWN].tolist() if severity[row] > floor]
        found = (
            Example(float(severity[row]), self.seen + row, true[row].copy(), predicted[row].copy()) for row in rows
        )
        if rows:
            self.worst = heapq.nlargest(_SAMPLES_SHOWN, [*self.worst, *found], key=lambda example: example.severity)
        self.seen += len(output)

    def read(self, output: NDArray, target: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Count a batch, and return each sample's severity, its truth and the model's answer."""
        raise NotImplementedError


class Calibration:
    """This sorts probabilities into bins of one width, and counts how often what they stated was true."""

    def __init__(self) -> None:
        self._sums = np.zeros((3, _BINS))

    def add(self, probabilities: NDArray, are_true: NDArray) -> None:
        """Count some probabilities."""
        bins = np.clip((probabilities * _BINS).astype(np.int64), 0, _BINS - 1)
        self._sums += [np.bincount(bins, weights, _BINS) for weights in (probabilities, are_true, None)]

    def bins(self) -> tuple[NDArray, NDArray, NDArray]:
        """Return the mean probability, the share that was true and the count, for each bin that has any."""
        stated, observed, counts = self._sums[:, self._sums[2] > 0]
        return stated / counts, observed / counts, counts

    def error(self) -> float:
        """Return the expected calibration error: the gap between stated and observed, averaged over all counts."""
        return float(np.abs(self._sums[0] - self._sums[1]).sum() / self._sums[2].sum())


class ClassFindings(Findings):
    """This watches a model that gives one class to each sample, pixel or token."""

    task: LabellingTask

    def __init__(self, task: Task, samples: int) -> None:
        super().__init__(task, samples)
        self.calibration, self.mistakes = Calibration(), 0  # the samples with anything wrong
        self.class_counts: NDArray = np.zeros(1, np.int64)

    def _probabilities(self, output: NDArray) -> NDArray:
        """Return the probabilities with the classes on axis 1."""
        found = self.task.probabilities(output)
        return np.moveaxis(found, -1, 1) if self.task.evidence.class_axis == -1 else found

    def read(self, output: NDArray, target: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The truth is a class's number, below 0 if it is ignored. A sample's answer is a probability for each class.

        A mask's answer is a class for each pixel, and its severity the share that is wrong. Any other severity is how
        far the best of the wrong classes is ahead of the true one, so it is above 0 for a mistake alone.
        """
        probabilities = self._probabilities(output)
        chosen, classes = probabilities.argmax(1), probabilities.shape[1]
        if target.size > chosen.size:  # one-hot
            target = target.reshape(output.shape).argmax(self.task.evidence.class_axis)
        true = np.rint(target).astype(np.int64).reshape(chosen.shape)
        counted = true >= 0
        self.class_counts = self.class_counts + np.bincount(true[counted], minlength=classes)
        if classes == 2:
            self.calibration.add(probabilities[:, 1][counted], true[counted] == 1)
        else:
            self.calibration.add(probabilities.max(1)[counted], (chosen == true)[counted])
        wrong = ((chosen != true) & counted).reshape(len(true), -1).sum(1)
        self.mistakes += int(np.count_nonzero(wrong))
        if true.ndim > 1:
            return wrong / np.maximum(counted.reshape(len(true), -1).sum(1), 1), true, chosen
        is_own = np.arange(classes) == true[:, None]
        lead = np.where(is_own, 0, probabilities).max(1) - np.where(is_own, probabilities, 0).max(1)
        # Mistakes go by the probability of the answer, which is the number that the page shows.
        return np.where(counted, np.where(wrong, probabilities.max(1), lead), -math.inf), true, probabilities


class LabelFindings(ClassFindings):
    """This watches a model that says yes or no to each label. `class_counts` has how often each applies."""

    def __init__(self, task: Task, samples: int) -> None:
        super().__init__(task, samples)
        self.questions: NDArray = np.zeros(1, np.int64)  # how often each label was not ignored

    def read(self, output: NDArray, target: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The truth is 1, 0 or below 0 for each label, and the answer its probability.

        The severity is the largest gap between the two, less a half. For masks it is the share that is wrong.
        """
        probabilities, true = self._probabilities(output), np.rint(target).astype(np.int64)
        if self.task.evidence.class_axis == -1:
            true = np.moveaxis(true.reshape(output.shape), -1, 1)
        true = true.reshape(probabilities.shape)
        counted, others = true >= 0, (0, *range(2, true.ndim))
        self.class_counts = self.class_counts + (true == 1).sum(others)
        self.questions = self.questions + counted.sum(others)
        self.calibration.add(probabilities[counted], true[counted] == 1)
        wrong = (((probabilities > 0.5) != (true == 1)) & counted).reshape(len(true), -1)
        self.mistakes += int(np.count_nonzero(wrong.any(1)))
        if true.ndim > 2:
            return wrong.sum(1) / np.maximum(counted.reshape(len(true), -1).sum(1), 1), true, probabilities
        return np.where(counted, np.abs(true - probabilities), -math.inf).max(1) - 0.5, true, probabilities


class QuantityFindings(Findings):
    """This watches a regression, in the targets' own units."""

    def __init__(self, task: Task, samples: int) -> None:
        super().__init__(task, samples)
        self._pairs: list[NDArray] = []
        self._sum_by_shape: dict[tuple[int, ...], NDArray] = {}

    @property
    def has_few_targets(self) -> bool:
        """Whether each output is shown by itself. The many of a picture, say, are pooled."""
        return math.prod(self.output_shape) <= MOST_TARGETS_APART and len(self._sum_by_shape) == 1

    def read(self, output: NDArray, target: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The severity is the mean squared error, with each of a table's targets in its standard deviations."""
        true, shape = target.reshape(output.shape).astype(np.float64), output.shape[1:]
        self._sum_by_shape[shape] = self._sum_by_shape.get(shape, 0) + true.sum(0)
        pairs = np.stack([true, output]).reshape(2, len(output), -1)
        if pairs.shape[2] > MOST_TARGETS_APART and (total := self.samples * pairs.shape[2]) > _MOST_PAIRS:
            count = math.ceil(output.size * _MOST_PAIRS / total)
            pairs = pairs.reshape(2, -1)[:, np.random.default_rng(self.seen).integers(output.size, size=count)]
        self._pairs.append(pairs.reshape(2, -1))
        errors = (output - true).reshape(len(output), -1) / self.scale()[1]
        return np.square(errors).mean(1), true, output

    def scale(self) -> tuple[NDArray, NDArray]:
        """Return what the model's outputs 0 and 1 stand for: the offset and the unit of a table's targets."""
        offset = self.task.in_own_units(np.zeros(1))
        return offset, self.task.in_own_units(np.ones(1)) - offset

    def pairs(self) -> NDArray:
        """Return the true and the predicted values, of shape (2, values, targets). Pooled outputs are one target."""
        return np.concatenate(self._pairs, 1).reshape(
            2, -1, math.prod(self.output_shape) if self.has_few_targets else 1
        )

    def mean(self) -> NDArray | None:
        """Return the mean target, or None if the targets differ in shape."""
        return self._sum_by_shape[self.output_shape] / self.seen if len(self._sum_by_shape) == 1 else None


def findings_for(task: Task, samples: int) -> Findings | None:
    """Return empty findings for this many samples of a task, or None for a task of the user's own."""
    if isinstance(task, Multilabel):
        return LabelFindings(task, samples)
    if isinstance(task, LabellingTask) and task.has_confusion_matrix:
        return ClassFindings(task, samples)
    return QuantityFindings(task, samples) if isinstance(task, Regression) else None
