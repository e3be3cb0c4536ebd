"""One training step: each of the run's updates goes forward and backward over the batch, then moves its weights."""

import math
from typing import Any, NamedTuple

from trainkit.core import observers
from trainkit.core.determinism import guarding
from trainkit.core.dtypes import NDArray
from trainkit.core.random import Generator, drawing_from
from trainkit.core.running_statistics import RunningUpdate, collecting
from trainkit.core.tape import enable_grad
from trainkit.core.tensor import Tensor
from trainkit.data.batch import Batch
from trainkit.data.loader import Loader, pieces
from trainkit.diagnostics import non_finite
from trainkit.diagnostics.layer_values import Watch
from trainkit.distributed import world
from trainkit.distributed.gradient_sum import GradientSum
from trainkit.distributed.turns import in_turns, own_turns
from trainkit.errors import InputError
from trainkit.nn.utils import clip_grad_norm_
from trainkit.ops import gradients
from trainkit.run.record import Run, Update
from trainkit.run.settings import FitPlan
from trainkit.support.nested import leaves_by_path
from trainkit.tasks.metrics import Totals
from trainkit.training.ranks import StatisticsCodec

_PATIENCE_AT_FLOOR, _PATIENCE_WHEN_STATIC = 10, 50  # overflows in a row


class MicroBatchResult(NamedTuple):
    """What one micro-batch's forward and backward pass gives, beside its gradients."""

    share: float  # the weight of its gradients among the other micro-batches'
    loss: float
    tallies: dict[str, Any]
    statistics: list[RunningUpdate]  # changes to BatchNorm's statistics, held back until the update succeeds


class TrainingStep:
    """Takes the steps of one call of `fit`, with micro-batches, loss scaling and ranks."""

    def __init__(self, run: Run, loader: Loader, plan: FitPlan) -> None:
        self._run, self._loader, self._plan = run, loader, plan
        self._model_parameters = list(run.model.parameters())
        self._parts: list[NDArray] = []  # the sample numbers of each micro-batch of the current step
        self._loaded: dict[int, Batch] = {}  # the micro-batches that this step will need again
        self._denominators: list[float] | None = None  # of the whole batch, if the update has several losses

    def take(self, indices: NDArray) -> Totals | None:
        """Train on the samples with these numbers, and return the tallies of the scores.

        If the scaler finds an overflow, that update and those after it change nothing, and the result is None.
        """
        scaler, totals = self._run.scaler, Totals()
        self._parts, self._loaded = pieces(indices, self._plan.micro_batch_size), {}
        for update in self._run.updates:
            if not self._apply(update, totals):
                self._note_overflow(update)
                return None
        if scaler is not None:
            scaler.update(True)
        return totals

    def _apply(self, update: Update, totals: Totals) -> bool:
        """Carry out one update and add its tallies to `totals`. Return False if it overflowed and was left out."""
        run, parameters = self._run, update.optimizer._parameters()
        for parameter in *parameters, *self._model_parameters:
            parameter.grad = None
        results = self._compute_gradients(update, parameters)
        for result in results:
            if not math.isfinite(result.loss):
                if run.scaler is not None:
                    return False
                raise non_finite.diverged(run.state, f"the loss became {result.loss}", self._first_not_finite(update))
        if run.scaler is not None and not run.scaler.unscale_gradients(update.optimizer):
            return False
        if self._plan.clip_grad_norm is not None:
            clip_grad_norm_(parameters, self._plan.clip_grad_norm)
        with update.schedule.updating(update.optimizer), drawing_from(self._generator(update, "update")):
            update.optimizer.step()
        for _, _, tallies, statistics in results:
            totals.add({f"{update.name}/{key}": tallies[key] for key in tallies} if update.name else tallies)
            for change in statistics:
                change.commit()
        return True

    def _generator(self, update: Update, purpose: int | str) -> Generator:
        """Return the random stream of a micro-batch, by its number, or of the optimizer. The keys are file format."""
        key = (update.name, purpose) if update.name else (purpose,)
        return Generator(self._run.seed, "step", self._run.state.step, *key)

    def _compute_gradients(self, update: Update, parameters: list[Tensor]) -> list[MicroBatchResult]:
        """Leave in `.grad` the mean of the micro-batches' gradients, added in order and weighted by their shares."""
        ranks, count = world(), len(self._parts)
        needs_totals = count > 1 and update.objective.has_several_losses
        self._denominators = self._whole_denominators(update) if needs_totals else None
        if count == ranks.size == 1:
            return [self._forward_and_backward(update, 0)]
        total, own = ranks.gradient_sum(parameters, count), []
        for first in range(0, count, ranks.size):
            number, share = first + ranks.rank, 1.0
            if number < count:
                own.append(self._forward_and_backward(update, number, total))
                share = own[-1].share
            total.add(share)
        total.finish()
        results = own if ranks.size == 1 else self._gather_from_ranks(update, own)
        whole = math.fsum(result.share for result in results)
        if count == 1:  # as in one process, which needs no sum for it
            for parameter in parameters:
                parameter.grad = None if parameter.grad is None else parameter.grad.to(parameter.dtype)
        elif whole and not update.objective.is_sum:
            gradients.scale_in_place(gradients.dense_gradients(parameters), 1 / whole)
        return results

    def _whole_denominators(self, update: Update) -> list[float]:
        """Return each loss's denominator over the whole batch. One share for a micro-batch cannot suit them all."""
        own = []
        for number in own_turns(list(range(len(self._parts)))):
            self._loaded[number] = self._micro_batch(number)
            own.append(update.objective.denominators(self._loaded[number]))
        return [math.fsum(column) for column in zip(*in_turns(world().gather(own)), strict=True)]

    def _micro_batch(self, number: int) -> Batch:
        return self._loaded.pop(number, None) or self._loader.load(self._parts[number], self._run.state.epoch)

    def _gather_from_ranks(self, update: Update, own: list[MicroBatchResult]) -> list[MicroBatchResult]:
        """Return the results of every rank's micro-batches, in the batch's order."""
        codec = StatisticsCodec(self._run.model, update.objective.loss_module)
        by_rank = world().gather([(*result[:-1], codec.encode(result.statistics)) for result in own])
        return [
            MicroBatchResult(share, loss, tallies, codec.decode(statistics))
            for share, loss, tallies, statistics in in_turns(by_rank)
        ]

    def _forward_and_backward(self, update: Update, number: int, total: GradientSum | None = None) -> MicroBatchResult:
        """Run the micro-batch with this number. Its gradients go to `total` if there is one, or else to `.grad`."""
        run, objective = self._run, update.objective
        batch = self._micro_batch(number)
        if update is not run.updates[-1]:
            self._loaded[number] = batch
        if observers.active:
            _announce_batch(batch)
        with drawing_from(self._generator(update, number)), collecting() as statistics, enable_grad():
            loss, weight, tallies = objective.measure(batch, self._denominators)
            assert loss is not None
            if observers.active:
                observers.announce("the loss", loss)
            if not loss.requires_grad:
                raise InputError(
                    "the loss depends on no trainable parameter; are all layers frozen, or is it detached?"
                )
            share = 1.0 if objective.is_sum else weight
            if weight:
                with guarding("a gradient hook in {}", run.model):
                    scaled = loss if run.scaler is None else run.scaler.scale(loss)
                    if total is None:
                        scaled.backward()
                    else:
                        total.backward(scaled, share)
        return MicroBatchResult(share, loss.item() if weight else 0.0, tallies, statistics)

    def _note_overflow(self, update: Update) -> None:
        """Lower the loss scale, and end the run if that has stopped helping."""
        scaler = self._run.scaler
        assert scaler is not None
        scaler.update(False)
        if scaler.overflows_at_floor >= (_PATIENCE_AT_FLOOR if scaler.config.dynamic else _PATIENCE_WHEN_STATIC):
            raise non_finite.keeps_overflowing(self._run.state, scaler, self._first_not_finite(update))

    def _first_not_finite(self, update: Update) -> str | None:
        """Run the batch again, watching every layer, and name the first place whose values are not finite."""
        for number in range(len(self._parts)):
            self._run.model.zero_grad()
            with observers.observing(Watch(self._run.model)) as watch:
                self._forward_and_backward(update, number)
            if place := watch.first_not_finite():
                return place
        return None


def _announce_batch(batch: Batch) -> None:
    """Show each tensor of the batch to the observers, under a label such as "the batch's inputs[image]"."""
    for (column, *keys), tensor in leaves_by_path(batch).items():
        if tensor is not None:
            part = Batch._fields[int(column)]
            observers.announce(f"the batch's {part}" + "".join(f"[{key}]" for key in keys), tensor)
