"""Finding what would go wrong, before the first step."""

from typing import Any

import numpy as np

from trainkit.core.tape import Op
from trainkit.core.tensor import Tensor
from trainkit.data.loader import Batch, Loader
from trainkit.data.sources import Source, Subset
from trainkit.errors import InputError, ShapeError
from trainkit.evaluation.memory import built_parameters, check_memory, count_parameters, saved_bytes
from trainkit.evaluation.objective import Objective, main_output
from trainkit.nn.loss import BCEWithLogitsLoss, CrossEntropyLoss, HuberLoss, L1Loss, Loss, MSELoss, NLLLoss
from trainkit.nn.modes import dry_run
from trainkit.nn.module import Module
from trainkit.ops.activation import Softmax
from trainkit.support.notices import warn

_PROBE_SAMPLES = 2


def probe(loader: Loader) -> Batch:
    return loader.load(np.arange(min(_PROBE_SAMPLES, len(loader))))


def preflight(objective: Objective, loaders: list[Loader], micro_batch_size: int) -> None:
    """The first loader is the training data's. No check leaves a trace, but for the weights of lazy layers."""
    train, *others = loaders
    output = check_data(objective, train)
    check_scoring(objective, train)
    for loader in others:
        check_validation(objective, loader, train)
    if isinstance(output, Tensor):
        _warn_of_softmax(objective.loss, output)
    check_batch_memory(objective.model, output, train, min(micro_batch_size, len(train)))


def check_data(objective: Objective, loader: Loader) -> Any:
    """That the model takes the inputs and has outputs for the targets. Returns its output for the probe, if any."""
    loader.source.check()
    if objective.step is not None:
        return None
    batch = probe(loader)
    with dry_run(objective.model, gradients=True):
        output = objective.forward(batch[0])
        _check_targets(objective.loss, output, batch, loader.source)
        if not batch[0].is_floating_point() and len(extremes := loader.source.extremes(0)):
            objective.forward(loader.load(extremes)[0])  # indices beyond an Embedding's rows
    return output


def check_scoring(objective: Objective, loader: Loader) -> None:
    """That the loss and the metrics take the targets. A step, which may count its calls, runs only if it must."""
    model = objective.model
    if objective.step is None or len(built_parameters(model)) < len(list(model.parameters())):
        extremes = loader.source.extremes(1)
        batch = loader.load(extremes) if len(extremes) > 1 else probe(loader)
        with dry_run(model, gradients=True):
            objective.measure(batch)


def check_validation(objective: Objective, loader: Loader, train: Loader) -> None:
    try:
        check_data(objective, loader)
        check_scoring(objective, loader)
    except ShapeError as error:
        shape, trained = (probe(item)[0].shape[1:] for item in (loader, train))
        if shape == trained:
            raise
        raise ShapeError(
            f"the validation inputs have shape {shape} and the training inputs {trained}; bring both to one shape, "
            f"with a transform such as CenterCrop ({error})"
        ) from None


def check_batch_memory(model: Module, probe_output: Any, loader: Loader, samples: int) -> None:
    if isinstance(probe_output, Tensor):
        for_each_sample = saved_bytes(probe_output, model) / min(_PROBE_SAMPLES, len(loader))
        check_memory(count_parameters(model), for_each_sample * samples)


def _check_targets(loss: Any, output: Any, batch: Batch, source: Source) -> None:
    takes_labels = isinstance(loss, CrossEntropyLoss | NLLLoss)
    if type(loss).__module__ == Loss.__module__ and not isinstance(output, Tensor):
        raise InputError(
            f"the model returns a {type(output).__name__}, and {type(loss).__name__} takes one tensor; "
            "return only that, or give a loss or a `step` of your own"
        )
    if len(batch) == 1 and isinstance(output, Tensor) and (takes_labels or output.shape != batch[0].shape):
        raise ShapeError(
            f"{source.name} has no targets. Give (x, y); or a `step` function; or, to reconstruct the input with "
            f"MSELoss, a model whose output, now {output.shape}, has the input's shape, {batch[0].shape}"
        )
    targets = source.targets
    if targets is None:
        return
    table = source.preprocessing or {}
    if table.get("task") == "classification" and source.classes and isinstance(output, Tensor):
        has_one_output = output.numel() == len(output)
        if isinstance(loss, MSELoss | L1Loss | HuberLoss) or (has_one_output and len(source.classes) > 2):
            raise InputError(
                f"the target {table['target']['name']!r} was read as {len(source.classes)} classes, which need an "
                "output each and CrossEntropyLoss. If it is a quantity, set the table's `task` to regression"
            )
    if isinstance(loss, BCEWithLogitsLoss) and not 0 <= targets.min() <= targets.max() <= 1:
        raise InputError(
            f"{source.name} has labels from {targets.min()} to {targets.max()}, and BCEWithLogitsLoss takes 0 to 1; "
            "number two classes 0 and 1. For more, give the model an output for each and use CrossEntropyLoss"
        )
    if takes_labels and targets.dtype.kind == "f" and targets.size == len(targets):
        raise InputError(
            f"{source.name} has targets of type {targets.dtype}, and {type(loss).__name__} takes the numbers of "
            "classes; convert them with y.astype(int), or for regression use MSELoss"
        )
    if takes_labels and targets.dtype.kind in "iu" and main_output(output).ndim > 1:
        classes = main_output(output).shape[1]
        if main_output(output).ndim > targets.ndim + 1:
            raise ShapeError(
                f"the model's output has shape {main_output(output).shape} for labels of shape {batch[1].shape}, and "
                f"{type(loss).__name__} needs (N, classes); end the model with Flatten and a Linear layer"
            )
        outside = ((targets < 0) | (targets >= classes)) & (targets != np.int64(loss.ignore_index))
        if outside.any():
            first = np.unravel_index(outside.argmax(), outside.shape)
            sample = source.indices[first[0]] if isinstance(source, Subset) else first[0]
            raise InputError(
                f"{source.name} has the label {targets[first]} (sample {sample}, counting from 0), but the model's "
                f"{classes} outputs stand for classes 0 to {classes - 1}. Its labels go from {targets.min()} to "
                f"{targets.max()}: give the last layer an output for each class, and number the classes from 0"
            )


def _warn_of_softmax(loss: Any, output: Tensor) -> None:
    op = output.grad_fn
    while (
        isinstance(op, Op) and not op.saved and len(parents := [item for item in op.parents if item is not None]) == 1
    ):
        op = parents[0]  # casts and views
    if isinstance(loss, CrossEntropyLoss) and type(op) is Softmax and not op.logarithm:
        warn(
            "the model ends in Softmax, but CrossEntropyLoss takes raw scores and applies its own. "
            "The model will learn slowly; remove the final Softmax."
        )
