"""The learning-rate range test (Smith, 2017): train briefly at a rising rate, and watch the loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from trainkit.core import portable_math
from trainkit.errors import InputError, RunError
from trainkit.run.callbacks import TrainerLike
from trainkit.support.advice import advice
from trainkit.support.text import table

_SMOOTHING, _SETTLING_STEPS, _FEWEST_STEPS, _MOST_OF_THE_FALL = 0.9, 5, 10, 0.8
_ROWS_SHOWN, _BAR_WIDTH = 25, 30


class Trial(NamedTuple):
    """One step of the sweep: its learning rate, its loss, and the moving average of the losses so far."""

    lr: float
    loss: float
    smoothed: float


@dataclass(frozen=True)
class RateReport:
    """The result of `find_lr`. `trials` has a row for each step, and printing shows some and the suggestion."""

    trials: list[Trial]

    @property
    def _lowest(self) -> Trial | None:
        """The trial with the lowest smoothed loss, if it fell. The first few average too few batches to count."""
        settled = self.trials[_SETTLING_STEPS:]
        lowest = min(settled, key=lambda trial: trial.smoothed, default=None)
        return lowest if settled and lowest is not settled[0] else None

    @property
    def suggestion(self) -> float | None:
        """The rate at which the loss has made most of its fall, short of its lowest point. None if it never fell."""
        if (lowest := self._lowest) is None:
            return None
        settled = self.trials[_SETTLING_STEPS:]
        level = lowest.smoothed + (1 - _MOST_OF_THE_FALL) * (settled[0].smoothed - lowest.smoothed)
        # On a noisy plateau the lowest point may lie at any rate, so it is only a bound.
        fallen = next(trial for trial in settled if trial.smoothed <= level)
        return float(f"{min(fallen.lr, lowest.lr / 10):.1e}")

    def __str__(self) -> str:
        stride = max(1, math.ceil(len(self.trials) / _ROWS_SHOWN))
        shown = self.trials[(len(self.trials) - 1) % stride :: stride]  # they end with the last one
        losses = [trial.smoothed for trial in shown]
        low, high = min(losses, default=0), max(losses, default=0)
        bars = ["#" * (1 + round(_BAR_WIDTH * (loss - low) / (high - low or 1))) for loss in losses]
        rows = [(f"{trial.lr:.2e}", f"{trial.smoothed:.4g}", bar) for trial, bar in zip(shown, bars, strict=True)]
        return f"{table(['lr', 'smoothed loss', ''], rows, left=3)}\n{self._advice()}"

    def _advice(self) -> str:
        if self._lowest is None:
            return "No suggestion: the loss did not fall. Try another range of rates, or more steps."
        setting = advice(python="lr", command="optimizer.lr")
        sentence = f"Suggestion: {setting}={self.suggestion:g}, where the loss is falling and still stable."
        if self._lowest is self.trials[-1]:
            sentence += " The loss was still falling at the end, so try higher rates too."
        return sentence


class RateSweep:
    """A callback that raises the rate from `start` to `end`. The parameter `groups` keep their ratios to the first."""

    def __init__(self, start: float, end: float, steps: int, groups: list[dict[str, Any]]) -> None:
        if not start < end or steps < _FEWEST_STEPS:
            raise InputError(
                f"the rate must rise, over {_FEWEST_STEPS} steps or more; got {start:g} to {end:g} in {steps} steps"
            )
        self.trials: list[Trial] = []
        self._rates = [start * portable_math.power(end / start, place / (steps - 1)) for place in range(steps)]
        self._groups, self._sum, self._weight = groups, 0.0, 0.0
        first = groups[0]["lr"]
        self._ratios = [group["lr"] / first if first else 1.0 for group in groups]
        self._use(self._rates[0])

    def _use(self, rate: float) -> None:
        for group, ratio in zip(self._groups, self._ratios, strict=True):
            group["lr"] = rate * ratio

    def on_step_end(self, trainer: TrainerLike, logs: dict[str, Any]) -> None:
        """Note the step's loss, then raise the rate, or stop if the sweep is over or the loss has diverged."""
        if math.isfinite(logs["loss"]):
            self._sum, self._weight = self._sum * _SMOOTHING + logs["loss"], self._weight * _SMOOTHING + 1
            self.trials.append(Trial(logs["lr"], logs["loss"], self._sum / self._weight))
        if trainer.state.step == len(self._rates) or self._has_diverged():
            trainer.stop()
        else:
            self._use(self._rates[trainer.state.step])

    def _has_diverged(self) -> bool:
        if len(self.trials) <= _SETTLING_STEPS:
            return False
        early = self.trials[_SETTLING_STEPS].smoothed
        return self.trials[-1].smoothed > early + abs(early) / 2

    def report_on(self, fit: Callable[[], object]) -> RateReport:
        """Call `fit`, which trains with this callback, and report the losses that it saw."""
        try:
            fit()
        except RunError:  # diverging is how a sweep ends
            if not self.trials:
                raise
        return RateReport(self.trials)
