"""This module chooses a trial's values, from nothing but the sweep's seed, the trial's number and the earlier trials.

A sampler that lived as long as the process would draw other numbers after a resume.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from trainkit.tuning.sweep.plan import SweepPlan
from trainkit.tuning.sweep.spaces import Choices, Range, Space, size_of

DIRECTIONS = {"min": StudyDirection.MINIMIZE, "max": StudyDirection.MAXIMIZE}

_RANDOM_TRIALS = 6  # Optuna's own 10 would leave a small sweep little to learn from
_GUIDED_DRAWS = 4  # if all of them repeat an earlier trial, the draws go on at random


def distributions_of(spaces: Mapping[str, Space]) -> dict[str, BaseDistribution]:
    """Return the spaces as Optuna takes them. Listed values are text to it, so they may be of any type."""

    def distribution(space: Space) -> BaseDistribution:
        if isinstance(space, Choices):
            return CategoricalDistribution(space.texts)
        if space.is_whole:
            return IntDistribution(int(space.low), int(space.high), log=space.is_log)
        return FloatDistribution(space.low, space.high, log=space.is_log)

    return {key: distribution(space) for key, space in spaces.items()}


def next_values(plan: SweepPlan, earlier: Sequence[FrozenTrial]) -> dict[str, Any]:
    """Return the values of the trial after these. They differ from all of theirs, while the spaces allow that."""
    if plan.trials is None:
        grid = itertools.product(*(space.extremes for space in plan.spaces.values()))
        return dict(zip(plan.spaces, next(itertools.islice(grid, len(earlier), None)), strict=True))
    tried = {tuple(trial.params[key] for key in plan.spaces) for trial in earlier}
    for attempt in range(_GUIDED_DRAWS + 20 * len(tried)):
        values = _draw(plan, earlier if attempt < _GUIDED_DRAWS else (), [plan.seed, len(earlier), attempt])
        if tuple(values.values()) not in tried or len(tried) >= size_of(plan.spaces):
            break
    return values


def _draw(plan: SweepPlan, earlier: Sequence[FrozenTrial], entropy: list[int]) -> dict[str, Any]:
    seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
    study = optuna.create_study(sampler=sampler, direction=DIRECTIONS[plan.mode])
    study.add_trials(map(_with_failure_as_worst, earlier))
    drawn = study.ask(distributions_of(plan.spaces)).params
    return {
        key: space.rounded(drawn[key]) if isinstance(space, Range) else drawn[key] for key, space in plan.spaces.items()
    }


def _with_failure_as_worst(trial: FrozenTrial) -> FrozenTrial:
    """The sampler ignores a failed trial, and would try its like again. It ranks one pruned with no score last."""
    if trial.state != TrialState.FAIL:
        return trial
    return optuna.trial.create_trial(state=TrialState.PRUNED, params=trial.params, distributions=trial.distributions)
