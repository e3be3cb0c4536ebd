"""This module trains one trial as an ordinary run, which the pruner may leave paused, and says how it ended."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import optuna

from trainkit.errors import Diverged, FolderError, FolderUnavailable, InputError, RunError, one_line
from trainkit.recipe.text.document import describe_failure
from trainkit.run.state import RunState
from trainkit.support.arguments import is_real
from trainkit.tuning.group_folder import member_of
from trainkit.tuning.run_group import COMPLETE, DIVERGED, FAILED, PRUNED, Member
from trainkit.tuning.sweep.journal import Claim, Journal
from trainkit.tuning.sweep.plan import SweepChanged, SweepPlan

HOW_TO_RESUME = "To go on with the sweep, give the same command with --resume."

# Trials are compared at equal shares of their epochs, where schedules of any length are at the same point.
_STAGES = 20
_PRUNER = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=_STAGES // 4)
_LONGEST_NOTE = 500


def train_trial(plan: SweepPlan, claim: Claim, journal: Journal, on_epoch: Callable[[Claim, int, int], None]) -> Member:
    """Train the trial, or go on with it, and record its end. `on_epoch` is told the epochs done and those in all."""
    progress, recipe = RunState(), ""
    try:
        experiment = plan.experiment(claim.point, claim.folder)
        trainer, epochs = experiment.trainer, experiment.settings.fit.epochs
        assert trainer.recipe_origin is not None

        def should_pause(state: RunState) -> bool:
            on_epoch(claim, state.epoch, epochs)
            return plan.prunes and journal.is_hopeless(claim, _curve(state, epochs, plan.monitor), _PRUNER)

        trainer.recipe_origin.how_to_resume, trainer.recipe_origin.should_pause = HOW_TO_RESUME, should_pause
        trainer.verbose, progress, recipe = False, trainer.state, trainer.recipe_origin.recipe
        experiment.fit(resume=True)
        state, note = COMPLETE if progress.is_finished(epochs) else PRUNED, ""
    except (FolderError, FolderUnavailable, SweepChanged):
        raise  # they are no fault of this trial, which stays unfinished for a resume
    except Diverged as error:
        state, note = DIVERGED, str(error)
    except Exception as error:
        state, note = FAILED, str(error) if isinstance(error, InputError | RunError) else describe_failure(error)
    member = member_of(claim.folder, state, progress, plan.monitor)
    if state == COMPLETE and not math.isfinite(score := member.scores.get(plan.monitor, math.nan)):
        state, note = DIVERGED, f"{plan.monitor} is {score}"
    member = replace(member, state=state, note=one_line(note.replace("\n", " "))[:_LONGEST_NOTE])
    journal.finish(claim, member, recipe)
    return member


def _curve(state: RunState, epochs: int, monitor: str) -> dict[int, float]:
    """Return the score at each stage that the run has reached, which is that of the epoch in which the stage ends."""
    epoch_by_stage = {stage: math.ceil(stage * epochs / _STAGES) for stage in range(1, _STAGES + 1)}
    scores: dict[int, Any] = {
        stage: state.rows[epoch - 1].get(monitor) for stage, epoch in epoch_by_stage.items() if epoch <= state.epoch
    }
    # The pruner passes over NaN, while an infinity would spoil its percentiles.
    return {stage: score if is_real(score) and math.isfinite(score) else math.nan for stage, score in scores.items()}
