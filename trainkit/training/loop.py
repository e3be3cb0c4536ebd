"""The training loop."""

from __future__ import annotations

import itertools
import time
from typing import TYPE_CHECKING, Any

import numpy as np

from trainkit.core.tensor import Tensor
from trainkit.data.loader import Loader, pieces, with_augmentation
from trainkit.data.sources import Source
from trainkit.distributed import world
from trainkit.distributed.turns import own_turns
from trainkit.evaluation.checks import preflight
from trainkit.evaluation.passes import StopRequested, evaluate
from trainkit.history.saver import Keeper
from trainkit.kernels.workers import get_num_threads
from trainkit.support.arguments import is_real, is_whole
from trainkit.support.notices import notify, warn
from trainkit.tasks.metrics import Totals, score_names
from trainkit.training import ranks
from trainkit.training.callbacks.averaging import EMA
from trainkit.training.callbacks.base import EarlyStopping
from trainkit.training.progress import Progress, describe_scores
from trainkit.training.settings import FitPlan, watched_score
from trainkit.training.signals import StopSignals
from trainkit.training.step import Stepper

if TYPE_CHECKING:
    from trainkit.training.trainer import Trainer


class Loop:
    """One call of `fit`."""

    def __init__(self, trainer: Trainer, plan: FitPlan, train: Source, val: Source | None) -> None:
        self._trainer, self._plan, self._started = trainer, plan, time.monotonic()
        self._train = Loader(train, with_augmentation(trainer.transforms, trainer.augment), trainer.seed)
        self._val = None if val is None else Loader(val, trainer.transforms, trainer.seed)
        preflight(trainer._objective, [self._train, *filter(None, [self._val])], plan.micro_batch_size)
        trainer._store_weights_for_policy()
        scores = score_names(trainer._objective.metrics, val is not None)
        if all(isinstance(item, EarlyStopping | EMA) for item in trainer.callbacks):  # others may add scores
            for item in (item for item in trainer.callbacks if isinstance(item, EarlyStopping)):
                watched_score("EarlyStopping", item.monitor, scores)
        trainer.schedule.begin(plan.epochs, -(-len(train) // plan.batch_size), scores)
        sources = {"train": train} | ({"val": val} if val else {})
        ranks.check_start(trainer, plan, sources)
        self._keeper = Keeper(trainer, plan, sources, scores)
        self._stepper = Stepper(trainer, self._train, plan)
        self._progress = Progress(plan.epochs, len(train), plan.batch_size, trainer.verbose and trainer.rank == 0)
        self._signals, self._pause = StopSignals(), False

    def run(self, resume: Any, allow_changed: bool | str) -> None:
        trainer = self._trainer
        with self._keeper.holding(resume, allow_changed), self._signals:
            self._announce()
            trainer._callbacks.call("on_fit_start", trainer, {})
            self._keeper.check_storable()
            try:
                self._agree()
                while not self._finished() and not self._pause:
                    self._epoch()
            except StopRequested:
                self._agree()
                self._keeper.save()
            finally:
                self._progress.close()
            trainer._callbacks.call("on_fit_end", trainer, dict(*trainer.state.rows[-1:]))
            trainer.model.zero_grad()
        self._summarize()
        self._signals.pass_on()

    def _epoch(self) -> None:
        trainer, state = self._trainer, self._trainer.state
        order = self._train.order(state.epoch, self._plan.shuffle)
        self._progress.begin_epoch(state.epoch, state.position)
        batches = pieces(order[state.position :], self._plan.batch_size)
        own_parts = (part for batch in batches for part in own_turns(pieces(batch, self._plan.micro_batch_size)))
        with self._train.reading_ahead(own_parts, state.epoch):
            for batch in itertools.takewhile(lambda _: self._has_batches_left(), batches):
                self._step(batch)
                if self._has_batches_left():
                    if self._pause:
                        raise StopRequested
                    self._keeper.after_step()
        trainer._callbacks.use_averaged_weights(trainer)
        row = {"epoch": state.epoch + 1, "step": state.step} | self._training_scores() | self._validation_scores()
        row |= {"lr": state.rate} | self._precision_scores()
        state.epoch, state.position, state.totals = state.epoch + 1, 0, Totals()
        trainer.schedule.end_epoch(row)
        state.rows.append(row)
        self._progress.end_epoch(row)
        trainer._callbacks.call("on_epoch_end", trainer, row)
        row = state.rows[-1] = {str(name): _plain(value) for name, value in row.items()}
        self._agree()
        ranks.check_still_alike(trainer.model)
        self._keeper.after_epoch(row, self._progress)
        self._agree()

    def _step(self, indices: np.ndarray) -> None:
        trainer, state = self._trainer, self._trainer.state
        trainer._callbacks.use_raw_weights(trainer)
        state.rate = trainer.schedule.rate(trainer.optimizer)
        totals = self._stepper.step(indices)
        state.step, state.position = state.step + 1, state.position + len(indices)
        if totals is not None:
            state.totals.add(totals.tallies)
        if trainer.callbacks:
            logs = {"step": state.step, "loss": np.nan, "lr": state.rate, "skipped": totals is None}
            trainer._callbacks.call(
                "on_step_end", trainer, logs | (totals or Totals()).scores(trainer._objective.metrics)
            )
        self._agree()
        self._progress.step(state.position, lambda: self._training_scores() | self._precision_scores())

    def _has_batches_left(self) -> bool:
        return self._trainer.state.position < len(self._train) and not self._trainer.state.stopped

    def _finished(self) -> bool:
        return self._trainer.state.is_finished(self._plan.epochs)

    def _agree(self) -> None:
        """Whatever makes one rank pause or stop does so for all."""
        plan, state = self._plan, self._trainer.state
        out_of_time = plan.max_seconds is not None and time.monotonic() - self._started >= plan.max_seconds
        pause = (
            (bool(self._signals.received) and state.step > 0)  # before the first step there is nothing to go on from
            or (plan.stop_after is not None and state.step >= plan.stop_after)
            or (out_of_time and state.step > self._first_step)
        )
        wishes = world().gather((pause, state.stopped, self._signals.received))
        self._pause, state.stopped, signal = map(max, zip(*wishes, strict=True))
        self._signals.received = self._signals.received or signal

    def _training_scores(self) -> dict[str, float]:
        return {"loss": np.nan} | self._trainer.state.totals.scores(self._trainer._objective.metrics)

    def _validation_scores(self) -> dict[str, float]:
        if self._val is None:
            return {}
        scores = evaluate(
            self._trainer._objective, self._val, self._plan.micro_batch_size, lambda: self._signals.received
        )
        return {f"val_{name}": score for name, score in scores.items()}

    def _precision_scores(self) -> dict[str, Any]:
        if self._trainer.scaler is None and self._trainer.precision.policy == "float32":
            return {}
        stats = self._trainer.precision_stats
        return {"loss_scale": stats.current_scale, "skipped_steps": stats.skipped_steps}

    def _announce(self) -> None:
        state = self._trainer.state
        self._first_step = state.step
        if world().size > 1:
            self._progress.say(f"{world().size} ranks, threads for each: {get_num_threads()} ({world().processes}).")
        if self._finished():
            self._progress.say(state.describe_finish())
        elif state.step:
            self._progress.say(f"Resuming after step {state.step}, in epoch {state.epoch + 1}.")

    def _summarize(self) -> None:
        trainer, state = self._trainer, self._trainer.state
        if self._precision_scores():
            self._progress.say(f"Precision: {trainer.precision_stats}.")
        if state.step and not trainer.precision_stats.successful_steps:
            warn("every step overflowed and was skipped, so the model has learned nothing yet.")
        if not self._finished():
            saved = " and saved" if trainer.out is not None and state.step else ""
            tell = notify if self._signals.received else self._progress.say
            tell(f"Stopped{saved} after step {state.step}. {self._keeper.how_to_resume()}")
        elif state.best is not None:
            best = f"{describe_scores({state.best['monitor']: state.best['score']})} in epoch {state.best['epoch']}"
            self._progress.say(f"Done. Best: {best}." + (f" The run is in {trainer.out}" if trainer.out else ""))


def _plain(value: Any) -> Any:
    """What a callback added to the row, as a table can hold it."""
    value = value.numpy() if isinstance(value, Tensor) else value
    value = value.item() if isinstance(value, np.ndarray | np.generic) and value.size == 1 else value
    return int(value) if is_whole(value) else float(value) if is_real(value) else None if value is None else str(value)
