"""`assemble` builds a recipe's `Trainer` and opens its data, or else reports all of its mistakes at once."""

import copy
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trainkit import nn
from trainkit.amp import Precision
from trainkit.amp.policy import POLICIES
from trainkit.checkpoint.file import Checkpoint
from trainkit.data.loader import Loader
from trainkit.data.transforms.views import views_named
from trainkit.errors import ArgumentError, InputError, brief
from trainkit.evaluation.checks import check_batch_memory, check_data, check_scoring, check_validation, check_views
from trainkit.evaluation.heads import is_built_in
from trainkit.evaluation.objective import HELD_OUT_LOSS, Objective, holds_rows_out
from trainkit.history.changes import Setup, flattened
from trainkit.kernels.memory import shapes_only
from trainkit.recipe.components import Component, Components
from trainkit.recipe.final_test import score_once
from trainkit.recipe.proofreading import has_typing_mistake
from trainkit.recipe.sections.data import RecipeData, build_all, read_data
from trainkit.recipe.sections.model import ModelBuilder, read_model
from trainkit.recipe.sections.optimizer import build_optimizer, build_schedules, read_optimizers, state_copies
from trainkit.recipe.sections.pretrained import StartingWeights
from trainkit.recipe.sections.scoring import read_loss, read_metrics, read_steps
from trainkit.recipe.sections.settings import Recipe, read_section, recipe_section
from trainkit.recipe.text import yaml_text
from trainkit.recipe.text.document import Document
from trainkit.recipe.text.yaml_text import Key
from trainkit.run.callbacks import CallbackList
from trainkit.run.mixing import check_mixing
from trainkit.run.record import RecipeOrigin
from trainkit.run.settings import watched_score
from trainkit.support.nested import is_container
from trainkit.support.notices import warn
from trainkit.training.callbacks.early_stopping import EarlyStopping
from trainkit.training.trainer import Trainer
from trainkit.training.updates import check_optimizers, make_objectives

_ROOM_FOR_A_HEADING = 200


@dataclass
class StoredCode:
    """This is what a resumed run takes from its checkpoint, and not from the user's files."""

    model: nn.Module
    definitions: dict[str, Any]
    checkpoint: Checkpoint


@dataclass
class Experiment:
    """An experiment is a recipe that is ready to run: its trainer is built, and its data is open."""

    trainer: Trainer
    data: RecipeData
    settings: Recipe

    def fit(self, **options: Any) -> None:
        """Train with the recipe's `fit` section, and with these further arguments of `Trainer.fit`."""
        sources = self.data.sources
        self.trainer.fit(sources["train"], sources.get("val"), **dict(self.settings.fit) | options)

    def score_test_data(self) -> None:
        """Score the best checkpoint on `data.test`, if the recipe has that and the run has ended."""
        trainer, location = self.trainer, self.data.filled["test"]
        if location and trainer.out and trainer.state.is_finished(self.settings.fit.epochs):
            score_once(trainer.out, location, trainer.step)


def assemble(
    document: Document,
    out: Path | None,
    stored: StoredCode | None = None,
    resume: bool = False,
    first_callbacks: Sequence[Any] = (),
) -> Experiment:
    """Build all that a recipe describes, for a run in the folder `out`. Its mistakes are raised together."""
    if stored is None and has_typing_mistake(document):
        # This raises. The other mistakes show in shapes alone, so nobody waits for kernels that will never train.
        with shapes_only(limit=sys.maxsize):
            _assemble(document, out, stored, resume, first_callbacks)
    return _assemble(document, out, stored, resume, first_callbacks)


def _assemble(
    document: Document, out: Path | None, stored: StoredCode | None, resume: bool, first_callbacks: Sequence[Any]
) -> Experiment:
    recipe = read_section(recipe_section(), document.data, (), document)
    components = Components(document, stored.definitions if stored else None)
    start = StartingWeights(document, out if resume else None)
    resumed = stored.checkpoint if stored else out if resume else None
    data = read_data(recipe.data, recipe.seed, components, None if stored else start.transforms, resumed)
    described = read_optimizers(recipe.optimizer, components)
    filled = {name: dict(value) if name in ("fit", "checkpoint") else value for name, value in recipe}
    model = stored.model if stored else None
    if stored is None and "model" in document.data and (layer := read_model(recipe.model, components)):
        start.fill_in(layer.component)
        filled["model"] = layer.filled() | {"weights": start.weights}
        if data.example is not None:
            start.check_vocabulary(data.sources["train"])
            builder = ModelBuilder(document, data.example, data.class_count, data.sources["train"].preprocessing)
            model = builder.build(layer, recipe.seed, min(map(state_copies, described.values())))
        if model is not None:
            start.apply_to(model)
    optimizers = {name: build_optimizer(item, model, document) if item else None for name, item in described.items()}
    scheduled = build_schedules(recipe.schedule, optimizers, components)
    schedules = {name: schedule for name, (schedule, _) in scheduled.items()}
    filled["schedule"] = _lone_or_all({name: section for name, (_, section) in scheduled.items()})
    step, filled["step"] = read_steps(recipe.step, components)
    loss, filled["loss"] = read_loss(recipe, data, model, components)
    metrics, filled["metrics"] = read_metrics(recipe, data, model, loss, components)
    listed = components.read_list(recipe.callbacks, ("callbacks",), "callback")
    callbacks, precision = build_all(listed, document), _precision(recipe.precision, document)
    with document.blaming(("callbacks",)):
        CallbackList(callbacks)
    if document.is_sound("metrics") and document.is_sound("data", "val") and recipe.step is None:  # a step logs its own
        scores = Objective(nn.Identity(), None, None, metrics, precision).score_names(recipe.data.val is not None)
        if model is None or holds_rows_out(model):
            scores.append(HELD_OUT_LOSS)
        _check_watchers(recipe, listed, schedules, scores, document)
    objectives = {}
    if model is not None and data.example is not None and (loss or step) and document.is_sound("step"):
        with document.blaming(("step",) if step else ("loss",)):
            objectives = make_objectives(model, loss, step, metrics, Precision(), None)
        if objectives and all(optimizers.values()):
            with document.blaming(("optimizer",)):
                check_optimizers(_lone_or_all(optimizers), objectives, model)
    for objective in objectives.values():
        _try_out(objective, data, recipe, document)
    document.raise_problems()
    if recipe.checkpoint.monitor == HELD_OUT_LOSS and (data.filled["split"] or {}).keys() & {"group", "time"}:
        warn(f"{HELD_OUT_LOSS} is on rows drawn at random. For data.split to pick the best epoch, monitor val_loss.")
    assert model is not None
    filled |= {"data": data.filled, "precision": precision.arguments()}
    filled["optimizer"] = _lone_or_all({name: item and item.filled() for name, item in described.items()})
    filled |= {"callbacks": [component.filled() for component in listed]}
    trainer = Trainer(
        model,
        loss,
        _lone_or_all(optimizers),
        metrics=metrics,
        precision=precision,
        seed=recipe.seed,
        schedule=_lone_or_all(schedules),
        callbacks=[*first_callbacks, *callbacks],
        step=step,
        transforms=data.transforms,
        augment=data.augment,
        views=recipe.data.views,
        out=out,
        checkpoint=dict(recipe.checkpoint) if out else None,
    )
    locations = {part: data.filled[part] for part in (*data.sources, "test")}
    text, setup = _as_text(filled, document), _own_code_setup(filled)
    trainer.recipe_origin = RecipeOrigin(text, components.definitions, setup, locations)
    return Experiment(trainer, data, recipe)


def _lone_or_all(by_name: dict[str, Any]) -> Any:
    """Return the one item that has no name, or else all of them."""
    return by_name.get("", by_name)


def _as_text(filled: dict[str, Any], document: Document) -> str:
    """Return the filled-in recipe as YAML. A resume reads this text, so a recipe's limits hold for it too."""
    text = yaml_text.dump(filled)
    try:
        if len(text.encode(errors="replace")) > yaml_text.LARGEST_FILE - _ROOM_FOR_A_HEADING:
            raise yaml_text.Unreadable(0, "a recipe may take 256 KiB; use `repeat` for like layers")
        yaml_text.Parsed(text)
    except yaml_text.Unreadable as error:
        document.report(("model",), f"is past a limit once its defaults are filled in: {error.problem}")
        document.raise_problems()
    return text


def _try_out(objective: Objective, data: RecipeData, recipe: Recipe, document: Document) -> None:
    """Try the model, the loss, the metrics and the validation data in turn, and report the first that fails."""
    train = data.loader("train", recipe.seed)
    objective.learn_from(train.source)
    head, samples = objective.heads[0], min(recipe.fit.batch_size, recipe.fit.micro_batch_size or recipe.fit.batch_size)
    head.has_told_of_axis, objective.warns_of_mismatches = True, False  # the run itself will tell

    def check_model() -> None:
        output = check_data(objective, train, decides_tasks=True)
        if is_built_in(head.loss) and is_container(output):  # a recipe has no way to give each output a loss
            raise InputError(
                f"the model returns a {type(output).__name__}, and {type(head.loss).__name__} takes one tensor; "
                "return only that, or give a loss or a `step` of your own"
            )

    def check_loss() -> None:
        without_metrics = copy.copy(objective)
        without_metrics.heads = [replace(head, metrics=[])]
        check_scoring(without_metrics, train)

    trials: dict[Key, Callable[[], Any]] = {
        ("data", "train"): check_model,
        ("step" if objective.step else "loss",): check_loss,
        ("metrics",): lambda: check_scoring(objective, train),
        ("data", "augment"): lambda: check_mixing(objective, train, data.augment),
        ("fit", "batch_size"): lambda: check_batch_memory(objective, check_data(objective, train), train, samples),
    }
    if "val" in data.sources:
        trials["data", "val"] = lambda: check_validation(objective, data.loader("val", recipe.seed), train)
    if (test := data.test) is not None:
        trials["data", "test"] = lambda: check_validation(objective, Loader(test, data.transforms, recipe.seed), train)
    if views := views_named(recipe.data.views):
        trials["data", "views"] = lambda: check_views(
            objective, Loader(train.source, data.transforms, recipe.seed), views
        )
    for key, trial in trials.items():
        with document.blaming(key):
            trial()
            continue  # not reached if the trial fails, as `blaming` then reports its error and ends the block
        return  # the trial failed, and later ones would only repeat its mistake


def _precision(given: Any, document: Document) -> Precision:
    with document.blaming(("precision",)):
        if not isinstance(given, str | dict | None):
            raise InputError(f"must be one of {', '.join(POLICIES)}; got {brief(given)}")
        try:
            return Precision.of(given)
        except ArgumentError as error:
            if isinstance(given, str):
                raise InputError(error.problems["policy"]) from None
            is_inner = error.owner == "GradientScaling"
            document.report_arguments(("precision", "loss_scale") if is_inner else ("precision",), error.problems)
    return Precision()


def _check_watchers(
    recipe: Recipe, callbacks: list[Component], schedules: dict[str, Any], scores: list[str], document: Document
) -> None:
    for schedule in filter(None, schedules.values()):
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
    """Describe what a `Trainer` cannot see: the settings of the user's code, and the first weights. Files may move."""
    sections = {name: filled[name] for name in ("model", "loss", "optimizer", "schedule", "callbacks")}
    everything = flattened(sections | {"data": {name: filled["data"][name] for name in ("transforms", "augment")}})
    owners = tuple(key.removesuffix("type") for key, text in everything.items() if re.search(r"\.py:\w+$", text))
    own = {key: text for key, text in everything.items() if key.startswith(owners) or key == "model.weights"}
    own = {key: text for key, text in own.items() if not key.startswith("model.trainable")}  # it shows in the model
    paths = {
        key for key, text in own.items() if key.endswith(".type") or (key == "model.weights" and os.path.isabs(text))
    }
    return {key: os.path.basename(text) if key in paths else text for key, text in own.items()}
