"""Gathering what the data and the model show about each output, so that its task can be inferred."""

import dataclasses

import numpy as np

from trainkit import nn
from trainkit.data.batch import Batch
from trainkit.data.sources import Source
from trainkit.evaluation.activations import SIGMOID, last_layer
from trainkit.evaluation.heads import Head, main_output
from trainkit.evaluation.objective import Objective
from trainkit.ops.likelihood_losses import binary_cross_entropy
from trainkit.support.nested import Nested, is_container, leaves
from trainkit.tasks import Evidence, Regression, infer_task


def infer_tasks(objective: Objective, source: Source, batch: Batch, output: Nested) -> None:
    """Give each head its task. `batch` is a probe of the source, and `output` the model's for it, or None."""
    objective.takes_several_inputs |= isinstance(batch.inputs, tuple)
    objective.watch_again()
    for head in objective.heads:
        head.task = infer_task(gather_evidence(objective, head, source, batch, output))


def gather_evidence(objective: Objective, head: Head, source: Source, batch: Batch, output: Nested) -> Evidence:
    """Return the evidence for one head."""
    targets = source.targets
    if targets is None and objective.step is None:  # a data set object shows its targets only as they are loaded
        targets = batch.targets
    if targets is not None and not isinstance(head.loss, nn.ReconstructionLoss):
        targets = head.part_of(targets, "the targets have")
        targets = None if is_container(targets) else np.asarray(targets)
    else:
        targets = None
    stated = head.stated_task or (objective.preprocessing or {}).get("task")
    if stated is None and batch.targets is None and objective.step is None:
        stated = Regression.name  # the input is its own target
    own_output = None if output is None else head.part_of(output, "the model returns")
    activation = SIGMOID if isinstance(head.loss, nn.BCELoss) or head.loss is binary_cross_entropy else None
    evidence = Evidence(
        targets=targets,
        classes=None if head.path else objective.classes,
        preprocessing=objective.preprocessing,
        input_shape=tuple(leaves(batch.inputs)[0].shape[1:]),
        output_shape=None if output is None else _shape_of(own_output),
        last_layer=last_layer(objective.model, activation),  # until a measured batch shows a function in its place
        loss=objective.step if head.loss is None else head.loss,
        metrics=head.metrics,
        stated=stated,
    )
    return dataclasses.replace(evidence, class_axis=_class_axis(head, evidence))


def _class_axis(head: Head, evidence: Evidence) -> int:
    """Return the axis of the output that holds the classes, or 1 if it is not about classes."""
    targets, shape = evidence.targets, evidence.output_shape
    if targets is None or shape is None or len(shape) < 2 or targets.ndim < 2:
        return 1
    look_like_labels = targets.dtype.kind in "iu" and shape[-1] > 1
    if evidence.means_classes or (evidence.means_classes is None and look_like_labels):
        return head.find_class_axis((len(targets), *shape), targets.shape)
    return 1


def _shape_of(output: Nested) -> tuple[int, ...] | None:
    return None if isinstance(output, dict) else tuple(main_output(output).shape[1:])
