"""Finding what would go wrong, before the first step. No check leaves a trace, but for the weights of lazy layers."""

import contextlib
import dataclasses
from collections.abc import Iterable

import numpy as np

from trainkit.core.observers import observing
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.batch import Batch
from trainkit.data.kinds.images.copies import warn_of_copies
from trainkit.data.kinds.tables.text.table import holds_text
from trainkit.data.loader import Loader
from trainkit.data.sources import Source, Subset
from trainkit.data.transforms.views import Views
from trainkit.errors import InputError, ShapeError, listing
from trainkit.evaluation.evidence import gather_evidence, infer_tasks
from trainkit.evaluation.heads import Head, is_built_in
from trainkit.evaluation.masks import check_classes_of_masks, match_masks_to_model, warn_of_unmoved_masks
from trainkit.evaluation.memory import built_parameters, check_memory, count_parameters, saved_bytes
from trainkit.evaluation.objective import Objective
from trainkit.evaluation.sequence_axes import SequenceAxisWatch
from trainkit.evaluation.training_inputs import (
    compare_with_training,
    describe_inputs,
    explaining_channels_last,
    noticing_channels_last,
)
from trainkit.nn.modes import dry_run
from trainkit.nn.module import Module
from trainkit.support.nested import Nested, call_with, is_container, leaves, leaves_by_path, map_leaves, name_of_path
from trainkit.support.notices import notify, warn
from trainkit.support.signatures import signature_of
from trainkit.tasks.base import LABEL_LOSSES


def preflight(objective: Objective, loaders: list[Loader], micro_batch_size: int) -> None:
    """Infer the tasks and run every check. The first loader is the training data's."""
    train, *others = loaders
    with noticing_channels_last(train):
        output = check_data(objective, train, decides_tasks=True)
        check_scoring(objective, train)
    for loader in others:
        with explaining_channels_last(loader):
            check_validation(objective, loader, train)
    check_batch_memory(objective, output, train, micro_batch_size)
    warn_of_unmoved_masks(train)
    warn_of_unmasked_padding(objective, train)
    notify_of_unused_columns(objective, train)
    for head in objective.heads:
        _notify_of_square_sequences(head)
        takes_one_tensor = output is not None and is_built_in(head.loss)
        if takes_one_tensor and not isinstance(head.part_of(output, "the model returns"), Tensor):
            notify("The model returns a tuple, whose first tensor the loss takes. For all, give a tuple of losses.")


def _notify_of_square_sequences(head: Head) -> None:
    """Say which axis the loss takes for the classes, if a sequence has as many steps as there are classes."""
    targets, shape = head.task.evidence.targets, head.task.evidence.output_shape
    if type(head.loss) in LABEL_LOSSES and targets is not None and targets.ndim == 2 and shape is not None:
        head.tell_of_unclear_axis((len(targets), *shape), targets.shape)


def compare_splits(objectives: Iterable[Objective], train: Loader, val: Loader | None) -> None:
    """Take note of what the training inputs are like, and say how the validation data does not go with them."""
    inputs = describe_inputs(train)
    for objective in objectives:
        objective.training_inputs = inputs
    if val is not None:
        compare_with_training(val, inputs)
        warn_of_copies(train.source, val.source)


def try_model(objective: Objective, loader: Loader, decides_tasks: bool) -> tuple[Batch, Nested]:
    """Return a probe batch and the model's output for it. That is None if only a step knows how to call the model."""
    loader.source.check()
    match_masks_to_model(objective, loader)
    batch, output = loader.probe(), None
    if objective.step is None:
        _check_arguments(objective.model, batch.inputs)
        watch = observing(SequenceAxisWatch(len(loader.probe_indices))) if decides_tasks else contextlib.nullcontext()
        with dry_run(objective.model, gradients=True), watch:
            output = objective.forward(batch.inputs)
    if decides_tasks:
        infer_tasks(objective, loader.source, batch, output)
    return batch, output


def _check_arguments(model: Module, inputs: Nested) -> None:
    """Check that the model's `forward` has an argument for each input, and an input for each argument."""
    signature = signature_of(model.forward)
    try:
        call_with(signature.bind, inputs)
    except TypeError:
        names = listing(inputs) if isinstance(inputs, dict) else f"a tuple of {len(inputs)}"
        given = f"several inputs ({names})" if is_container(inputs) else "one input"
        raise InputError(
            f"the data has {given}, and {type(model).__name__}.forward takes ({listing(signature.parameters)}). "
            "Give x as a dict with the arguments' names, or as a tuple in their order"
        ) from None


def check_data(objective: Objective, loader: Loader, decides_tasks: bool = False) -> Nested:
    """Check that the model takes the inputs and has outputs for the targets. Return the output of `try_model`."""
    batch, output = try_model(objective, loader, decides_tasks)
    if output is None:
        return None
    for head in objective.heads:
        _check_targets(objective, head, loader.source, batch, output)
    has_indices = not all(leaf.is_floating_point() for leaf in leaves(batch.inputs))
    if has_indices and len(extremes := loader.source.extremes(0)):
        with dry_run(objective.model):
            objective.forward(loader.load(extremes).inputs)  # an Embedding refuses indices beyond its rows
    return output


def _check_targets(objective: Objective, head: Head, source: Source, batch: Batch, output: Nested) -> None:
    if batch.targets is None and isinstance(output, Tensor):
        shape = leaves(batch.inputs)[0].shape
        if isinstance(head.loss, LABEL_LOSSES) or output.shape != shape:
            raise ShapeError(
                f"{source.name} has no targets. Give (x, y); or a `step` function; or, to reconstruct the input with "
                f"MSELoss, a model whose output, now {output.shape}, has the input's shape, {shape}"
            )
    check_classes_of_masks(head, source)
    if source.targets is not None:
        targets = gather_evidence(objective, head, source, batch, output).targets
        task = type(head.task)(dataclasses.replace(head.task.evidence, targets=targets))
        owner = f"{source.name}, in its target {head.name!r}," if head.path else source.name
        task.check_targets(owner, source.indices if isinstance(source, Subset) else None)


def check_scoring(objective: Objective, loader: Loader) -> None:
    """Check that the losses and metrics take the targets. A step, which may count its calls, runs only if it must."""
    model = objective.model
    if objective.step is None or len(built_parameters(model)) < len(list(model.parameters())):
        extremes = np.union1d(loader.source.extremes(1), loader.source.extremes(2))
        batch = loader.load(extremes) if len(extremes) > 1 else loader.probe()
        with dry_run(model, gradients=True):
            objective.measure(batch)


def check_validation(objective: Objective, loader: Loader, train: Loader) -> None:
    """Check the validation data as the training data was, and say so if the two differ in shape."""
    try:
        check_data(objective, loader)
        check_scoring(objective, loader)
    except ShapeError as error:
        shape, trained = (map_leaves(lambda x: x.shape[1:], item.probe().inputs) for item in (loader, train))
        if shape == trained:
            raise
        raise ShapeError(
            f"the validation inputs have shape {shape} and the training inputs {trained}; bring both to one shape, "
            f"with a transform such as CenterCrop ({error})"
        ) from None


def check_views(objective: Objective, loader: Loader, views: Views | None) -> None:
    """Check that the views suit the inputs and the outputs. The loader is one without augmentation."""
    objective.refuse_views_for_step(views)
    if views is not None:
        with dry_run(objective.model):
            objective.forward_on_views(loader.for_views(views).probe().inputs, views)


def check_batch_memory(objective: Objective, probe_output: Nested, loader: Loader, micro_batch_size: int) -> None:
    """Check that a micro-batch's activations fit in memory, going by those of the probe."""
    if probe_output is not None:
        for_each_sample = saved_bytes(probe_output, objective.model) / len(loader.probe_indices)
        check_memory(count_parameters(objective.model), for_each_sample * min(micro_batch_size, len(loader)))


def warn_of_unmasked_padding(objective: Objective, loader: Loader) -> None:
    """Say so if a text's output changes with its padding, and so with the other texts of its batch."""
    if objective.step is not None or not holds_text(loader.source.preprocessing):
        return
    tokens = loader.load(loader.probe_indices[:1]).inputs.numpy()[:, :2]  # short, so that any model has room for more
    try:
        with dry_run(objective.model):
            outputs = [objective.forward(wrap(np.pad(tokens, [(0, 0), (0, steps)]))) for steps in (0, 2)]
    except ShapeError:  # a convolution may need longer texts than these
        return
    plain, padded = (leaves(output)[0].float().numpy() for output in outputs)
    if plain.shape == padded.shape and not np.allclose(plain, padded, 1e-3, 1e-5):
        warn(
            "the model's output changes with the padding, so a text's prediction depends on the others in its batch. "
            "Leave out token 0, as Bert does with mask_padding=True, and EmbeddingBag with padding_idx=0."
        )


def notify_of_unused_columns(objective: Objective, loader: Loader) -> None:
    """Say so if the data has columns that are neither inputs, targets nor weights, or targets that nothing scores."""
    if objective.step is not None:
        return
    batch = loader.probe()
    for path in leaves_by_path(batch.targets):
        if path and not any(path[: len(head.path)] == head.path for head in objective.heads):
            notify(f"The target {name_of_path(path, 'target')!r} has no loss and no metric, so it is left out.")
    if extras := batch.extras:
        notify(
            f"{loader.source.name} has {len(extras)} more column(s) after its targets, which are left out. Sample "
            "weights are a third column with one float for each sample, and several inputs go in a dict: ({...}, y)."
        )
