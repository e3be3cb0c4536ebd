"""These schedules multiply the rate that they find, so several of them can be chained."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from trainkit.core.portable_math import power
from trainkit.errors import ArgumentError
from trainkit.optim.optimizer import Optimizer
from trainkit.optim.schedules import CosineAnnealingLR, LastEpoch, LRScheduler
from trainkit.support.arguments import Count, NonNegative, checked
from trainkit.support.registry import register


@register("schedule")
class PolynomialLR(LRScheduler):
    """Lowers the rate to 0 in `total_iters` steps, by the share of them that is left to the given `power`."""

    _keeps_restored_rate = True

    @checked
    def __init__(
        self, optimizer: Optimizer, total_iters: Count = 5, power: NonNegative = 1.0, last_epoch: LastEpoch = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        left = self.total_iters - self.last_epoch
        return self._scaled(power(left / (left + 1), self.power) if self.last_epoch and left >= 0 else 1)


class MultiplicativeLR(LRScheduler):
    """Multiplies the rate by lr_lambda(epoch) every epoch. Give one function, or one for each group."""

    interval = "epoch"
    _keeps_restored_rate = True

    def __init__(
        self, optimizer: Optimizer, lr_lambda: Callable[[int], float] | Sequence[Any], last_epoch: int = -1
    ) -> None:
        self._check_optimizer(optimizer)
        if not callable(lr_lambda) and len(lr_lambda) != len(optimizer.param_groups):
            raise ArgumentError("MultiplicativeLR", {"lr_lambda": "must be one function, or one for each group"})
        self.lr_lambda = lr_lambda
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        rates = self.get_last_lr()
        if not self.last_epoch:
            return rates
        functions = [self.lr_lambda] * len(rates) if callable(self.lr_lambda) else self.lr_lambda
        return [rate * float(function(self.last_epoch)) for rate, function in zip(rates, functions, strict=True)]


class ChainedScheduler(LRScheduler):
    """Steps all of its schedules each time, in order, so that their factors multiply."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        if not schedulers:
            raise ArgumentError("ChainedScheduler", {"schedulers": "must hold one schedule or more"})
        optimizer = optimizer or schedulers[0].optimizer
        if any(part.optimizer is not optimizer or part._needs_score for part in schedulers):
            problem = "must all be of one optimizer, and none can be ReduceLROnPlateau"
            raise ArgumentError("ChainedScheduler", {"schedulers": problem})
        for part in schedulers:
            if isinstance(part, CosineAnnealingLR) and len(schedulers) > 1:
                problem = "cannot hold CosineAnnealingLR, which overwrites the others' changes; use SequentialLR"
                raise ArgumentError("ChainedScheduler", {"schedulers": problem})
        self.schedulers = list(schedulers)
        super().__init__(optimizer)

    @property
    def interval(self) -> str:  # type: ignore[override]
        """A Trainer steps it every epoch if all its parts count epochs, and otherwise every step."""
        return "epoch" if all(part.interval == "epoch" for part in self.schedulers) else "step"

    def _span_run(self, length: int) -> None:
        for part in self.schedulers:
            part._span_run(length)

    def get_lr(self) -> list[float]:
        return self.get_last_lr()

    def _apply(self) -> None:
        for part in self.schedulers:
            if self.last_epoch:
                part.step()

    def state_dict(self) -> dict[str, Any]:
        """Return where this schedule and each of its parts stand."""
        return {**super().state_dict(), "parts": [part.state_dict() for part in self.schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Put this schedule and each of its parts back where they stood."""
        super().load_state_dict({key: value for key, value in state_dict.items() if key != "parts"})
        for part, state in zip(self.schedulers, state_dict["parts"], strict=True):
            part.load_state_dict(state)
