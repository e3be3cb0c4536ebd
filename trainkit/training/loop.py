"""The training loop: epochs of steps, with validation, callbacks, saving and pauses between them."""

import dataclasses
import itertools
import sys
import time
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor
from trainkit.data.loader import Loader
from trainkit.data.order import pieces
from trainkit.data.sources import Source
from trainkit.data.transforms.applying import with_augmentation
from trainkit.distributed import world
from trainkit.distributed.turns import own_turns
from trainkit.evaluation.checks import check_views, compare_splits, preflight
from trainkit.evaluation.passes import StopRequested, validate
from trainkit.history.outside.watch import ChangeWatch
from trainkit.history.saver import RunSaver
from trainkit.kernels.workers import get_num_threads
from trainkit.nn.lazy import UninitializedParameter
from trainkit.run.directions import tell_watchers
from trainkit.run.mixing import check_mixing
from trainkit.run.record import Run, merge_scores, warn_of_missing_metrics
from trainkit.run.settings import FitPlan
from trainkit.run.whitening import fit_whitening
from trainkit.support.arguments import is_real, is_whole
from trainkit.support.notices import notify, warn
from trainkit.tasks.metrics import Totals, explain_undefined
from trainkit.training import ranks
from trainkit.training.progress import Progress, describe_scores
from trainkit.training.signals import StopSignals
from trainkit.training.step import TrainingStep


class TrainingLoop:
    """Carries out one call of `fit`. Making it runs the checks that need no training, and `train` does the rest."""

    def __init__(self, run: Run, plan: FitPlan, train: Source, val: Source | None) -> None:
        self._run, self._plan, self._started = run, plan, time.perf_counter()
        self._train = Loader(train, with_augmentation(run.transforms, run.augment), run.seed)
        self._val = None if val is None else Loader(val, run.transforms, run.seed)
        for objective in run.objectives.values():
            preflight(objective, [self._train, self._val] if self._val else [self._train], plan.micro_batch_size)
            check_mixing(objective, self._train, run.augment)
            if run.views is not None:
                check_views(objective, self._val or Loader(train, run.transforms, run.seed), run.views)
        compare_splits(run.objectives.values(), self._train, self._val)
        _cast_weights_for_policy(run)
        scores = run.score_names(validated=val is not None)
        run.callbacks.check_watched_scores(scores)
        has_scheduler = any(update.schedule.scheduler is not None for update in run.updates)
        steps = self._train.ordering.count_steps(plan.epochs, plan.batch_size) if has_scheduler else 0
        for update in run.updates:
            update.schedule.begin(plan.epochs, steps / plan.epochs, scores)
        tell_watchers(run)
        sources = {"train": train, "val": val} if val else {"train": train}
        ranks.check_start(run, plan, sources, self._train.ordering.largest_batch(plan.batch_size))
        self._saver = RunSaver(run, plan, sources, scores)
        self._watch = ChangeWatch(run, self._saver.note_unsaved)
        if train.batching and train.batching.sampler_gives_batches and plan.micro_batch_size == plan.batch_size:
            self._step_plan = dataclasses.replace(plan, micro_batch_size=sys.maxsize)  # however large, a batch is whole
        else:
            self._step_plan = plan
        self._training_step = TrainingStep(run, self._train, self._step_plan)
        self._progress = Progress(plan.epochs, len(train), plan.batch_size, run.verbose and world().rank == 0)
        self._signals, self._pause = StopSignals(), False
        self._explained: set[str] = set()  # the notices of undefined scores, which would else come each epoch

    def train(self, resume: Any, allow_changed: bool | str) -> None:
        """Train until the run is finished or has to pause. The arguments are those of `Trainer.fit`."""
        run = self._run
        with self._saver.open_run(resume, allow_changed), self._signals:
            self._first_step = run.state.step
            self._report_start()
            fit_whitening(run.model, run.objectives.values(), self._train)  # a resumed run's is fitted already
            run.callbacks.call("on_fit_start", run.trainer, {})
            self._saver.check_storable()
            try:
                self._agree_on_stopping()
                with self._watch.watching():
                    while not self._is_finished() and not self._pause and not self._is_told_to_pause():
                        self._train_on_batches()
                        self._end_epoch()
            except StopRequested:
                self._agree_on_stopping()
                self._saver.save()
            finally:
                self._progress.close()
            if self._is_finished():
                run.callbacks.finish(run.model)
            run.callbacks.call("on_fit_end", run.trainer, dict(run.state.rows[-1]) if run.state.rows else {})
            run.model.zero_grad()
        self._report_end()
        self._signals.pass_on()

    def _train_on_batches(self) -> None:
        """Take a step on each batch that is left of this epoch."""
        state, plan = self._run.state, self._step_plan
        whole = self._train.ordering.batches(state.epoch, plan.batch_size, plan.shuffle)
        if world().size > 1 and self._train.source.batching is not None:
            whole = world().from_first(whole.copy)  # without the determinism switch, each rank's sampler may differ
        batches = self._train.ordering.after(state.position, whole, plan.batch_size)
        self._progress.begin_epoch(state.epoch, state.position, list(itertools.accumulate(map(len, whole))))
        if state.stopped:
            return
        to_load = (self._training_step.parts_to_load(pieces(batch, plan.micro_batch_size)) for batch in batches)
        own_parts = (part for parts in to_load for part in own_turns(parts))
        with self._train.reading_ahead(own_parts, state.epoch):
            for batch in batches:
                self._step(batch)
                if self._run.state.stopped or batch is batches[-1]:
                    return  # the epoch's end saves, and pauses if need be
                if self._pause:
                    raise StopRequested
                self._saver.after_step()

    def _step(self, indices: NDArray) -> None:
        run, state, first = self._run, self._run.state, self._run.updates[0]
        run.callbacks.use_raw_weights(run.model)
        state.rate = first.schedule.rate(first.optimizer)
        totals = self._training_step.take(indices)
        state.step, state.position = state.step + 1, state.position + len(indices)
        if totals is not None:
            state.totals.add(totals.tallies)
        self._watch.after_shared_work()
        if run.callbacks.items:
            logs = {"step": state.step, "loss": np.nan, "lr": state.rate, "skipped": totals is None}
            run.callbacks.call("on_step_end", run.trainer, logs | run.scores((totals or Totals()).sums_alone()))
        self._watch.after_callbacks()
        self._agree_on_stopping()
        self._progress.step(state.position, self._scores_so_far)

    def _end_epoch(self) -> None:
        """Validate, add the epoch's row to the history, and save."""
        run, state = self._run, self._run.state
        run.callbacks.use_averaged_weights(run.model)
        with self._watch.validating():
            row = {"epoch": state.epoch + 1, "step": state.step} | self._training_scores() | self._validation_scores()
        row = explain_undefined(row, self._explained) | {"lr": state.rate} | self._precision_scores()
        if not state.epoch:
            warn_of_missing_metrics(run.objectives, row)
        state.epoch, state.position, state.totals = state.epoch + 1, 0, Totals()
        for update in run.updates:
            update.schedule.end_epoch(row)
        state.rows.append(row)
        self._progress.end_epoch(row)
        run.callbacks.call("on_epoch_end", run.trainer, row)
        self._watch.after_callbacks(is_epoch_end=True)
        row = state.rows[-1] = {str(name): _as_cell(value) for name, value in row.items()}
        self._agree_on_stopping()
        ranks.check_still_alike(run)
        self._saver.after_epoch(row)
        self._saver.note_timing(self._progress.seconds, self._progress.samples_per_second)
        self._agree_on_stopping()

    def _is_finished(self) -> bool:
        return self._run.state.is_finished(self._plan.epochs)

    def _is_told_to_pause(self) -> bool:
        origin = self._run.origin
        return origin is not None and origin.should_pause is not None and origin.should_pause(self._run.state)

    def _agree_on_stopping(self) -> None:
        """Work out whether to pause or stop. Whatever makes one rank do so does it for all."""
        plan, state = self._plan, self._run.state
        out_of_time = plan.max_seconds is not None and time.perf_counter() - self._started >= plan.max_seconds
        self._pause = (
            (bool(self._signals.received) and state.step > 0)  # before the first step there is nothing to go on from
            or (plan.stop_after is not None and state.step >= plan.stop_after)
            or (out_of_time and state.step > self._first_step)
        )
        if world().size > 1:
            wishes = world().gather((self._pause, state.stopped, self._signals.received))
            pauses, stops, signals = zip(*wishes, strict=True)
            self._pause, state.stopped = any(pauses), any(stops)
            self._signals.received = self._signals.received or max(signals)

    def _scores_so_far(self) -> dict[str, float]:
        return {"loss": np.nan} | self._run.scores(self._run.state.totals.sums_alone()) | self._precision_scores()

    def _training_scores(self) -> dict[str, float]:
        return {"loss": np.nan} | self._run.scores(self._run.state.totals)

    def _validation_scores(self) -> dict[str, float]:
        if self._val is None:
            return {}
        by_objective = {
            name: validate(
                objective, self._val, self._plan.micro_batch_size, lambda: self._signals.received, self._run.views
            )
            for name, objective in self._run.objectives.items()
        }
        return {f"val_{name}": score for name, score in merge_scores(by_objective).items()}

    def _precision_scores(self) -> dict[str, Any]:
        if self._run.scaler is None and self._run.precision.policy == "float32":
            return {}
        stats = self._run.precision_stats()
        return {"loss_scale": stats.current_scale, "skipped_steps": stats.skipped_steps}

    def _report_start(self) -> None:
        state = self._run.state
        if world().size > 1:
            self._progress.say(f"{world().size} ranks, threads for each: {get_num_threads()} ({world().processes}).")
        if self._is_finished():
            self._progress.say(state.describe_finish())
        elif state.step:
            self._progress.say(f"Resuming after step {state.step}, in epoch {state.epoch + 1}.")
        if (mixing := self._training_step.mixing) and not self._is_finished():
            self._progress.say(
                f"With {mixing.name}, the training scores are those of blends, and look worse than the model is. "
                "Judge it by validation data."
            )

    def _report_end(self) -> None:
        run, state = self._run, self._run.state
        if self._precision_scores():
            self._progress.say(f"Precision: {run.precision_stats()}.")
        if state.step and not run.precision_stats().successful_steps:
            warn("every step overflowed and was skipped, so the model has learned nothing yet.")
        if not self._is_finished():
            saved = " and saved" if run.folder is not None and state.step else ""
            tell = notify if self._signals.received else self._progress.say
            tell(f"Stopped{saved} after step {state.step}. {self._saver.how_to_resume()}")
        elif state.best is not None:
            best = f"{describe_scores({state.best['monitor']: state.best['score']})} in epoch {state.best['epoch']}"
            self._progress.say(f"Done. Best: {best}." + (f" The run is in {run.folder}" if run.folder else ""))


def _cast_weights_for_policy(run: Run) -> None:
    dtype = run.precision.param_dtype.dtype
    for parameter in run.model.parameters():
        if not isinstance(parameter, UninitializedParameter) and parameter.is_floating_point():
            parameter.data = parameter.detach().to(dtype)


def _as_cell(value: Any) -> int | float | str | None:
    """Convert whatever a callback added to an epoch's row into a value that a table can hold."""
    if isinstance(value, Tensor):
        value = value.numpy()
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if is_real(value):
        return int(value) if is_whole(value) else float(value)
    return None if value is None else str(value)
