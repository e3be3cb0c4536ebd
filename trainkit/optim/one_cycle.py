"""The one-cycle schedule raises the rate once and then lowers it (Smith and Topin, 2019)."""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any

from trainkit.core.portable_math import cos_pi
from trainkit.errors import ArgumentError
from trainkit.optim.optimizer import Group, Optimizer
from trainkit.optim.schedules import LastEpoch, LRScheduler
from trainkit.support.arguments import (
    DECAY,
    POSITIVE,
    Flag,
    OptionalCount,
    Positive,
    Probability,
    checked,
    one_of,
    several,
)
from trainkit.support.registry import register


def for_each_group(owner: str, name: str, values: Sequence[float], optimizer: Optimizer) -> list[float]:
    """Return one value of the argument `name` for each of the optimizer's groups. A single value serves them all."""
    groups = len(optimizer.param_groups)
    if len(values) not in (1, groups):
        raise ArgumentError(owner, {name: f"must be one number, or one for each of the {groups} groups"})
    return list(values) * (groups // len(values))


def set_momentum(group: Group, momentum: float) -> None:
    """Set a group's `momentum`, or the first of its `betas`."""
    group.update({"betas": (momentum, group["betas"][1])} if "betas" in group else {"momentum": momentum})


@register("schedule")
class OneCycleLR(LRScheduler):
    """Raises the rate to `max_lr` and then lowers it far below its start, while momentum does the opposite.

    `max_lr` defaults to the optimizer's rate, and `total_steps` to the whole run.
    """

    @checked
    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: Annotated[Any, several(POSITIVE).or_none()] = None,
        total_steps: OptionalCount = None,
        epochs: OptionalCount = None,
        steps_per_epoch: OptionalCount = None,
        pct_start: Probability = 0.3,
        anneal_strategy: Annotated[str, one_of("cos", "linear")] = "cos",
        cycle_momentum: Flag = True,
        base_momentum: Annotated[Any, several(DECAY)] = 0.85,
        max_momentum: Annotated[Any, several(DECAY)] = 0.95,
        div_factor: Positive = 25.0,
        final_div_factor: Positive = 1e4,
        three_phase: Flag = False,
        last_epoch: LastEpoch = -1,
    ) -> None:
        self._check_optimizer(optimizer)
        if total_steps is None and (epochs is None) != (steps_per_epoch is None):
            raise ArgumentError("OneCycleLR", {"epochs": "and steps_per_epoch go together; give both or neither"})
        if cycle_momentum and not {"momentum", "betas"} & optimizer.defaults.keys():
            raise ArgumentError("OneCycleLR", {"cycle_momentum": "must be False for an optimizer with no momentum"})
        self.total_steps = epochs * steps_per_epoch if epochs and steps_per_epoch and not total_steps else total_steps
        self.max_lr, self.pct_start, self.anneal_strategy = max_lr, pct_start, anneal_strategy
        self.div_factor, self.final_div_factor, self.three_phase = div_factor, final_div_factor, three_phase
        self.cycle_momentum = cycle_momentum
        self.base_momentum = for_each_group("OneCycleLR", "base_momentum", base_momentum, optimizer)
        self.max_momentum = for_each_group("OneCycleLR", "max_momentum", max_momentum, optimizer)
        if last_epoch == -1:
            rates = [group["lr"] for group in optimizer.param_groups]
            peaks = for_each_group("OneCycleLR", "max_lr", max_lr or rates, optimizer)
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["initial_lr"] = peak / div_factor
        super().__init__(optimizer, last_epoch)

    def _begin_from(self, rates: list[float]) -> None:
        """Keep to the rates that follow from `max_lr`."""

    def _span_run(self, length: int) -> None:
        super()._span_run(length)
        self._apply()

    def _at(self, start: float, turn: float, end: float) -> float:
        """Return the present value on a path from `start` by `turn` to `end`. It stays at `end` afterwards."""
        if not self.last_epoch and not (self.total_steps or self._run_length):
            return start
        total = self._length("total_steps", self.total_steps)
        rise = self.pct_start * total - 1
        points = [(0, start), (rise, turn), (total - 1, end)]
        if self.three_phase:
            points.insert(2, (2 * rise, start))
        for (first, source), (last, target) in itertools.pairwise(points):
            if self.last_epoch <= last and first < last:
                done = (self.last_epoch - first) / (last - first)
                left = (1 + cos_pi(done)) / 2 if self.anneal_strategy == "cos" else 1 - done
                return target + (source - target) * left
        return end

    def get_lr(self) -> list[float]:
        return [self._at(base, base * self.div_factor, base / self.final_div_factor) for base in self.base_lrs]

    def _apply(self) -> None:
        super()._apply()
        if not self.cycle_momentum:
            return
        for group, low, high in zip(self.optimizer.param_groups, self.base_momentum, self.max_momentum, strict=False):
            set_momentum(group, self._at(high, low, high))
