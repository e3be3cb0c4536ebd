"""`Run`, the plain record that the loop, the step and the saver work on."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trainkit.amp import GradientScaler, MixedPrecisionStats, Precision
from trainkit.evaluation.objective import Objective
from trainkit.nn.module import Module
from trainkit.optim import Optimizer
from trainkit.run.callbacks import CallbackList, TrainerLike
from trainkit.run.schedule import Schedule
from trainkit.run.settings import Checkpointing
from trainkit.run.state import RunState
from trainkit.tasks.metrics import Totals


@dataclass
class Update:
    """One part of a step: the objective gives gradients, the optimizer applies them, and the schedule sets its rate.

    A run has either one update whose name is empty, or updates that each have a name of their own. The name is file
    format: it goes into the update's scores, its setup keys, its parts of a checkpoint and its random streams.
    """

    name: str
    optimizer: Optimizer
    schedule: Schedule
    objective: Objective

    def key(self, what: str) -> str:
        """Return the name of this update's `what`: "critic_loss" for "loss", or just "loss" if it has no name."""
        return f"{self.name}_{what}" if self.name else what

    def own_totals(self, totals: Totals) -> Totals:
        """Pick a named update's tallies out of the run's, where they are called "NAME/loss" and so on."""
        prefix = f"{self.name}/"
        own = {key.removeprefix(prefix): tally for key, tally in totals.tallies.items() if key.startswith(prefix)}
        return Totals(own)


@dataclass
class RecipeOrigin:
    """What a recipe adds to the run that it starts, so that a checkpoint alone is enough to resume it."""

    recipe: str  # its text, with every default filled in
    definitions: dict[str, Any]  # the user's classes and functions, by the names that the recipe gives them
    setup: dict[str, str]  # settings that a resume must compare, and that a Trainer does not see
    locations: dict[str, Any] = field(default_factory=dict)  # where the "train" and the "val" data are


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
    folder: Path | None = None
    checkpointing: Checkpointing = field(default_factory=Checkpointing)
    origin: RecipeOrigin | None = None
    verbose: bool = False

    def score_names(self, validated: bool) -> list[str]:
        """Return the names of the scores that each epoch reports."""
        names = list(self.merge_scores([dict.fromkeys(item.objective.score_names(False), 0) for item in self.updates]))
        return [*names, *(f"val_{name}" for name in names)] if validated else names

    def scores(self, totals: Totals) -> dict[str, float]:
        """Turn the tallies of training steps into scores by name."""
        if not self.updates[0].name:
            return self.updates[0].objective.scores(totals)
        return self.merge_scores([update.objective.scores(update.own_totals(totals)) for update in self.updates])

    def merge_scores(self, by_update: list[dict[str, float]]) -> dict[str, float]:
        """Put each update's scores under its name. "loss" is the sum of their losses, so that every run has one."""
        losses = [scores["loss"] for scores in by_update if "loss" in scores]
        merged = {"loss": sum(losses)} if losses else {}
        for update, scores in zip(self.updates, by_update, strict=True):
            merged |= {update.key(name): score for name, score in scores.items()}
        return merged

    def precision_stats(self) -> MixedPrecisionStats:
        """Return the dtypes, the loss scale, and how many steps were skipped for an overflow."""
        scaler, dtypes = self.scaler, (self.precision.compute_dtype, self.precision.param_dtype)
        scale, skipped = (scaler.get_scale(), scaler.overflow_count) if scaler else (1.0, 0)
        steps = max(self.state.step, scaler.total_steps if scaler else 0)  # it counts the one that ends a run
        return MixedPrecisionStats(*dtypes, scale, steps, steps - skipped, skipped, skipped)
