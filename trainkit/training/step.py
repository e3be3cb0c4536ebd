"""One training step: each of the run's updates goes forward and backward over the batch, then moves its weights."""

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from trainkit.core import journal, observers
from trainkit.core.determinism import guarding
from trainkit.core.dtypes import NDArray
from trainkit.core.random import Generator, drawing_from
from trainkit.core.running_statistics import RunningUpdate, collecting
from trainkit.core.tape import enable_grad
from trainkit.core.tensor import Tensor
from trainkit.data.batch import Batch
from trainkit.data.loader import Loader
from trainkit.data.order import pieces
from trainkit.data.transforms.mixing.in_training import mixing_in
from trainkit.diagnostics import non_finite
from trainkit.diagnostics.layer_values import Watch
from trainkit.distributed import world
from trainkit.distributed.gradient_sum import GradientSum
from trainkit.distributed.turns import in_turns, own_turns
from trainkit.errors import InputError
from trainkit.evaluation.objective import Objective
from trainkit.nn.utils import clip_grad_norm_
from trainkit.ops import gradients
from trainkit.optim.closures import closure_argument, make_closure
from trainkit.run.record import Run, Update
from trainkit.run.settings import FitPlan
from trainkit.support.nested import leaves_by_path
from trainkit.tasks.metrics import Totals
from trainkit.training.ranks import StatisticsCodec
from trainkit.training.weighting import with_class_weights

_PATIENCE_AT_FLOOR, _PATIENCE_WHEN_STATIC = 10, 50  # overflows in a row


class MicroBatchResult(NamedTuple):
    """What one micro-batch's forward and backward pass gives, beside its gradients."""

    share: float  # the weight of its gradients among the other micro-batches'
    loss: float
    tallies: dict[str, Any]
    statistics: list[RunningUpdate]  # changes to BatchNorm's statistics, held back until the update succeeds


class Stage(NamedTuple):
    """One forward and backward pass over the batch, and the updates that apply its gradients. Most steps have one."""

    name: str
    objective: Objective
    updates: list[Update]

    def parameters(self) -> list[Tensor]:
        """Return the parameters that the updates train."""
        return [parameter for update in self.updates for parameter in update.optimizer._parameters()]


class TrainingStep:
    """Takes the steps of one call of `fit`, with micro-batches, loss scaling and ranks."""

    def __init__(self, run: Run, loader: Loader, plan: FitPlan) -> None:
        self._run, self._loader, self._plan = run, loader, plan
        self.mixing = mixing_in(run.augment)
        self._model_parameters = list(run.model.parameters())
        self._scaler = run.scaler  # the one in use, which is a copy during a closure
        self._parts: list[NDArray] = []  # the sample numbers of each micro-batch of the current step
        self._parts_to_load: list[NDArray] = []
        self._loaded: dict[int, Batch] = {}  # the micro-batches that this step will need again
        self._denominators: list[float] | None = None  # of the whole batch, if the update has several losses

    def parts_to_load(self, parts: list[NDArray]) -> list[NDArray]:
        """Return the numbers of the samples that each of a batch's micro-batches needs."""
        return parts if self.mixing is None else self.mixing.with_partners(parts)

    def take(self, indices: NDArray) -> Totals | None:
        """Train on the samples with these numbers, and return the tallies of the scores.

        If the scaler finds an overflow, that update and those after it change nothing, and the result is None.
        """
        run, totals = self._run, Totals()
        self._parts, self._loaded, self._scaler = pieces(indices, self._plan.micro_batch_size), {}, run.scaler
        self._parts_to_load = self.parts_to_load(self._parts)
        for name, objective in run.objectives.items():
            updates = [update for update in run.updates if update.objective is objective]
            if not self._apply(Stage(name, objective, updates), totals):
                return None
        if run.scaler is not None:
            run.scaler.update(True)
        return totals

    def _apply(self, stage: Stage, totals: Totals) -> bool:
        """Carry out a stage's updates and add its tallies to `totals`. Return False if an overflow left it out."""
        results, is_sound = self._prepare_gradients(stage)
        if not is_sound:
            self._refuse_or_back_off(stage, results)
            return False
        for update in stage.updates:
            with update.schedule.updating(update.optimizer), drawing_from(self._generator(update.name, "update")):
                if argument := closure_argument(update.optimizer):
                    update.optimizer.step(**{argument: self._closure(stage, results)})
                else:
                    update.optimizer.step()
        for _, _, tallies, statistics in results:
            totals.add({f"{stage.name}/{key}": tallies[key] for key in tallies} if stage.name else tallies)
            for change in statistics:
                change.commit()
        return True

    def _prepare_gradients(self, stage: Stage) -> tuple[list[MicroBatchResult], bool]:
        """Leave the batch's gradients in `.grad`, unscaled and clipped. Also say whether the values stayed finite."""
        parameters, scaler = stage.parameters(), self._scaler
        for parameter in *parameters, *self._model_parameters:
            parameter.grad = None
        results = self._compute_gradients(stage, parameters)
        is_sound = all(math.isfinite(result.loss) for result in results)
        if is_sound and scaler is not None:
            is_sound = all(scaler.unscale_gradients(update.optimizer) for update in stage.updates)
        if is_sound and self._plan.clip_grad_norm is not None:
            clip_grad_norm_(parameters, self._plan.clip_grad_norm)
        return results, is_sound

    def _closure(self, stage: Stage, results: list[MicroBatchResult]) -> Callable[[], Tensor]:
        """Return a closure that runs the batch again, with the same random numbers. Only the first pass is scored."""

        def compute() -> Tensor:
            # The optimizer's step has begun and cannot be skipped, so after an overflow the pass runs at lower scales.
            scaler = self._scaler = copy.copy(self._run.scaler)
            results, is_sound = self._prepare_gradients(stage)
            while not is_sound and scaler is not None and not scaler.overflows_at_floor:
                scaler.update(False)
                results, is_sound = self._prepare_gradients(stage)
            self._scaler = self._run.scaler
            return _batch_loss(stage.objective, results)

        return make_closure(stage.parameters(), _batch_loss(stage.objective, results), compute)

    def _generator(self, name: str, purpose: int | str) -> Generator:
        """Return the random stream of a micro-batch, by its number, or of an optimizer. The keys are file format."""
        key = (name, purpose) if name else (purpose,)
        return Generator(self._run.seed, "step", self._run.state.step, *key)

    def _compute_gradients(self, stage: Stage, parameters: list[Tensor]) -> list[MicroBatchResult]:
        """Leave in `.grad` the mean of the micro-batches' gradients, added in order and weighted by their shares."""
        ranks, count = world(), len(self._parts)
        needs_totals = count > 1 and stage.objective.has_several_losses
        self._denominators = self._whole_denominators(stage) if needs_totals else None
        if count == ranks.size == 1:
            return [self._forward_and_backward(stage, 0)]
        total, own = ranks.gradient_sum(parameters, count), []
        for first in range(0, count, ranks.size):
            number, share = first + ranks.rank, 1.0
            if number < count:
                with journal.apart():
                    own.append(self._forward_and_backward(stage, number, total))
                share = own[-1].share
            total.add(share)
        total.finish()
        results = own if ranks.size == 1 else self._gather_from_ranks(stage, own)
        whole = math.fsum(result.share for result in results)
        if count == 1:  # as in one process, which needs no sum for it
            for parameter in parameters:
                parameter.grad = None if parameter.grad is None else parameter.grad.to(parameter.dtype)
        elif whole and not stage.objective.is_sum:
            gradients.scale_in_place(gradients.dense_gradients(parameters), 1 / whole)
        return results

    def _whole_denominators(self, stage: Stage) -> list[float]:
        """Return each loss's denominator over the whole batch. One share for a micro-batch cannot suit them all."""
        own = []
        for number in own_turns(list(range(len(self._parts)))):
            self._loaded[number] = self._micro_batch(number)
            own.append(stage.objective.denominators(self._loaded[number]))
        return [math.fsum(column) for column in zip(*in_turns(world().gather(own)), strict=True)]

    def _micro_batch(self, number: int) -> Batch:
        if number in self._loaded:
            return self._loaded.pop(number)
        indices, state = self._parts_to_load[number], self._run.state
        batch = self._loader.load(indices, state.epoch)
        if self._plan.class_weights is not None:
            batch = with_class_weights(batch, self._plan.class_weights)
        if self.mixing is None:
            return batch
        with drawing_from(Generator(self._run.seed, "mixing", state.step)):  # the same for all micro-batches
            return self.mixing.blend(batch, len(indices))

    def _gather_from_ranks(self, stage: Stage, own: list[MicroBatchResult]) -> list[MicroBatchResult]:
        """Return the results of every rank's micro-batches, in the batch's order."""
        codec = StatisticsCodec(self._run.model, stage.objective.loss_module, *self._run.outside.values())
        by_rank = world().gather([(*result[:-1], codec.encode(result.statistics)) for result in own])
        return [
            MicroBatchResult(share, loss, tallies, codec.decode(statistics))
            for share, loss, tallies, statistics in in_turns(by_rank)
        ]

    def _forward_and_backward(self, stage: Stage, number: int, total: GradientSum | None = None) -> MicroBatchResult:
        """Run the micro-batch with this number. Its gradients go to `total` if there is one, or else to `.grad`."""
        run, objective = self._run, stage.objective
        batch = self._micro_batch(number)
        if stage.updates[-1] is not run.updates[-1]:
            self._loaded[number] = batch
        if observers.active:
            _announce_batch(batch)
        with drawing_from(self._generator(stage.name, number)), collecting() as statistics, enable_grad():
            loss, weight, tallies = objective.measure(batch, self._denominators, self._parts[number])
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
                    scaled = loss if self._scaler is None else self._scaler.scale(loss)
                    if total is None:
                        scaled.backward()
                    else:
                        total.backward(scaled, share)
        return MicroBatchResult(share, loss.item() if weight else 0.0, tallies, statistics)

    def _refuse_or_back_off(self, stage: Stage, results: list[MicroBatchResult]) -> None:
        """Answer values that are not finite: lower the loss scale, or end the run if that cannot help."""
        if (scaler := self._run.scaler) is None:
            loss = next(result.loss for result in results if not math.isfinite(result.loss))
            raise non_finite.diverged(self._run.state, f"the loss became {loss}", self._first_not_finite(stage))
        scaler.update(False)
        if scaler.overflows_at_floor >= (_PATIENCE_AT_FLOOR if scaler.config.dynamic else _PATIENCE_WHEN_STATIC):
            raise non_finite.keeps_overflowing(self._run.state, scaler, self._first_not_finite(stage))

    def _first_not_finite(self, stage: Stage) -> str | None:
        """Run the batch again, watching every layer, and name the first place whose values are not finite."""
        for number in range(len(self._parts)):
            self._run.model.zero_grad()
            with observers.observing(Watch(self._run.model)) as watch:
                self._forward_and_backward(stage, number)
            if place := watch.first_not_finite():
                return place
        return None


def _announce_batch(batch: Batch) -> None:
    """Show each tensor of the batch to the observers, under a label such as "the batch's inputs[image]"."""
    for (column, *keys), tensor in leaves_by_path(batch).items():
        if isinstance(tensor, Tensor):
            part = Batch._fields[int(column)]
            observers.announce(f"the batch's {part}" + "".join(f"[{key}]" for key in keys), tensor)


def _batch_loss(objective: Objective, results: list[MicroBatchResult]) -> Tensor:
    total = math.fsum(result.loss * result.share for result in results)
    return Tensor(total if objective.is_sum else total / (math.fsum(result.share for result in results) or 1))
