"""The `loss`, `step` and `metrics` sections, whose defaults follow the targets."""

import inspect
from typing import Any

import numpy as np

from trainkit import nn
from trainkit.data.splitting import are_labels
from trainkit.errors import InputError
from trainkit.evaluation.objective import main_output
from trainkit.nn.modes import dry_run
from trainkit.recipe.components import Components
from trainkit.recipe.sections.data import Prepared, balanced_weights
from trainkit.recipe.sections.settings import Recipe
from trainkit.recipe.text.hints import nearest
from trainkit.recipe.text.yaml_text import Key
from trainkit.tasks.metrics import METRICS, Metric, find_metric, find_metrics


def read_step(given: str | None, components: Components) -> tuple[Any, str | None]:
    """Like the other functions here, it returns the thing itself and its section filled in."""
    if given is not None:
        with components.document.blaming(("step",)):
            name, function = components.find(given, ("step",), ())
            try:
                inspect.signature(function).bind("model", "batch")
            except TypeError:
                raise InputError(f"{given} must take (model, batch), and return the loss") from None
            return function, name
    return None, None


def _output_width(model: nn.Module | None, data: Prepared) -> int | None:
    if model is None or data.example is None:
        return None
    with dry_run(model):
        output = main_output(model(data.example))
    return output.shape[1] if output.ndim > 1 else 1


def read_loss(recipe: Recipe, data: Prepared, model: nn.Module | None, components: Components) -> tuple[Any, Any]:
    given, key = recipe.loss, ("loss",)
    if recipe.step is not None:
        if given is not None:
            components.document.report(key, "is not used beside `step`, which computes the loss itself; remove one")
        return None, None
    with components.document.blaming(key):
        if given is None or (isinstance(given, dict) and "type" not in given):
            given = {"type": _default_loss(data, model), **(given or {})}
        component = components.read(given, key, ("loss",), {})
        if component is None:
            return None, None
        if not component.is_balanced:
            return component.build(), component.filled()
        if (width := _output_width(model, data)) is not None:
            weights = balanced_weights(data, max(width, 2))
            if component.target is nn.BCEWithLogitsLoss:
                return component.build(weight=None, pos_weight=weights[1] / weights[0]), component.filled()
            return component.build(weight=weights), component.filled()
    return None, None


def _default_loss(data: Prepared, model: nn.Module | None) -> str:
    targets = data.targets
    if targets is None:
        return "MSELoss" if data.sources else "CrossEntropyLoss"
    is_whole, has_one_output = targets.dtype.kind in "biu", _output_width(model, data) == 1
    if data.class_count is None:
        if targets.ndim == 2 and ((targets == 0) | (targets == 1)).all():  # any number of labels for each sample
            return "BCEWithLogitsLoss"
        if not is_whole or targets.ndim < 3:
            return "MSELoss"
        return "BCEWithLogitsLoss" if has_one_output else "CrossEntropyLoss"  # a label for each pixel
    if not has_one_output or not are_labels(targets):
        return "CrossEntropyLoss"
    if data.sources["train"].classes or ((targets == targets.min()) | (targets == targets.max())).all():
        return "BCEWithLogitsLoss"
    if targets.min() == 0 and len(np.unique(targets)) == data.class_count:
        raise InputError(
            f"the labels go from 0 to {targets.max()}, and the model has one output. Give it {data.class_count} "
            "outputs, one for each class; or, if the targets are quantities, write `loss: MSELoss`"
        )
    return "MSELoss"


def read_metrics(recipe: Recipe, data: Prepared, loss: Any, components: Components) -> tuple[list[Metric], list[Any]]:
    given, found = recipe.metrics, []
    if given is None:
        on_classes = isinstance(loss, nn.CrossEntropyLoss | nn.NLLLoss | nn.BCEWithLogitsLoss)
        on_numbers = isinstance(loss, nn.MSELoss | nn.L1Loss | nn.HuberLoss)
        has_classes = recipe.step is None and data.class_count
        given = ["mae"] if on_numbers else ["accuracy"] if on_classes or has_classes else []
    for place, entry in enumerate(given):
        with components.document.blaming(("metrics", place)):
            found += _metric(entry, ("metrics", place), components)
    metrics = [metric for metric, _ in found]
    with components.document.blaming(("metrics",)):
        find_metrics(metrics)
    return metrics, [filled for _, filled in found]


def _metric(given: Any, key: Key, components: Components) -> list[tuple[Metric, Any]]:
    """One, or none if it has mistakes."""
    name = given.get("type") if isinstance(given, dict) else given
    if isinstance(name, str) and ":" not in name:
        if name.lower() not in METRICS:
            raise InputError(f"there is no metric named {name!r}. {nearest(name, METRICS)}")
        if isinstance(given, dict) and len(given) > 1:
            raise InputError(f"{name} takes no arguments; write its name alone")
        return [(METRICS[name.lower()], name.lower())]
    own = components.read(given, key, ("metric",), {})
    return [(find_metric(own.build())._replace(name=own.label), own.filled())] if own else []
