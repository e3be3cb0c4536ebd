"""These schedules raise and lower the rate again and again."""

import math
from collections.abc import Callable
from typing import Annotated, Any

from trainkit.core.portable_math import cos_pi, power
from trainkit.errors import ArgumentError, InputError
from trainkit.optim.one_cycle import for_each_group, set_momentum
from trainkit.optim.optimizer import Optimizer
from trainkit.optim.schedules import LastEpoch, LRScheduler
from trainkit.support.arguments import (
    DECAY,
    NON_NEGATIVE,
    Count,
    Flag,
    NonNegative,
    OptionalPositive,
    Positive,
    checked,
    one_of,
    several,
)
from trainkit.support.registry import register

Rates = Annotated[Any, several(NON_NEGATIVE)]
Momenta = Annotated[Any, several(DECAY)]


@register("schedule")
class CosineAnnealingWarmRestarts(LRScheduler):
    """Lowers the rate along half a cosine in `T_0` epochs, then starts again for `T_mult` times as long each time."""

    interval = "epoch"

    @checked
    def __init__(
        self,
        optimizer: Optimizer,
        T_0: Count,
        T_mult: Count = 1,
        eta_min: NonNegative = 0.0,
        last_epoch: LastEpoch = -1,
    ) -> None:
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def step(self, epoch: float | None = None) -> None:
        """Move on by one epoch, or to `epoch`, which may have a fraction."""
        if epoch is None:
            self._advance()
            return
        if not 0 <= epoch < math.inf:
            raise InputError(f"CosineAnnealingWarmRestarts takes an epoch of 0 or more, got {epoch}")
        self.last_epoch = math.floor(epoch)
        for group, rate in zip(self.optimizer.param_groups, self._rates_at(epoch), strict=False):
            group["lr"] = rate

    def _rates_at(self, epoch: float) -> list[float]:
        done, length = epoch % self.T_0 if self.T_mult == 1 else epoch, self.T_0
        while done >= length:
            done, length = done - length, length * self.T_mult
        height = (1 + cos_pi(done / length)) / 2
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    def get_lr(self) -> list[float]:
        return self._rates_at(self.last_epoch)


@register("schedule")
class CyclicLR(LRScheduler):
    """Moves the rate from `base_lr` up to `max_lr` and back in straight lines, while momentum does the opposite.

    In the mode "triangular2" each cycle is half as high as the last, and in "exp_range" the height shrinks by `gamma`
    each step. A `scale_fn` of the cycle's number, or of the step's, gives the height instead (Smith, 2017).
    """

    @checked
    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: Rates,
        max_lr: Rates,
        step_size_up: Positive = 2000,
        step_size_down: OptionalPositive = None,
        mode: Annotated[str, one_of("triangular", "triangular2", "exp_range")] = "triangular",
        gamma: NonNegative = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: Annotated[str, one_of("cycle", "iterations")] = "cycle",
        cycle_momentum: Flag = True,
        base_momentum: Momenta = 0.8,
        max_momentum: Momenta = 0.9,
        last_epoch: LastEpoch = -1,
    ) -> None:
        self._check_optimizer(optimizer)
        if cycle_momentum and not {"momentum", "betas"} & optimizer.defaults.keys():
            raise ArgumentError("CyclicLR", {"cycle_momentum": "must be False for an optimizer with no momentum"})
        if scale_fn is not None and not callable(scale_fn):
            raise ArgumentError("CyclicLR", {"scale_fn": "must be a function, or None"})
        self.base_lr = for_each_group("CyclicLR", "base_lr", base_lr, optimizer)
        self.max_lr = for_each_group("CyclicLR", "max_lr", max_lr, optimizer)
        self.base_momentum = for_each_group("CyclicLR", "base_momentum", base_momentum, optimizer)
        self.max_momentum = for_each_group("CyclicLR", "max_momentum", max_momentum, optimizer)
        self.step_size_up, self.step_size_down, self.cycle_momentum = step_size_up, step_size_down, cycle_momentum
        self.mode, self.gamma, self.scale_fn, self.scale_mode = mode, gamma, scale_fn, scale_mode
        if last_epoch == -1:
            for group, rate in zip(optimizer.param_groups, self.base_lr, strict=True):
                group["lr"] = rate
        super().__init__(optimizer, last_epoch)

    def _height(self) -> float:
        """Return how far the rate stands from `base_lr` towards `max_lr`."""
        up, down = self.step_size_up, self.step_size_down or self.step_size_up
        cycles, done = divmod(self.last_epoch, up + down)
        height = min(done / up, (up + down - done) / down)
        if self.scale_fn is not None:
            return height * float(self.scale_fn(int(cycles) + 1 if self.scale_mode == "cycle" else self.last_epoch))
        if self.mode == "exp_range":
            return height * power(self.gamma, self.last_epoch)
        return height * power(0.5, cycles) if self.mode == "triangular2" else height

    def get_lr(self) -> list[float]:
        return [low + (high - low) * self._height() for low, high in zip(self.base_lrs, self.max_lr, strict=True)]

    def _apply(self) -> None:
        super()._apply()
        if self.cycle_momentum:
            for group, low, high in zip(
                self.optimizer.param_groups, self.base_momentum, self.max_momentum, strict=False
            ):
                set_momentum(group, high - (high - low) * self._height())
