"""Classification: each sample belongs to one class."""

from collections.abc import Iterator

import numpy as np

from trainkit import nn
from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.labels import look_like_classes, values_of_names
from trainkit.data.splitting import are_labels
from trainkit.errors import InputError
from trainkit.ops.loss import cross_entropy, nll_loss
from trainkit.support.registry import register
from trainkit.tasks.base import LABEL_LOSSES, QUANTITY_LOSSES, Answer, Evidence, are_zeros_and_ones, count_classes
from trainkit.tasks.labelling import LabellingTask


@register("task")
class Classification(LabellingTask):
    """The model gives a score for each class, or one for the second of two. Targets are labels or one-hot rows."""

    name, has_confusion_matrix = "classification", True

    @classmethod
    def recognises(cls, evidence: Evidence) -> bool:
        targets, width = evidence.targets, evidence.output_width
        if evidence.means_classes is not None:
            return evidence.means_classes
        if targets is None:  # as for a bare model from `tk.save`
            return not evidence.is_per_pixel and (width or 0) > 1
        if not are_labels(targets):
            is_yes_or_no = targets.shape[1:] == (1,) and are_zeros_and_ones(targets)
            return is_yes_or_no or count_classes(targets, None) is not None
        if width is None:
            return look_like_classes(targets, of_images=len(evidence.input_shape) == 3)
        return width > 1 or len(np.unique(targets)) <= 2 or _count_from_zero(targets)

    def default_loss(self) -> str:
        targets = self.evidence.targets
        if self.evidence.output_width != 1 or targets is None or targets.size > len(targets):
            return "CrossEntropyLoss"
        if not self.evidence.classes and len(np.unique(targets)) > 2:
            raise InputError(
                f"the labels go from 0 to {targets.max()}, and the model has one output. Give it "
                f"{self.outputs_needed()} outputs, one for each class; or, if the targets are quantities, write "
                "`loss: MSELoss`"
            )
        return "BCEWithLogitsLoss"

    def outputs_needed(self) -> int:
        return count_classes(self.evidence.targets, self.evidence.classes) or 1

    def describe(self) -> str:
        return f"in {max(self.outputs_needed(), 2)} classes"

    def samples_by_class(self) -> list[int]:
        """Count the samples of each class."""
        return np.bincount(self.sample_labels()).tolist()

    def sample_labels(self) -> NDArray:
        """Return each sample's class by its number."""
        targets = np.asarray(self.evidence.targets)
        return (targets.reshape(-1) if targets.size == len(targets) else targets.argmax(1)).astype(np.int64)

    def check_targets(self, owner: str, sample_numbers: NDArray | None) -> None:
        targets, loss, classes = self.evidence.targets, self.evidence.loss, self.evidence.classes or ()
        column = (self.evidence.preprocessing or {}).get("target")
        lacks_outputs = self.evidence.output_shape in ((), (1,)) and len(classes) > 2
        if column and classes and (isinstance(loss, QUANTITY_LOSSES) or lacks_outputs):
            raise InputError(
                f"the target {column['name']!r} was read as {len(classes)} classes, which need an "
                "output each and CrossEntropyLoss. If it is a quantity, set the table's `task` to regression"
            )
        are_floats = targets is not None and targets.dtype.kind == "f" and targets.size == len(targets)
        if targets is not None and are_floats and isinstance(loss, LABEL_LOSSES):
            raise InputError(
                f"{owner} has targets of type {targets.dtype}, and {type(loss).__name__} takes the numbers of "
                "classes; convert them with y.astype(int), or for regression use MSELoss"
            )
        super().check_targets(owner, sample_numbers)

    def target_for_loss(self, target: Tensor) -> Tensor:
        is_one_hot = target.array.shape[1:] == self.evidence.output_shape and target.array.size > len(target)
        loss = self.evidence.loss
        if is_one_hot and self._has_one_hot_targets and (isinstance(loss, nn.NLLLoss) or loss is nll_loss):
            return wrap(target.numpy().argmax(1))
        takes_shares = isinstance(loss, nn.CrossEntropyLoss) or loss is cross_entropy
        return target.float() if is_one_hot and takes_shares else target

    def decode(self, outputs: NDArray) -> Iterator[Answer]:
        scores, last = outputs.reshape(len(outputs), -1), self.evidence.last_layer
        if scores.shape[1] == 1:  # the score for "no" is the one that ties with "yes" at the threshold
            scores = np.hstack([1 - scores if self.threshold else np.zeros_like(scores), scores])
        if isinstance(last, nn.Softmax | nn.Sigmoid):
            confidence = scores.max(1)
        else:
            confidence = 1 / np.exp(scores.astype(np.float64) - scores.max(1, keepdims=True)).sum(1)
        names = self.class_names(scores.shape[1])
        return map(Answer, (names[place] for place in scores.argmax(1).tolist()), confidence.tolist())

    def values(self, outputs: NDArray) -> NDArray:
        scores = outputs.reshape(len(outputs), -1)
        places = scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > self.threshold).astype(np.int64)
        return np.asarray(values_of_names(self.classes_of(outputs))[places])


def _count_from_zero(labels: NDArray) -> bool:
    return bool(labels.min() == 0 and len(np.unique(labels)) == int(labels.max()) + 1)
