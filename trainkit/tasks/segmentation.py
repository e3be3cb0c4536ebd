"""Segmentation: each pixel, or each place in a sequence, belongs to one class."""

import math
from collections.abc import Iterator

import numpy as np

from trainkit import nn
from trainkit.core.dtypes import NDArray, float32, int64
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.kinds.masks.legend import IGNORED
from trainkit.data.labels import values_of_names
from trainkit.errors import InputError
from trainkit.support.registry import register
from trainkit.tasks.base import LABEL_LOSSES, YES_OR_NO_LOSSES, Answer, Evidence, are_zeros_and_ones
from trainkit.tasks.labelling import LabellingTask


@register("task")
class Segmentation(LabellingTask):
    """The model gives scores of shape (N, classes, H, W), or one channel for the second of two classes.

    Targets are masks of shape (N, H, W) or (N, 1, H, W), as integers or as floats. Scores of shape
    (N, T, classes), with targets of shape (N, T), have their classes on the last axis.
    """

    name, has_confusion_matrix = "segmentation", True

    @classmethod
    def recognises(cls, evidence: Evidence) -> bool:
        targets, shape = evidence.targets, evidence.output_shape
        if not evidence.is_per_pixel or evidence.means_classes is not None:
            return evidence.is_per_pixel and bool(evidence.means_classes)
        if evidence.class_axis == -1:
            return True
        if targets is None or targets.ndim < 3:
            return False
        has_class_axis = shape is not None and math.prod(shape) > targets[0].size
        return targets.dtype.kind in "biu" or are_zeros_and_ones(targets) or (has_class_axis and _are_whole(targets))

    def default_loss(self) -> str:
        return "BCEWithLogitsLoss" if self.evidence.output_width == 1 else "CrossEntropyLoss"

    def report_metrics(self) -> tuple[str, ...]:
        is_picture = len(self.evidence.output_shape or ()) > 2
        return (*self.default_metrics, "iou", "dice") if is_picture else self.default_metrics

    def check_targets(self, owner: str, sample_numbers: NDArray | None) -> None:
        targets, loss = self.evidence.targets, self.evidence.loss
        are_masks = targets is not None and targets.shape[1:] != self.evidence.output_shape
        if targets is not None and are_masks and isinstance(loss, LABEL_LOSSES) and not _are_whole(targets):
            raise InputError(
                f"{owner} has masks with fractions, and {type(loss).__name__} takes the numbers of classes"
            )
        super().check_targets(owner, sample_numbers)

    def target_for_loss(self, target: Tensor) -> Tensor:
        loss, axes = self.evidence.loss, 1 + len(self.evidence.output_shape or ())
        axis = self.evidence.class_axis
        if isinstance(loss, YES_OR_NO_LOSSES) and self.evidence.output_width == 1 and target.ndim != axes:
            return target.unsqueeze(axis) if target.ndim < axes else target.squeeze(axis)
        if not isinstance(loss, LABEL_LOSSES):
            return target
        if target.ndim == axes and target.shape[axis] > 1:  # one-hot
            takes_labels = isinstance(loss, nn.NLLLoss) and self._has_one_hot_targets
            return wrap(target.numpy().argmax(axis)) if takes_labels else target.to(float32)
        labels = (target.squeeze(axis) if target.ndim == axes else target).to(int64)
        if loss.ignore_index != IGNORED and "masks" in (self.evidence.preprocessing or {}):  # such as VOC's 255
            return labels.masked_fill(labels == IGNORED, loss.ignore_index)
        return labels

    def values(self, outputs: NDArray) -> NDArray:
        places = super().values(outputs)
        if not self.evidence.classes:
            return places
        return np.asarray(values_of_names(self.classes_of(outputs))[places.astype(int64)])

    def decode(self, outputs: NDArray) -> Iterator[Answer]:
        if self.evidence.class_axis == -1:
            return map(Answer, outputs.argmax(-1) if outputs.shape[-1] > 1 else outputs[..., 0] > self.threshold)
        return (Answer(row.argmax(0) if len(row) > 1 else row > self.threshold) for row in outputs)


def _are_whole(targets: NDArray) -> bool:
    return targets.dtype.kind != "f" or not (targets % 1).any()
