"""This schedule follows a score, such as the validation loss, and not the count of steps."""

import itertools
import math
from typing import Annotated, Any

from trainkit.optim.one_cycle import for_each_group
from trainkit.optim.optimizer import Optimizer
from trainkit.optim.schedules import LRScheduler
from trainkit.support.arguments import NON_NEGATIVE, Decay, Natural, NonNegative, checked, one_of, several
from trainkit.support.registry import register


@register("schedule")
class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once the score has not improved for more than `patience` epochs."""

    interval = "epoch"
    _needs_score = True

    @checked
    def __init__(
        self,
        optimizer: Optimizer,
        mode: Annotated[str, one_of("min", "max")] = "min",
        factor: Decay = 0.1,
        patience: Natural = 10,
        threshold: NonNegative = 1e-4,
        threshold_mode: Annotated[str, one_of("rel", "abs")] = "rel",
        cooldown: Natural = 0,
        min_lr: Annotated[Any, several(NON_NEGATIVE)] = 0.0,
        eps: NonNegative = 1e-8,
    ) -> None:
        self._check_optimizer(optimizer)
        self.mode, self.factor, self.patience, self.cooldown, self.eps = mode, factor, patience, cooldown, eps
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.min_lr = for_each_group("ReduceLROnPlateau", "min_lr", min_lr, optimizer)
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = 0
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        return self.get_last_lr()

    def _improves(self, score: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return score < bar if self.mode == "min" else score > bar

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        """Take an epoch's score, which is one number, and lower the rates if it is time to."""
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._improves(float(metrics)):
            self.best, self.num_bad_epochs = float(metrics), 0
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            floors = itertools.chain(self.min_lr, itertools.repeat(self.min_lr[-1]))  # groups can be added later
            for group, floor in zip(self.optimizer.param_groups, floors, strict=False):
                lower = max(group["lr"] * self.factor, floor)
                if group["lr"] - lower > self.eps:
                    group["lr"] = lower
