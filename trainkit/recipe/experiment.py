"""A whole recipe as a `Trainer` and its data, or all of the recipe's mistakes at once."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainkit import nn
from trainkit.amp import Precision
from trainkit.core.random import Generator, drawing_from
from trainkit.core.tape import no_grad
from trainkit.errors import ArgumentError, InputError
from trainkit.recipe import yaml_text
from trainkit.recipe.components import Component, Components
from trainkit.recipe.data import Prepared, balanced_weights, build_all, prepare_data
from trainkit.recipe.document import Document
from trainkit.recipe.model import ModelBuilder, read_model
from trainkit.recipe.settings import Recipe, read_section
from trainkit.recipe.updating import build_optimizer, build_schedule, read_optimizer, state_copies
from trainkit.training.callbacks import Callbacks, EarlyStopping
from trainkit.training.changes import Setup, flattened
from trainkit.training.metrics import Metric, find_metric, find_metrics, score_names
from trainkit.training.objective import Objective, evaluating, main_output
from trainkit.training.preflight import check_fit
from trainkit.training.settings import watched_score
from trainkit.training.snapshot import Origin
from trainkit.training.trainer import Trainer


@dataclass
class Stored:
    """What a resumed run takes from its checkpoint, and not from the user's files."""

    model: nn.Module
    definitions: dict[str, Any]


@dataclass
class Experiment:
    trainer: Trainer
    data: Prepared
    settings: Recipe

    def fit(self, **options: Any) -> None:
        sources = self.data.sources
        self.trainer.fit(sources["train"], sources.get("val"), **dict(self.settings.fit) | options)


def assemble(document: Document, out: Path | None, stored: Stored | None = None) -> Experiment:
    recipe = read_section(Recipe, document.data, (), document)
    components = Components(document, stored.definitions if stored else None)
    data = prepare_data(recipe.data, recipe.seed, components)
    updater = read_optimizer(recipe.optimizer, components)
    filled = {name: dict(value) if name in ("fit", "checkpoint") else value for name, value in recipe}
    model = stored.model if stored else None
    if stored is None and document.is_sound("model") and (layer := read_model(recipe.model, components)):
        filled["model"] = layer.filled()
        if data.example is not None:
            builder = ModelBuilder(document, data.class_count)
            model = builder.build(layer, data.example, recipe.seed, state_copies(updater))
    optimizer = build_optimizer(updater, model, document) if updater else None
    schedule, filled["schedule"] = build_schedule(recipe.schedule, optimizer, components)
    step, filled["step"] = _step(recipe.step, components)
    loss, filled["loss"] = _loss(recipe, data, model, components)
    metrics, filled["metrics"] = _metrics(recipe, data, loss, components)
    listed = components.read_list(recipe.callbacks, ("callbacks",), "callback")
    callbacks, precision = build_all(listed, document), _precision(recipe.precision, document)
    with document.blaming(("callbacks",)):
        Callbacks(callbacks)
    if document.is_sound("metrics") and document.is_sound("data", "val"):
        _check_watchers(recipe, listed, schedule, score_names(metrics, recipe.data.val is not None), document)
    if model is not None and data.example is not None and (loss or step):
        for part in data.sources:
            with document.blaming(("data", part)):
                check_fit(Objective(model, loss, step, metrics, Precision()), data.loader(part, recipe.seed))
    document.raise_problems()
    assert model is not None and updater is not None
    filled |= {"data": data.filled, "optimizer": updater.filled(), "precision": precision.arguments()}
    filled |= {"callbacks": [component.filled() for component in listed]}
    trainer = Trainer(
        model,
        loss,
        optimizer,
        metrics=metrics,
        precision=precision,
        seed=recipe.seed,
        schedule=schedule,
        callbacks=callbacks,
        step=step,
        transforms=data.transforms,
        augment=data.augment,
        out=out,
        checkpoint=dict(recipe.checkpoint) if out else None,
    )
    locations = {part: data.filled[part] for part in data.sources}
    trainer._origin = Origin(yaml_text.dump(filled), components.definitions, _own_code_setup(filled), locations)
    return Experiment(trainer, data, recipe)


def _step(given: str | None, components: Components) -> tuple[Any, str | None]:
    if given is not None:
        with components.document.blaming(("step",)):
            name, function = components.find(given, ("step",), ())
            return function, name
    return None, None


def _output_width(model: nn.Module | None, data: Prepared) -> int | None:
    if model is None or data.example is None:
        return None
    with evaluating(model), no_grad(), drawing_from(Generator()):
        output = main_output(model(data.example))
    return output.shape[1] if output.ndim > 1 else 1


def _loss(recipe: Recipe, data: Prepared, model: nn.Module | None, components: Components) -> tuple[Any, Any]:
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
        if component.arguments.get("weight") != "balanced":
            return component.build(), component.filled()
        if (width := _output_width(model, data)) is not None:
            weights = balanced_weights(data, max(width, 2))
            if component.target is nn.BCEWithLogitsLoss:
                return component.build(weight=None, pos_weight=weights[1] / weights[0]), component.filled()
            return component.build(weight=weights), component.filled()
    return None, None


def _default_loss(data: Prepared, model: nn.Module | None) -> str:
    if data.sources and data.class_count is None:
        is_dense_labels = data.targets is not None and data.targets.dtype.kind in "iu" and data.targets.ndim > 2
        return "CrossEntropyLoss" if is_dense_labels else "MSELoss"
    is_yes_or_no = (data.class_count or 0) <= 2 and _output_width(model, data) == 1
    return "BCEWithLogitsLoss" if is_yes_or_no else "CrossEntropyLoss"


def _metrics(recipe: Recipe, data: Prepared, loss: Any, components: Components) -> tuple[list[Metric], list[str]]:
    given, metrics, names = recipe.metrics, [], []
    if given is None:
        on_classes = isinstance(loss, nn.CrossEntropyLoss | nn.NLLLoss | nn.BCEWithLogitsLoss)
        on_numbers = isinstance(loss, nn.MSELoss | nn.L1Loss | nn.HuberLoss)
        is_known = on_classes or on_numbers or recipe.step is None
        given = ["mae"] if on_numbers else ["accuracy"] if on_classes or (is_known and data.class_count) else []
    for place, name in enumerate(given):
        with components.document.blaming(("metrics", place)):
            name, found = components.find(name, ("metrics", place), ()) if ":" in name else (name.lower(), name)
            metrics.append(find_metric(found))
            names.append(name)
    with components.document.blaming(("metrics",)):
        find_metrics(metrics)
    return metrics, names


def _precision(given: Any, document: Document) -> Precision:
    with document.blaming(("precision",)):
        try:
            return Precision.of(given)
        except ArgumentError as error:
            if isinstance(given, str):
                raise InputError(error.problems["policy"]) from None
            is_inner = error.owner == "GradientScaling"
            document.report_arguments(("precision", "loss_scale") if is_inner else ("precision",), error.problems)
    return Precision()


def _check_watchers(
    recipe: Recipe, callbacks: list[Component], schedule: Any, scores: list[str], document: Document
) -> None:
    if schedule is not None:
        with document.blaming(("schedule",)):
            schedule.choose_score(scores)
    if all(component.is_built_in for component in callbacks):  # the user's own may add scores
        with document.blaming(("checkpoint", "monitor")):
            watched_score("it", recipe.checkpoint.monitor, scores)
        for component in callbacks:
            if component.target is EarlyStopping:
                with document.blaming((*component.key, "monitor")):
                    watched_score("it", component.arguments.get("monitor"), scores)


def _own_code_setup(filled: dict[str, Any]) -> Setup:
    """The settings that reach the user's own code, which a `Trainer` cannot see. Files may move."""
    sections = {name: filled[name] for name in ("model", "loss", "optimizer", "schedule", "callbacks")}
    everything = flattened(sections | {"data": {name: filled["data"][name] for name in ("transforms", "augment")}})
    owners = tuple(key.removesuffix("type") for key, text in everything.items() if re.search(r"\.py:\w+$", text))
    own = {key: text for key, text in everything.items() if key.startswith(owners)}
    return {key: os.path.basename(text) if key.endswith(".type") else text for key, text in own.items()}
