"""`Task`: what one output of a model stands for, and `Evidence`: the facts that decide it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from trainkit import nn
from trainkit.core.dtypes import NDArray, Shape
from trainkit.core.tensor import Tensor
from trainkit.data.splitting import are_labels
from trainkit.nn.loss import SeveralOutputsLoss
from trainkit.tasks.metrics import Metric

LABEL_LOSSES = nn.CrossEntropyLoss, nn.NLLLoss
QUANTITY_LOSSES = nn.MSELoss, nn.L1Loss, nn.HuberLoss, nn.SmoothL1Loss
YES_OR_NO_LOSSES = nn.BCEWithLogitsLoss, nn.BCELoss, nn.MultiLabelSoftMarginLoss
CLASS_LOSSES = *LABEL_LOSSES, *YES_OR_NO_LOSSES, nn.MultiMarginLoss
SIGN_LOSSES = nn.SoftMarginLoss, nn.HingeEmbeddingLoss, nn.MarginRankingLoss, nn.CosineEmbeddingLoss  # of 1 and -1


@dataclass(frozen=True)
class Evidence:
    """What is known about an output. Each command knows a part: `init` has no model, and `predict` no targets."""

    targets: NDArray | None = None  # of all samples, or of a few if the data set gives one at a time
    classes: Sequence[str] | None = None  # the names that the data gives its labels
    preprocessing: dict[str, Any] | None = None
    input_shape: Shape = ()  # of one sample
    output_shape: Shape | None = None  # of one sample
    last_layer: Any = None
    loss: Any = None  # the loss or the step, once it is chosen
    metrics: Sequence[Metric] = ()
    stated: str | None = None  # the task's name, if a table or a checkpoint gives it
    class_axis: int = 1  # of the output; -1 for one such as (N, T, classes)

    @property
    def output_width(self) -> int | None:
        """The length of the output's axis that holds the classes."""
        if self.output_shape is None:
            return None
        return self.output_shape[0 if self.class_axis == 1 else -1] if self.output_shape else 1

    @property
    def is_per_pixel(self) -> bool:
        """Whether the output has values for each pixel, or for each place in a sequence."""
        if self.output_shape is None:
            return self.targets is not None and self.targets.ndim > 2
        return self.class_axis == -1 or math.prod(self.output_shape[1:]) > 1

    @property
    def means_classes(self) -> bool | None:
        """True if the run is about classes, False if it is about quantities, and None if only the values can tell."""
        if isinstance(self.loss, CLASS_LOSSES) or any(m.on_classes for m in self.metrics):
            return True
        if self.stated is not None:
            return self.stated != "regression"
        if isinstance(self.loss, (*QUANTITY_LOSSES, nn.PoissonNLLLoss, SeveralOutputsLoss)):
            return False
        if isinstance(self.loss, nn.KLDivLoss):
            return not self.loss.log_target
        if self.classes:
            return True
        if self.loss is None or self.targets is None:
            return False if self.metrics else None
        # The user's own loss or step may want anything, so no more is assumed than that labels pick among outputs.
        if not are_labels(self.targets) or self.metrics:
            return False
        return None if self.output_width is None else self.output_width > 1


class Answer(NamedTuple):
    """One sample's output, decoded."""

    label: Any  # a class's name, a list of names, a number, or an array
    confidence: float | None = None


class Task:
    """A kind of job, such as classification. A subclass with `@register("task")` serves every command.

    It sets `name`, and defines `recognises`, `default_loss` and `decode`.
    """

    name: ClassVar[str]  # checkpoints hold it, so it never changes
    default_metrics: ClassVar[tuple[str, ...]] = ()  # for a recipe that names none
    has_confusion_matrix: ClassVar[bool] = False

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence

    @classmethod
    def recognises(cls, evidence: Evidence) -> bool:
        """Say whether the evidence shows this task."""
        raise NotImplementedError

    def default_loss(self) -> str:
        """Return the name of the loss for a recipe that gives none."""
        raise NotImplementedError

    def decode(self, outputs: NDArray) -> Iterator[Answer]:
        """Turn the model's outputs, in the target's own units, into an answer for each sample."""
        raise NotImplementedError

    def values(self, outputs: NDArray) -> NDArray:
        """Return the answers as one array, in the type that the targets had."""
        return np.array([answer.label for answer in self.decode(outputs)])

    def probabilities(self, outputs: NDArray) -> NDArray | None:
        """Return each class's probability for each sample, or None if the task has no classes."""
        return None

    def classes_of(self, outputs: NDArray) -> list[str] | None:
        """Return the names that go with `probabilities`, or None if the task has no classes."""
        return None

    def report_metrics(self) -> tuple[str, ...]:
        """Return the names of the metrics that `init` writes and `evaluate` always reports."""
        return self.default_metrics

    def outputs_needed(self) -> int:
        """Return the number of outputs that a first model gets."""
        targets = self.evidence.targets
        return math.prod(self.evidence.input_shape if targets is None else targets.shape[1:])

    def describe(self) -> str:
        """Return the end of a sentence such as "100 samples, in 3 classes"."""
        return f"for {self.name}"

    def check_targets(self, owner: str, sample_numbers: NDArray | None) -> None:
        """Refuse targets that do not suit the loss or the output. `owner` is the data's name in messages."""

    def target_for_loss(self, target: Tensor) -> Tensor:
        """Give a batch's targets the shape and dtype that the loss and the metrics take."""
        return target

    def tally(self, metric: Metric, output: Tensor, target: Tensor) -> Any:
        """Return a metric's tally for one batch."""
        return metric.tally(output, target)

    def in_own_units(self, outputs: NDArray) -> NDArray:
        """Undo any scaling that the targets were given for training."""
        return outputs

    def in_training_units(self, outputs: NDArray) -> NDArray:
        """Undo `in_own_units`."""
        return outputs


def are_zeros_and_ones(targets: NDArray) -> bool:
    """Say whether every target is 0 or 1, in whatever dtype."""
    return bool(((targets == 0) | (targets == 1)).all())


def are_probabilities(targets: NDArray) -> bool:
    """Say whether axis 1 holds several shares that add up to 1, as one-hot targets do."""
    if targets.ndim < 2 or targets.shape[1] < 2 or targets.min() < 0:
        return False
    return np.allclose(targets.sum(1), 1, atol=1e-3)


def count_classes(targets: Any, classes: Sequence[str] | None) -> int | None:
    """Return how many classes these labels or one-hot rows stand for, or None if the targets are neither."""
    if targets is None and classes:  # masks are read only when they are needed
        return len(classes)
    if are_labels(targets):
        return max(len(classes or ()), int(targets.max()) + 1, 1)
    return targets.shape[1] if getattr(targets, "ndim", 0) == 2 and are_probabilities(targets) else None


def balanced_weights(labels: NDArray, classes: int) -> list[float]:
    """Return samples / (classes * the class's samples) for each class, so that all count equally."""
    counts = np.bincount(labels[(labels >= 0) & (labels < classes)].astype(np.int64), minlength=classes)
    present = np.count_nonzero(counts)
    return [int(counts.sum()) / (present * int(count)) if count else 1.0 for count in counts]
