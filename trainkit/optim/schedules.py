"""Schedules move the learning rate. As in PyTorch, `last_epoch` counts calls of `step`, be they steps or epochs."""

import bisect
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

from trainkit.core.portable_math import cos_pi, power
from trainkit.errors import ArgumentError, InputError
from trainkit.optim.optimizer import Optimizer
from trainkit.support.arguments import (
    Configured,
    Count,
    NonNegative,
    OptionalCount,
    Probability,
    Rule,
    checked,
    either,
    real,
    several,
    whole,
)
from trainkit.support.registry import register

_STEPS = several(whole(0), single=False)
_RANGE = Rule(
    "a range", lambda value: isinstance(value, range) and min(value, default=0) >= 0, tuple, {"type": "array"}
)
LastEpoch = Annotated[int, whole(-1)]
Milestones = Annotated[Any, either(_STEPS, _RANGE)]
Share = Annotated[float, real("a number above 0, up to 1", lambda value: 0 < value <= 1, exclusiveMinimum=0, maximum=1)]


class LRScheduler(Configured):
    """This is the base of the schedules. A subclass defines `get_lr`, whose rates `step` gives the optimizer."""

    interval = "step"  # how often a Trainer calls `step`, unless told otherwise
    _needs_score = False
    _keeps_restored_rate = False  # whether it leaves the optimizer's rate alone when built with a `last_epoch`
    _run_length: int | None = None

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._check_optimizer(optimizer)
        self.optimizer, self.last_epoch = optimizer, last_epoch
        for group in optimizer.param_groups:
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self._first_arguments = self._plain_arguments()
        if last_epoch >= 0 and self._keeps_restored_rate:
            self.last_epoch += 1
        else:
            self._advance()

    def _plain_arguments(self) -> dict[str, str]:
        """Spell out the arguments that the user's own schedule may change as it goes, such as a period that doubles."""
        arguments = {} if type(self).__module__.startswith("trainkit.") else self.arguments()
        return {name: repr(item) for name, item in arguments.items() if isinstance(item, int | float | list | tuple)}

    def _check_optimizer(self, optimizer: object) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(self).__name__} takes an optimizer first, got {type(optimizer).__name__}")

    def get_lr(self) -> list[float]:
        """Work out each group's rate at `last_epoch`, from `base_lrs` or from the rates before."""
        raise NotImplementedError

    def get_last_lr(self) -> list[float]:
        """Return the rate that each group has now."""
        return [group["lr"] for group in self.optimizer.param_groups]

    def step(self) -> None:
        """Move on by one step or epoch, and set the optimizer's rates."""
        self._advance()

    def _advance(self) -> None:
        self.last_epoch += 1
        self._apply()

    def _apply(self) -> None:
        for group, rate in zip(self.optimizer.param_groups, self.get_lr(), strict=False):
            group["lr"] = rate

    def _scaled(self, factor: float) -> list[float]:
        return [rate * factor for rate in self.get_last_lr()]

    def _begin_from(self, rates: list[float]) -> None:
        """Start from these rates, as the first part of a `SequentialLR`.

        They differ from `base_lrs` if a OneCycleLR was built later. As in PyTorch, a warm-up then leads to the rate at
        which that cycle starts.
        """
        self.base_lrs = rates

    def _span_run(self, length: int) -> None:
        """Learn from a Trainer how often it will call `step`, which a schedule with no length of its own needs."""
        self._run_length = length

    def _length(self, name: str, given: int | None) -> int:
        length = given or self._run_length
        if length is None:
            raise InputError(f"{type(self).__name__} needs {name}, unless a Trainer runs it")
        return length

    def state_dict(self) -> dict[str, Any]:
        """Return where the schedule stands. The rates themselves are in the optimizer's state."""
        first, now = vars(self).get("_first_arguments", {}), self._plain_arguments()
        moved = {name for name, text in first.items() if now.get(name) != text}
        settings = {"optimizer", "_run_length", "_first_arguments", *self.arguments()} - {"last_epoch", *moved}
        return {key: value for key, value in vars(self).items() if key not in settings and not callable(value)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go back to where the schedule stood when `state_dict` was called."""
        vars(self).update(state_dict)


@register("schedule")
class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    interval = "epoch"

    @checked
    def __init__(
        self, optimizer: Optimizer, step_size: Count, gamma: NonNegative = 0.1, last_epoch: LastEpoch = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma if self.last_epoch and self.last_epoch % self.step_size == 0 else 1)


@register("schedule")
class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    interval = "epoch"

    @checked
    def __init__(
        self, optimizer: Optimizer, milestones: Milestones, gamma: NonNegative = 0.1, last_epoch: LastEpoch = -1
    ) -> None:
        self.milestones, self.gamma = milestones, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(power(self.gamma, self.milestones.count(self.last_epoch)))


@register("schedule")
class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` every epoch."""

    interval = "epoch"
    _keeps_restored_rate = True

    @checked
    def __init__(self, optimizer: Optimizer, gamma: NonNegative, last_epoch: LastEpoch = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma if self.last_epoch else 1)


@register("schedule")
class ConstantLR(LRScheduler):
    """Multiplies the rate by `factor` for the first `total_iters` steps."""

    @checked
    def __init__(
        self, optimizer: Optimizer, factor: Share = 1 / 3, total_iters: Count = 5, last_epoch: LastEpoch = -1
    ) -> None:
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch == 0:
            return self._scaled(self.factor)
        return self._scaled(1 / self.factor if self.last_epoch == self.total_iters else 1)


@register("schedule")
class LinearLR(LRScheduler):
    """Multiplies the rate by a factor that goes from `start_factor` to `end_factor` in `total_iters` steps."""

    _keeps_restored_rate = True

    @checked
    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: Share = 1 / 3,
        end_factor: Probability = 1.0,
        total_iters: Count = 5,
        last_epoch: LastEpoch = -1,
    ) -> None:
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if not 0 < self.last_epoch <= self.total_iters:
            return self._scaled(1 if self.last_epoch else self.start_factor)
        slope = (self.end_factor - self.start_factor) / self.total_iters
        before = self.start_factor + slope * (self.last_epoch - 1)
        return self._scaled(max(0.0, 1 + slope / before))


@register("schedule")
class CosineAnnealingLR(LRScheduler):
    """Lowers the rate along half a cosine to `eta_min` in `T_max` steps, which defaults to the whole run."""

    @checked
    def __init__(
        self, optimizer: Optimizer, T_max: OptionalCount = None, eta_min: NonNegative = 0.0, last_epoch: LastEpoch = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _span_run(self, length: int) -> None:
        super()._span_run(length)
        self._apply()

    def get_lr(self) -> list[float]:
        if not self.last_epoch:
            return self.get_last_lr()
        height = (1 + cos_pi(self.last_epoch / self._length("T_max", self.T_max))) / 2
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]


class LambdaLR(LRScheduler):
    """Multiplies the first rate by lr_lambda(step). Give one function, or one for each group."""

    def __init__(
        self, optimizer: Optimizer, lr_lambda: Callable[[int], float] | Sequence[Any], last_epoch: int = -1
    ) -> None:
        self._check_optimizer(optimizer)
        if not callable(lr_lambda) and len(lr_lambda) != len(optimizer.param_groups):
            raise ArgumentError("LambdaLR", {"lr_lambda": "must be one function, or one for each group"})
        self.lr_lambda = lr_lambda
        super().__init__(optimizer, last_epoch)

    def _begin_from(self, rates: list[float]) -> None:
        """Keep to the rates that the functions were given for."""

    def get_lr(self) -> list[float]:
        functions = [self.lr_lambda] * len(self.base_lrs) if callable(self.lr_lambda) else self.lr_lambda
        return [
            base * float(function(self.last_epoch)) for base, function in zip(self.base_lrs, functions, strict=True)
        ]


class SequentialLR(LRScheduler):
    """Runs one schedule after another, each from the full rate, and changes over at the `milestones`."""

    @checked
    def __init__(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Milestones) -> None:
        if len(milestones) != len(schedulers) - 1:
            raise ArgumentError("SequentialLR", {"milestones": "must be one fewer than the schedulers"})
        if list(milestones) != sorted(milestones):
            raise ArgumentError("SequentialLR", {"milestones": f"must rise, got {milestones}"})
        if any(part.optimizer is not optimizer or part._needs_score for part in schedulers):
            problem = "must all be of this optimizer, and none can be ReduceLROnPlateau"
            raise ArgumentError("SequentialLR", {"schedulers": problem})
        self.schedulers, self.milestones = list(schedulers), milestones
        first = self.schedulers[bisect.bisect_right(milestones, 0)]
        first._begin_from([group["initial_lr"] for group in optimizer.param_groups])
        super().__init__(optimizer)

    def _begin_from(self, rates: list[float]) -> None:
        self.schedulers[bisect.bisect_right(self.milestones, 0)]._begin_from(rates)

    def _span_run(self, length: int) -> None:
        spans = itertools.pairwise((0, *self.milestones, length))
        for scheduler, (start, end) in zip(self.schedulers, spans, strict=True):
            scheduler._run_length = max(end - start, 1)
            if scheduler is self._current():  # only this one may set the rate
                scheduler._span_run(scheduler._run_length)

    def _current(self) -> LRScheduler:
        return self.schedulers[bisect.bisect_right(self.milestones, self.last_epoch)]

    def get_lr(self) -> list[float]:
        return self.get_last_lr()

    def _apply(self) -> None:
        current = self._current()
        if self.last_epoch in (0, *self.milestones):
            current.last_epoch = -1
            for group, rate in zip(self.optimizer.param_groups, current.base_lrs, strict=False):
                group["lr"] = rate
        current.step()

    def state_dict(self) -> dict[str, Any]:
        """Return where this schedule and each of its parts stand."""
        return {**super().state_dict(), "parts": [scheduler.state_dict() for scheduler in self.schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Put this schedule and each of its parts back where they stood."""
        super().load_state_dict({key: value for key, value in state_dict.items() if key != "parts"})
        for scheduler, state in zip(self.schedulers, state_dict["parts"], strict=True):
            scheduler.load_state_dict(state)
