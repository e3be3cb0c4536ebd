"""One step: a batch's micro-batches forward and backward, then the update."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from trainkit.core.determinism import guarding
from trainkit.core.dtypes import NDArray
from trainkit.core.random import Generator, drawing_from
from trainkit.core.running_statistics import RunningUpdate, collecting
from trainkit.core.tape import enable_grad
from trainkit.core.tensor import Tensor
from trainkit.data.loader import Loader, pieces
from trainkit.diagnostics import non_finite
from trainkit.diagnostics.layer_values import Watch
from trainkit.distributed import world
from trainkit.distributed.turns import in_turns
from trainkit.errors import InputError
from trainkit.nn.utils import clip_grad_norm_
from trainkit.ops import gradients
from trainkit.tasks.metrics import Totals
from trainkit.training.ranks import UpdateCodec
from trainkit.training.settings import FitPlan

if TYPE_CHECKING:
    from trainkit.distributed.gradient_sum import GradientSum
    from trainkit.training.trainer import Trainer

_PATIENCE_AT_FLOOR, _PATIENCE_WHEN_STATIC = 10, 50  # overflows in a row


class Contribution(NamedTuple):
    """What a micro-batch leaves, beside its gradients."""

    share: float
    loss: float
    tallies: dict[str, Any]
    updates: list[RunningUpdate]


class Stepper:
    def __init__(self, trainer: Trainer, loader: Loader, plan: FitPlan) -> None:
        self._trainer, self._loader, self._plan = trainer, loader, plan
        self._model_parameters = list(trainer.model.parameters())

    def step(self, indices: NDArray) -> Totals | None:
        """Train on these samples. If the scaler finds an overflow, nothing else changes and the result is None."""
        trainer, parts = self._trainer, pieces(indices, self._plan.micro_batch_size)
        parameters = trainer.optimizer._parameters()
        for parameter in *parameters, *self._model_parameters:
            parameter.grad = None
        contributions = self._gradients(parts, parameters)
        if not self._healthy(parts, contributions):
            return None
        if self._plan.clip_grad_norm is not None:
            clip_grad_norm_(parameters, self._plan.clip_grad_norm)
        with trainer.schedule.updating(trainer.optimizer), drawing_from(self._generator("update")):
            trainer.optimizer.step()
        totals = Totals()
        for contribution in contributions:
            totals.add(contribution.tallies)
            for update in contribution.updates:
                update.commit()
        return totals

    def _generator(self, *purpose: int | str) -> Generator:
        return Generator(self._trainer.seed, "step", self._trainer.state.step, *purpose)

    def _gradients(self, parts: list[NDArray], parameters: list[Tensor]) -> list[Contribution]:
        """Leave in `.grad` the mean of the micro-batches' gradients, added in order and weighted by their shares."""
        ranks = world()
        if len(parts) == ranks.size == 1:
            return [self.forward_and_backward(0, parts[0])]
        total, own = ranks.gradient_sum(parameters, len(parts)), []
        for first in range(0, len(parts), ranks.size):
            number, share = first + ranks.rank, 1.0
            if number < len(parts):
                own.append(self.forward_and_backward(number, parts[number], total))
                share = own[-1].share
            total.add(share)
        total.finish()
        contributions = own if ranks.size == 1 else self._of_all_ranks(own)
        whole = math.fsum(contribution.share for contribution in contributions)
        if len(parts) == 1:  # as in one process, which needs no sum for it
            for parameter in parameters:
                parameter.grad = None if parameter.grad is None else parameter.grad.to(parameter.dtype)
        elif whole and not self._trainer._objective.is_sum:
            gradients.scale_in_place(gradients.dense_gradients(parameters), 1 / whole)
        return contributions

    def _of_all_ranks(self, own: list[Contribution]) -> list[Contribution]:
        codec = UpdateCodec(self._trainer.model, self._trainer.loss)
        sent = [(*item[:-1], [codec.encode(update) for update in item.updates]) for item in own]
        return [
            Contribution(share, loss, tallies, [codec.decode(update) for update in updates])
            for share, loss, tallies, updates in in_turns(world().gather(sent))
        ]

    def forward_and_backward(self, number: int, indices: NDArray, total: GradientSum | None = None) -> Contribution:
        trainer, objective = self._trainer, self._trainer._objective
        batch = self._loader.load(indices, trainer.state.epoch)
        with drawing_from(self._generator(number)), collecting() as updates, enable_grad():
            loss, weight, tallies = objective.measure(batch)
            assert loss is not None
            if not loss.requires_grad:
                raise InputError(
                    "the loss depends on no trainable parameter; are all layers frozen, or is it detached?"
                )
            share = 1.0 if objective.is_sum else weight
            if weight:
                with guarding("a gradient hook in {}", trainer.model):
                    scaled = loss if trainer.scaler is None else trainer.scaler.scale(loss)
                    if total is None:
                        scaled.backward()
                    else:
                        total.backward(scaled, share)
        return Contribution(share, loss.item() if weight else 0.0, tallies, updates)

    def _healthy(self, parts: list[NDArray], contributions: list[Contribution]) -> bool:
        trainer, scaler = self._trainer, self._trainer.scaler
        bad_loss = next((item.loss for item in contributions if not math.isfinite(item.loss)), None)
        if scaler is None:
            if bad_loss is not None:
                raise non_finite.diverged(trainer, f"the loss became {bad_loss}", self._first_not_finite(parts))
            return True
        healthy = bad_loss is None and scaler.unscale_gradients(trainer.optimizer)
        scaler.update(healthy)
        if scaler.overflows_at_floor >= (_PATIENCE_AT_FLOOR if scaler.config.dynamic else _PATIENCE_WHEN_STATIC):
            raise non_finite.keeps_overflowing(trainer, scaler, self._first_not_finite(parts))
        return healthy

    def _first_not_finite(self, parts: list[NDArray]) -> str | None:
        """Run the batch again, watching every layer."""
        for number, part in enumerate(parts):
            self._trainer.model.zero_grad()
            with Watch(self._trainer.model) as watch:
                self.forward_and_backward(number, part)
            if place := watch.first_not_finite():
                return place
        return None
