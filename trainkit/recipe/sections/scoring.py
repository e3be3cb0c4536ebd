"""This module reads the `loss`, `step` and `metrics` sections, whose defaults follow the task."""

from typing import Any

import numpy as np

from trainkit import nn
from trainkit.amp import Precision
from trainkit.data.splitting import are_labels
from trainkit.errors import InputError
from trainkit.evaluation.checks import try_model
from trainkit.evaluation.objective import Objective
from trainkit.recipe.components import Components
from trainkit.recipe.sections.data import RecipeData
from trainkit.recipe.sections.settings import Recipe
from trainkit.recipe.text.hints import nearest
from trainkit.recipe.text.yaml_text import Key
from trainkit.support.signatures import signature_of
from trainkit.tasks import Task
from trainkit.tasks.base import CLASS_LOSSES, QUANTITY_LOSSES, balanced_weights
from trainkit.tasks.metrics import METRICS, Metric, find_metric, find_metrics


def read_steps(given: str | dict[str, str] | None, components: Components) -> tuple[Any, Any]:
    """Return the step function, or several by name, and the section filled in."""
    if not isinstance(given, dict):
        return (None, None) if given is None else _read_step(given, ("step",), components)
    found = {name: _read_step(item, ("step", name), components) for name, item in given.items()}
    return {name: step for name, (step, _) in found.items()}, {name: text for name, (_, text) in found.items()}


def _read_step(given: str, key: Key, components: Components) -> tuple[Any, str | None]:
    with components.document.blaming(key):
        name, function = components.find(given, key, ())
        try:
            signature_of(function).bind("model", "batch")
        except TypeError:
            raise InputError(f"{given} must take (model, batch), and return the loss") from None
        return function, name
    return None, None


def _task(data: RecipeData, model: nn.Module | None, loss: Any = None) -> Task | None:
    """Return the task that the data, the model and any loss show, or None if a mistake hides it."""
    if model is None or data.example is None:
        return None
    objective, loader = Objective(model, loss, None, (), Precision()), data.loader("train", 0)
    objective.learn_from(loader.source)
    try_model(objective, loader, decides_tasks=True)
    return objective.heads[0].task


def read_loss(recipe: Recipe, data: RecipeData, model: nn.Module | None, components: Components) -> tuple[Any, Any]:
    """Return the loss, and its section filled in."""
    given, key = recipe.loss, ("loss",)
    if recipe.step is not None:
        if given is not None:
            components.document.report(key, "is not used beside `step`, which computes the loss itself; remove one")
        return None, None
    with components.document.blaming(key):
        if given is None or (isinstance(given, dict) and "type" not in given):
            task = _task(data, model)
            given = {"type": task.default_loss() if task else "CrossEntropyLoss", **(given or {})}
        component = components.read(given, key, ("loss",), {})
        if component is None:
            return None, None
        if not component.is_balanced:
            return component.build(), component.filled()
        if (task := _task(data, model)) is not None:
            if not are_labels(targets := task.evidence.targets):
                raise InputError("`balanced` weighs classes, so it needs one whole-number label for each sample")
            weights = balanced_weights(np.asarray(targets), max(task.evidence.output_width or 0, 2))
            if component.target is nn.BCEWithLogitsLoss:
                return component.build(weight=None, pos_weight=weights[1] / weights[0]), component.filled()
            if component.target in (nn.BCELoss, nn.MultiLabelSoftMarginLoss):  # their weights are of outputs
                raise InputError(f"{component.name} cannot weigh classes; use BCEWithLogitsLoss for `balanced`")
            return component.build(weight=weights), component.filled()
    return None, None


def read_metrics(
    recipe: Recipe, data: RecipeData, model: nn.Module | None, loss: Any, components: Components
) -> tuple[list[Metric], list[Any]]:
    """Return the metrics, and their section filled in."""
    given, found = recipe.metrics, []
    if given is None and isinstance(loss, (*CLASS_LOSSES, *QUANTITY_LOSSES)):
        with components.document.blaming(("loss",)):
            task = _task(data, model, loss)
            given = list(task.default_metrics) if task else None
    if given is None:  # the user's own loss says little about the task
        given = ["accuracy"] if recipe.step is None and data.class_count else []
    for place, entry in enumerate(given):
        with components.document.blaming(("metrics", place)):
            found += _metric(entry, ("metrics", place), components)
    metrics = [metric for metric, _ in found]
    with components.document.blaming(("metrics",)):
        find_metrics(metrics)
    return metrics, [filled for _, filled in found]


def proofread_scoring(recipe: Recipe, components: Components) -> None:
    """Report wrong names and arguments of the loss and the metrics, without trying the model."""
    if isinstance(recipe.loss, str) or (isinstance(recipe.loss, dict) and "type" in recipe.loss):
        components.read(recipe.loss, ("loss",), ("loss",), {})
    for place, entry in enumerate(recipe.metrics or []):
        with components.document.blaming(("metrics", place)):
            _metric(entry, ("metrics", place), components)


def _metric(given: Any, key: Key, components: Components) -> list[tuple[Metric, Any]]:
    """Return a list of the metric with its entry filled in, or an empty list if the entry has mistakes."""
    name = given.get("type") if isinstance(given, dict) else given
    if isinstance(name, str) and ":" not in name:
        if name.lower() not in METRICS:
            raise InputError(f"there is no metric named {name!r}. {nearest(name, METRICS)}")
        if isinstance(given, dict) and len(given) > 1:
            raise InputError(f"{name} takes no arguments; write its name alone")
        return [(METRICS[name.lower()], name.lower())]
    own = components.read(given, key, ("metric",), {})
    return [(find_metric(own.build(), own.label), own.filled())] if own else []
