"""`Run`, the plain record that the loop, the step and the saver work on."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trainkit.amp import GradientScaler, MixedPrecisionStats, Precision
from trainkit.data.transforms.views import Views
from trainkit.errors import listing
from trainkit.evaluation.objective import Objective
from trainkit.nn.module import Module
from trainkit.optim import Optimizer
from trainkit.run.callbacks import CallbackList, TrainerLike
from trainkit.run.schedule import Schedule
from trainkit.run.settings import Checkpointing
from trainkit.run.state import RunState
from trainkit.support.notices import warn
from trainkit.tasks.metrics import Totals


@dataclass
class Update:
    """One part of a step: the objective gives gradients, the optimizer applies them, and the schedule sets its rate.

    A run has either one update whose name is empty, or updates that each have a name of their own. The name is file
    format: it goes into the update's scores, its setup keys, its parts of a checkpoint and its random streams.
    Updates have an objective each, or else they all share one, and then also its backward pass.
    """

    name: str
    optimizer: Optimizer
    schedule: Schedule
    objective: Objective

    def key(self, what: str) -> str:
        """Return the name of this update's `what`: "critic_optimizer" for "optimizer"."""
        return named(self.name, what)


def named(owner: str, what: str) -> str:
    """Return a name such as "critic_loss", or just "loss" if the owner has no name."""
    return f"{owner}_{what}" if owner else what


@dataclass
class RecipeOrigin:
    """What a recipe adds to the run that it starts, so that a checkpoint alone is enough to resume it."""

    recipe: str  # its text, with every default filled in
    definitions: dict[str, Any]  # the user's classes and functions, by the names that the recipe gives them
    setup: dict[str, str]  # settings that a resume must compare, and that a Trainer does not see
    locations: dict[str, Any] = field(default_factory=dict)  # where the "train", "val" and "test" data are
    how_to_resume: str | None = None  # the advice after a pause, if the run is a trial or a fold
    # A sweep's say on whether the run pauses before its next epoch. Unlike a callback, it leaves no trace in the run.
    should_pause: Callable[[RunState], bool] | None = None


@dataclass
class Run:
    """Everything that a run consists of, apart from its data and the options of one call of `fit`.

    A callback may replace any of these during `fit`, so read a field when you need it and keep no copy.
    """

    model: Module
    updates: list[Update]  # each step runs them all, on the same batch and in this order
    seed: int
    trainer: TrainerLike  # only to be handed to the callbacks
    callbacks: CallbackList = field(default_factory=CallbackList)
    state: RunState = field(default_factory=RunState)
    precision: Precision = field(default_factory=Precision)
    scaler: GradientScaler | None = None
    transforms: list[Any] = field(default_factory=list)
    augment: list[Any] = field(default_factory=list)
    views: Views | None = None  # over which the outputs are averaged outside training
    folder: Path | None = None
    checkpointing: Checkpointing = field(default_factory=Checkpointing)
    origin: RecipeOrigin | None = None
    verbose: bool = False
    outside: dict[str, Any] = field(default_factory=dict)  # the objects that the Trainer got as `state`

    @property
    def objectives(self) -> dict[str, Objective]:
        """The updates' objectives, by name. One that all updates share has no name."""
        first = self.updates[0].objective
        if len(self.updates) > 1 and all(update.objective is first for update in self.updates):
            return {"": first}
        return {update.name: update.objective for update in self.updates}

    def score_names(self, validated: bool) -> list[str]:
        """Return the names of the scores that each epoch reports.

        What a step logs is unknown until it has run, so with a step, a score that is watched is taken on trust.
        """
        objectives = self.objectives
        names = list(
            merge_scores({name: dict.fromkeys(item.score_names(False), 0) for name, item in objectives.items()})
        )
        if any(item.step is not None for item in objectives.values()):
            watchers = self.checkpointing, *self.callbacks.items, *(update.schedule for update in self.updates)
            watched = (getattr(watcher, "monitor", None) for watcher in watchers)
            names = list(
                dict.fromkeys([*names, *(name.removeprefix("val_") for name in watched if isinstance(name, str))])
            )
        return [*names, *(f"val_{name}" for name in names)] if validated else names

    def scores(self, totals: Totals) -> dict[str, float]:
        """Turn the tallies of training steps into scores by name. Named objectives have tallies such as "d/loss"."""
        by_objective = {}
        for name, objective in self.objectives.items():
            own, prefix = Totals(), f"{name}/" if name else ""
            own.tallies = {
                key.removeprefix(prefix): tally for key, tally in totals.tallies.items() if key.startswith(prefix)
            }
            by_objective[name] = objective.scores(own)
        return merge_scores(by_objective)

    def precision_stats(self) -> MixedPrecisionStats:
        """Return the dtypes, the loss scale, and how many steps were skipped for an overflow."""
        scaler, dtypes = self.scaler, (self.precision.compute_dtype, self.precision.param_dtype)
        scale, skipped = (scaler.get_scale(), scaler.overflow_count) if scaler else (1.0, 0)
        steps = max(self.state.step, scaler.total_steps if scaler else 0)  # it counts the one that ends a run
        return MixedPrecisionStats(*dtypes, scale, steps, steps - skipped, skipped, skipped)


def merge_scores(by_objective: dict[str, dict[str, float]]) -> dict[str, float]:
    """Put each objective's scores under its name. "loss" is the sum of their losses, so that every run has one."""
    losses = [scores["loss"] for scores in by_objective.values() if "loss" in scores]
    merged = {"loss": sum(losses)} if losses else {}
    return merged | {
        named(owner, name): score for owner, scores in by_objective.items() for name, score in scores.items()
    }


def warn_of_missing_metrics(objectives: dict[str, Objective], scores: Mapping[str, Any]) -> None:
    """Warn of the metrics that are not among the scores, because no step that has them showed its output."""
    if not math.isfinite(scores.get("loss", math.nan)):  # every step may have been skipped
        return
    measured = {name.removeprefix("val_") for name in scores}
    asked: dict[str, str] = {}  # each metric's own name, by that of its score
    for owner, objective in objectives.items():
        if objective.step is not None:
            asked |= {named(owner, name): name for name in objective.score_names(False) if name != "loss"}
    found = {metric for score, metric in asked.items() if score in measured}
    if missing := sorted(set(asked.values()) - found):
        warn(
            f"{listing(missing)} could not be measured, as no step showed the model's output for its batch. "
            "Let the step return {'loss': loss, 'output': output, 'target': target}."
        )
