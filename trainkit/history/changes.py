"""Describing what decides a run's result, and finding how that differs from what a checkpoint recorded."""

import difflib
import itertools
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from trainkit.checkpoint import objects
from trainkit.core.determinism import name_of
from trainkit.core.fingerprints import fingerprint
from trainkit.core.tensor import Tensor
from trainkit.data.transforms import Compose, ToPILImage
from trainkit.errors import InputError, lines, one_line
from trainkit.evaluation.objective import Objective
from trainkit.run.record import Run, Update, named
from trainkit.run.settings import FitPlan
from trainkit.support.advice import advice, setting_name
from trainkit.support.arguments import Configured
from trainkit.support.notices import notify
from trainkit.support.registry import kind_of

Setup = dict[str, str]
"""A setup has a text for each setting, under a recipe's name for it, such as "optimizer.lr". Both are file format."""

SETTINGS = "settings"
"""This value of `allow_changed` allows every change but other samples."""

_LINES_OF_A_DIFFERENCE = 30


class _Default(str):
    """The text of an argument that is at its default. A checkpoint that is older than the argument agrees with it."""


def describe_setup(run: Run, plan: FitPlan) -> Setup:
    """Describe every setting that decides the run's result, apart from its data and its model."""
    settings: dict[str, Any] = {
        "seed": run.seed,
        "fit": {"batch_size": plan.batch_size, "clip_grad_norm": plan.clip_grad_norm, "shuffle": plan.shuffle},
        "fit.micro_batch_size": plan.micro_batch_size if plan.micro_batch_size < plan.batch_size else None,
        "fit.class_weight": plan.class_weights,
        "data": {"transforms": run.transforms, "augment": run.augment, "views": run.views and run.views.name},
        "updates": [update.name for update in run.updates if update.name],  # their order matters
    }
    for owner, objective in run.objectives.items():
        settings |= {named(owner, name): value for name, value in _settings_of_objective(objective).items()}
    for update in run.updates:
        settings |= {update.key(name): value for name, value in _settings_of(update).items()}
    callbacks = [item for item in run.callbacks.items if kind_of(type(item)) and item._changes_result]
    setup = flattened(settings | {"precision": run.precision.policy, "callbacks": callbacks})
    if (scaling := run.precision.loss_scale) is not None:
        setup |= _component("precision.loss_scale", type(scaling), vars(scaling))
    for update in run.updates:
        setup |= _component(update.key("optimizer"), type(update.optimizer), update.optimizer.defaults)
    return setup | (run.origin.setup if run.origin else {})


def _settings_of_objective(objective: Objective) -> dict[str, Any]:
    heads = objective.heads
    return {
        "loss": {head.name: head.loss for head in heads} if objective.has_several_losses else objective.loss,
        "loss_weights": {head.name: head.loss_weight for head in heads if head.loss_weight != 1},
        "step": objective.step,
    }


def _settings_of(update: Update) -> dict[str, Any]:
    optimizer, schedule = update.optimizer, update.schedule
    return {
        "optimizer.groups": [given for given in optimizer._given_settings if given or len(optimizer.param_groups) > 1],
        "schedule": schedule.scheduler,
        "schedule.warmup_steps": schedule.warmup_steps,
        "schedule.interval": schedule.scheduler and schedule.interval,
        "schedule.monitor": schedule.monitor,
    }


def describe_data(data: Mapping[str, Any]) -> Setup:
    """Describe each part of the data, "train" or "val", from a dict with its "samples" and "fingerprint"."""
    return {
        f"data.{part}": f"{facts['samples']} samples with fingerprint {facts['fingerprint']}"
        for part, facts in data.items()
    }


def _component(key: str, cls: type, arguments: Mapping[str, Any]) -> Setup:
    """Describe an object by its class's name and the arguments that it was built with."""
    setup, defaults = {f"{key}.type": cls.__name__}, objects.default_arguments(cls)
    for name, value in arguments.items():
        texts = flattened(value, f"{key}.{name}") or {f"{key}.{name}": "none"}
        is_default = name in defaults and _text(defaults[name]) == _text(value)
        setup |= {place: _Default(text) if is_default else text for place, text in texts.items()}
    return setup


def flattened(value: Any, key: str = "") -> Setup:
    """Describe nested settings under dotted keys that begin with `key`, such as "data.augment.0.type"."""
    if isinstance(value, Configured) and type(value).__module__.startswith("trainkit."):
        arguments = {name: item for name, item in value.arguments().items() if name not in ("optimizer", "last_epoch")}
        setup = _component(key, type(value), arguments)
        if isinstance(value, Compose | ToPILImage):  # early checkpoints have their names alone
            return {key: name_of(value)} | {place: _Default(text) for place, text in setup.items()}
        return setup
    if isinstance(value, list) and any(not isinstance(item, int | float) for item in value):
        value = dict(enumerate(value))
    if not isinstance(value, Mapping):
        return {} if value is None or (isinstance(value, list) and not value) else {key: _text(value)}
    parts = (flattened(item, f"{key}.{name}" if key else name) for name, item in value.items())
    return {name: text for part in parts for name, text in part.items()}


def _text(value: Any) -> str:
    if isinstance(value, Tensor | np.ndarray):
        values = value.numpy() if isinstance(value, Tensor) else value
        return str(values.tolist()) if values.size <= 20 else f"an array with hash {fingerprint({'': values})[:12]}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    return str(value) if isinstance(value, int | float | str | None) else name_of(value)


def differences(old: Setup, new: Setup) -> dict[str, str]:
    """Return a text such as "seed: 0 -> 1" for each key that differs. Texts of several lines get a diff."""
    found = {}
    for key in sorted(old.keys() | new.keys()):
        before, after = old.get(key, "none"), new.get(key, "none")
        if key not in old and isinstance(after, _Default):
            continue
        if before != after and "\n" in before + after:
            diff = difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=1)
            shown = itertools.islice(diff, 2, 2 + _LINES_OF_A_DIFFERENCE)
            found[key] = f"{key}:" + "".join(f"\n    {line}" for line in shown)
        elif before != after:
            found[key] = f"{setting_name(key)}: {before} -> {after}"
    return found


def in_objects(old: Any, new: Any) -> dict[str, str]:
    """Return the differences between the models and the code in two descriptions of stored objects.

    Both are put into words here and now, so that wording is not file format. Comments and layout do not count.
    """

    def texts(description: Any) -> Setup:
        description = objects.without_comments(objects.without_our_paths(description))
        code = {f"source of {name}": text for name, text in objects.stored_code(description).items()}
        return {"model": objects.outline(description, "model"), **code}

    return differences(texts(old), texts(new))


def accept(changes: dict[str, str], forbidden: Collection[str], checkpoint: object) -> None:
    """Refuse the changes under the `forbidden` keys, or else say what the changes are."""
    if refused := [text for key, text in changes.items() if key in forbidden]:
        moved = advice(python="", command=" If the data has only moved, name its new place: data.train=PATH.")
        allow = advice(python="allow_changed=True", command="--allow-changed")
        problem = f"the run has changed since {one_line(checkpoint)} was saved:{_indented(refused)}"
        undo = f"Undo that, or start a new run in another folder.{moved if 'data.train' in changes else ''}"
        raise InputError(lines(problem, f"{undo} To go on regardless, pass {allow}."))
    if changes:
        notify(f"The run has changed, so its result may differ from the unbroken run's:{_indented(changes.values())}")


def _indented(texts: Collection[str]) -> str:
    return "".join(f"\n  {text}" for text in texts)
