"""`Schedule`, which decides when a `Trainer` moves the learning rate."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from trainkit.errors import InputError
from trainkit.optim import CosineAnnealingLR, Optimizer, ReduceLROnPlateau
from trainkit.optim.schedules import LRScheduler
from trainkit.run.settings import Monitor, watched_score
from trainkit.support.advice import advice
from trainkit.support.arguments import Natural, checked, is_real, is_whole, one_of
from trainkit.support.notices import warn
from trainkit.support.registry import kind_of
from trainkit.tasks.metrics import Directions, default_mode
from trainkit.tasks.metrics.directions import MODES_BY_ENDING


class Schedule:
    """Steps a scheduler after every "step" or "epoch", and adds a warm-up to it.

    During the warm-up, the scheduler's rate is multiplied by (step + 1) / warmup_steps. ReduceLROnPlateau watches
    the score named `monitor`.
    """

    @checked
    def __init__(
        self,
        scheduler: LRScheduler | None = None,
        interval: Annotated[str | None, one_of("step", "epoch", None)] = None,
        warmup_steps: Natural = 0,
        monitor: Monitor = None,
    ) -> None:
        if not isinstance(scheduler, LRScheduler | None):
            raise InputError(f"a schedule is one of tk.optim's, such as CosineAnnealingLR(optimizer); got {scheduler}")
        self.scheduler, self.warmup_steps, self.monitor = scheduler, warmup_steps, monitor
        self.interval = interval or getattr(scheduler, "interval", "step")
        self._follows_score = isinstance(scheduler, ReduceLROnPlateau)
        if self._follows_score and self.interval == "step":
            raise InputError("ReduceLROnPlateau follows a score that is known once an epoch; leave `interval` out")
        if monitor is not None and not self._follows_score:
            raise InputError("only ReduceLROnPlateau watches a score; leave `monitor` out")
        self._updates = self._length = 0
        self._watched = "loss"

    def choose_score(self, scores: list[str]) -> None:
        """Pick which of the run's `scores` ReduceLROnPlateau watches, and check that its mode suits it."""
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self._watched = name = watched_score("ReduceLROnPlateau", self.monitor, scores)
            if name.removeprefix("val_") in {"loss", *MODES_BY_ENDING} and self.scheduler.mode != default_mode(name):
                raise InputError(f"ReduceLROnPlateau needs mode {default_mode(name)!r} to watch {name}")

    def _check_mode(self, directions: Directions) -> None:
        """Check ReduceLROnPlateau's mode against what the watched metric says, which its name alone does not show."""
        if isinstance(self.scheduler, ReduceLROnPlateau):
            name, mode = self._watched, self.scheduler.mode
            needed = directions.known_mode(name)
            if needed is None and mode == "min":  # which is the default, so the user may not have chosen it
                directions.announce(name, "ReduceLROnPlateau", mode)
            elif needed not in (None, mode):
                raise InputError(f"ReduceLROnPlateau needs mode {needed!r} to watch {name}")

    def begin(self, epochs: int, steps_per_epoch: float, scores: list[str]) -> None:
        """Prepare for a run of this length, which reports the scores with these names. The steps are a mean."""
        scheduler, length = self.scheduler, round(epochs * steps_per_epoch) if self.interval == "step" else epochs
        self.choose_score(scores)
        if isinstance(scheduler, CosineAnnealingLR) and (scheduler.T_max or length) < length:
            by_epoch = advice(python="tk.Schedule(scheduler, interval='epoch')", command="`interval: epoch`")
            warn(
                f"CosineAnnealingLR reaches its lowest rate after T_max = {scheduler.T_max} {self.interval}s "
                f"of this run's {length}, and then rises again. Leave T_max out to span the run, or count epochs "
                f"with {by_epoch}."
            )
        self._length = length
        self.span_run()

    def span_run(self) -> None:
        """Fit a scheduler that was given no length to the run, and set the rate for where it stands."""
        if self.scheduler is not None:
            self.scheduler._span_run(self._length)

    def catch_up(self, state: Mapping[str, Any], rows: Sequence[Mapping[str, Any]]) -> None:
        """Move to where this schedule would stand had the run begun with it.

        `state` is that of the schedule which the run had before, and `rows` is the run's history.
        """
        self._updates, scheduler = int(state["updates"]), self.scheduler
        if scheduler is not None and self.interval == "step":
            for _ in range(scheduler.last_epoch, self._updates):
                scheduler.step()
        elif scheduler is not None:
            for row in rows[scheduler.last_epoch :]:
                if not self._follows_score or self._watched in row:
                    self.end_epoch(row)

    def rate(self, optimizer: Optimizer) -> float:
        """Return the learning rate that the first parameter group will have in the next update."""
        return float(optimizer.param_groups[0].get("lr", 0.0)) * self._warmup_factor()

    def _warmup_factor(self) -> float:
        return min(1.0, (self._updates + 1) / self.warmup_steps) if self.warmup_steps else 1.0

    @contextlib.contextmanager
    def updating(self, optimizer: Optimizer) -> Iterator[None]:
        """Set the warm-up's rates for a block that calls `optimizer.step`, then undo that and move the schedule on."""
        factor = self._warmup_factor()
        rates = [(group, group["lr"]) for group in optimizer.param_groups] if factor < 1 else []
        for group, rate in rates:
            group["lr"] = rate * factor
        try:
            yield
        finally:
            for group, rate in rates:
                group["lr"] = rate
        self._updates += 1
        if self.scheduler is not None and self.interval == "step":
            self.scheduler.step()

    def end_epoch(self, logs: Mapping[str, Any]) -> None:
        """Step a scheduler that moves once an epoch. `logs` has the epoch's scores."""
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(logs[watched_score("ReduceLROnPlateau", self._watched, list(logs))])
        elif self.scheduler is not None and self.interval == "epoch":
            self.scheduler.step()

    def state_dict(self) -> dict[str, Any]:
        """Return the number of updates so far and the scheduler's state, for a checkpoint."""
        return {"updates": self._updates, "scheduler": self.scheduler and self.scheduler.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` returned."""
        self._updates = int(state["updates"])
        if self.scheduler is not None and state["scheduler"] is not None:
            if kind_of(type(self.scheduler)):
                _check_like(state["scheduler"], self.scheduler.state_dict())
            self.scheduler.load_state_dict(state["scheduler"])


def _check_like(stored: Any, own: Any) -> None:
    """Raise unless a built-in scheduler's stored state is numbers, in dicts and lists of the same form as its own."""
    if isinstance(own, dict):
        for name, value in stored.items():
            _check_like(value, own[name])
    elif isinstance(own, list):
        for pair in zip(stored, own, strict=True):
            _check_like(*pair)
    elif not (is_whole(stored) if is_whole(own) else is_real(stored) and is_real(own)):
        raise ValueError("the schedule's state is not numbers")
