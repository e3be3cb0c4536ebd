"""`Objective`: a model with its losses and metrics. It alone calls the model on a batch, and says what that costs."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from trainkit import nn
from trainkit.amp import Precision, autocast
from trainkit.core.determinism import guarding, name_of
from trainkit.core.dtypes import NDArray
from trainkit.core.observers import observing
from trainkit.core.tape import enable_grad, no_grad
from trainkit.core.tensor import Tensor
from trainkit.data.batch import Batch
from trainkit.data.batch_form import TARGET_NAMES, BatchForm
from trainkit.data.sources import Source
from trainkit.data.sources.class_numbers import take_names_as_labels
from trainkit.data.transforms.views import Views, mean_of
from trainkit.errors import InputError, listing
from trainkit.evaluation import float32_outputs
from trainkit.evaluation.activations import ActivationWatch, last_layer
from trainkit.evaluation.heads import Head, is_built_in, main_output, make_heads
from trainkit.evaluation.losses import (
    blend_losses,
    call_loss,
    call_loss_on_members,
    denominator,
    is_sum,
    outputs_of_members,
)
from trainkit.evaluation.own_step import StepResult, looks_like_a_score, read_step_result
from trainkit.evaluation.training_inputs import Inputs
from trainkit.nn.margin_losses import TripletLoss
from trainkit.support.nested import Nested, call_with, is_container, leaves, map_leaves
from trainkit.support.notices import warn
from trainkit.support.signatures import signature_of
from trainkit.tasks.base import LABEL_LOSSES, count_classes
from trainkit.tasks.metrics import Totals, ratio

HELD_OUT_LOSS = "held_out_loss"  # of each training sample, under the members of an ensemble that never learn from it
_LOGGED = "logged:"  # it starts the names of the tallies of a step's own values
_COLUMNS = "epoch", "step", "lr", "skipped", "loss_scale", "skipped_steps"  # which the loop adds to the scores


class BatchResult(NamedTuple):
    """What one batch costs."""

    loss: Tensor | None
    weight: float  # what its gradient counts for among those of other micro-batches
    tallies: dict[str, Any]  # by the name of their score


class Objective:
    """`loss`, `metrics` and `loss_weights` are as `Trainer` takes them. A `step` replaces the call and the loss."""

    def __init__(
        self,
        model: nn.Module,
        loss: Nested,
        step: Callable[..., Any] | None,
        metrics: Any,
        precision: Precision,
        loss_weights: Nested = None,
        is_one_of_several: bool = False,
    ) -> None:
        self.model, self.loss, self.step, self.precision = model, loss, step, precision
        self.heads, self.loss_weights = make_heads(loss, metrics, loss_weights), loss_weights
        self.has_several_losses = is_container(loss)
        # Then the gradients of micro-batches are added as they are. Several losses are each scaled beforehand.
        self.is_sum = step is None and (self.has_several_losses or is_sum(loss))
        self.preprocessing: dict[str, Any] | None = None  # of the training set
        self.classes: list[str] | None = None
        self._labels_were_names, self._class_count = False, 0  # in the training set
        self.training_inputs: Inputs = {}
        self.warns_of_mismatches = True  # between a last activation and the loss
        self._watch: ActivationWatch | None = None  # while a first batch is measured
        self._watched_modes: set[bool] = set()
        self._is_one_of_several = is_one_of_several  # of the steps, which each use a part of the model
        self._warnings_given: set[str] = set()
        self.takes_several_inputs = _required_arguments(model.forward) > 1  # by position, so they come as a tuple
        names = self.score_names(validated=True)
        if len(set(names)) < len(names):
            raise InputError(f"each score needs a name of its own, got {listing(names, 20)}; rename an output")

    def learn_from(self, train: Source) -> None:
        """Take note of the training set's class names and preprocessing."""
        self.classes, self.preprocessing = train.classes, train.preprocessing
        self._labels_were_names = train.labels_are_names
        self._class_count = count_classes(train.targets, None) or 0

    def number_labels(self, source: Source) -> None:
        """Number the labels of further data as those of the training set were."""
        if self.classes is None:
            take_names_as_labels(source, max(self._class_count, self.heads[0].task.evidence.output_width or 0))
        elif source.labels_are_names or self._labels_were_names:  # else both sets hold places in `classes`
            source.number_classes(self.classes)

    @functools.cached_property
    def loss_module(self) -> nn.Module | None:
        """The losses that are modules, as one module, since they may hold weights that a checkpoint must keep."""
        if not self.has_several_losses:
            return self.loss if isinstance(self.loss, nn.Module) else None
        return nn.ModuleList([head.loss for head in self.heads if isinstance(head.loss, nn.Module)])

    @property
    def tuple_columns(self) -> list[int]:
        """The places of the columns in which a tuple is several things, and not one array: 0 for x, and 1 for y."""
        has_numbered_heads = any(head.path and isinstance(head.path[0], int) for head in self.heads)
        return [place for place, is_split in enumerate([self.takes_several_inputs, has_numbered_heads]) if is_split]

    @property
    def batch_form(self) -> BatchForm:
        """What the model and the losses expect of a batch, by which a data set's samples are read."""
        scored = dict.fromkeys(head.path[0] for head in self.heads if head.path and isinstance(head.path[0], str))
        form = BatchForm(self.tuple_columns, scored=tuple(scored), has_step=self.step is not None)
        return form.with_arguments_of(self.model.forward)

    def inputs_alone(self, data: Any) -> Any:
        """Mark a tuple of arrays that is given to `predict` as the model's several inputs, lest it pass for (x, y)."""
        are_inputs = self.takes_several_inputs and isinstance(data, tuple) and data and not is_container(data[0])
        return (data,) if are_inputs else data

    def forward(self, inputs: Nested) -> Nested:
        """Call the model. Outside training, samples that overflow float16 are computed again in float32."""
        with self.precision.computing(), guarding("a hook or function in {}", self.model):
            output = call_with(self.model, inputs)
        output = float32_outputs.in_float32(output)
        if self._may_overflow() and float32_outputs.has_overflowed(output):
            return float32_outputs.repaired(output, call_with(self.model, inputs), len(leaves(inputs)[0]))
        return output

    def forward_on_views(self, inputs: Nested, views: Views | None) -> Nested:
        """Return the mean of the model's outputs for these views. The inputs come from `Loader.for_views`."""
        if views is None:
            return self.forward(inputs)
        outputs = list(views.outputs(self.forward, inputs))
        mean = mean_of(outputs)
        if self._watch is not None:
            map_leaves(self._watch.note_mean, mean, outputs[0])
        return mean

    def predicted(self, output: Nested) -> Nested:
        """Return what `predict` gives of an output: all of it, but of a tuple with no loss for each only the first."""
        return output if isinstance(output, dict) or any(head.path for head in self.heads) else main_output(output)

    def measure(
        self,
        batch: Batch,
        denominators: Sequence[float] | None = None,
        sample_numbers: NDArray | None = None,
        views: Views | None = None,
    ) -> BatchResult:
        """Return the batch's loss and tallies.

        If the batch is a micro-batch and there are several losses, `denominators` has those of the whole batch.
        `sample_numbers` are the samples' places in the training data, by which an ensemble's members hold some out.
        Outside training, the mean of the outputs for the `views` is scored.
        """
        mode = self.step is not None and self.model.training  # a step may show its output in one mode alone
        if mode in self._watched_modes:
            return self._measure(batch, denominators, sample_numbers, views)
        try:
            with observing(ActivationWatch(self.model)) as self._watch:
                result = self._measure(batch, denominators, sample_numbers, views)
            for message in self._watch.mismatches if self.warns_of_mismatches else ():
                self._warn_once(message, message)
        finally:
            self._watch = None
        self._watched_modes.add(mode)
        return result

    def refuse_views_for_step(self, views: Views | None) -> None:
        """Refuse to score views if there is a step, which would not apply them."""
        if views is not None and self.step is not None:
            raise InputError(
                f"the step {name_of(self.step)} calls the model itself, so its scores cannot be averaged over the "
                f"views {views.name!r}; choose 'none'"
            )

    def watch_again(self) -> None:
        """Have the next batch show which activation each output comes from, as the heads' tasks are new."""
        self._watched_modes = set()

    def _measure(
        self, batch: Batch, denominators: Sequence[float] | None, sample_numbers: NDArray | None, views: Views | None
    ) -> BatchResult:
        if self.step is not None:
            self.refuse_views_for_step(views)
            return self._measure_with_step(self.step, batch)
        if self.model.training and self._trains_each_member and isinstance(batch.inputs, Tensor):
            return self._measure_members(batch, sample_numbers)
        output = self.forward_on_views(batch.inputs, views)
        loss: Tensor | None = None
        weight, terms, tallies = 0.0, [], {}
        for place, head in enumerate(self.heads):
            if head.loss is not None:
                loss, weight = self._call_loss(head, head.output_for_loss(output), batch)
                tallies[head.score_name("loss")] = _loss_tally(loss, weight, is_sum(head.loss))
                if self.has_several_losses and weight:
                    share = 1.0 if denominators is None or is_sum(head.loss) else weight / denominators[place]
                    terms.append(loss * (head.loss_weight * share))
        if terms:
            loss, weight = sum(terms[1:], terms[0]), 1.0
        return BatchResult(loss, weight, tallies | self._tally_metrics(output, batch))

    def _call_loss(self, head: Head, output: Nested, batch: Batch) -> tuple[Tensor, float]:
        parts = [
            (share, *call_loss(head.loss, output, self._target(head, labelled), labelled.weights))
            for share, labelled in batch.by_share()
        ]
        return parts[0][1:] if len(parts) == 1 else blend_losses(parts, is_sum(head.loss))

    @functools.cached_property
    def _trains_each_member(self) -> bool:
        """Whether the model is an ensemble. A loss on its mean would let the members cancel each other's errors."""
        if not getattr(self.model, "_is_ensemble", False) or self.loss is None or self.has_several_losses:
            return False
        return "each_member" in signature_of(self.model.forward).parameters  # which a subclass may have left out

    @property
    def _holds_out(self) -> bool:
        return self._trains_each_member and self.step is None and holds_rows_out(self.model)

    def _measure_members(self, batch: Batch, sample_numbers: NDArray | None) -> BatchResult:
        """Return the mean of the members' own losses, and the metrics of the ensemble."""
        ensemble: Any = self.model
        with self.precision.computing(), guarding("a hook or function in {}", ensemble):
            outputs = ensemble(batch.inputs, each_member=True)
        outputs, head = float32_outputs.in_float32(outputs), self.heads[0]
        target, held = self._target(head, batch), {}
        learners = np.arange(len(outputs))[:, None].repeat(batch.size, 1)
        if self._holds_out and sample_numbers is not None:
            judges, learners = ensemble.judges_and_learners(sample_numbers)
            judged = ensemble.combine(outputs_of_members(outputs.detach(), judges))
            held[HELD_OUT_LOSS] = _loss_tally(*call_loss(head.loss, judged, target, batch.weights), self.is_sum)
        loss, weight = call_loss_on_members(head.loss, outputs_of_members(outputs, learners), target, batch.weights)
        tallies = {"loss": _loss_tally(loss, weight, self.is_sum), **held}
        return BatchResult(loss, weight, tallies | self._tally_metrics(ensemble.combine(outputs.detach()), batch))

    def denominators(self, batch: Batch) -> list[float]:
        """Return what this batch counts for in the mean of each head's loss."""
        return [0.0 if head.loss is None else self._denominator(head, batch) for head in self.heads]

    def _denominator(self, head: Head, batch: Batch) -> float:
        return math.fsum(
            share * denominator(head.loss, self._target(head, labelled), labelled.weights)
            for share, labelled in batch.by_share()
        )

    def score_names(self, validated: bool) -> list[str]:
        """Return the names of the scores that a run with this objective reports."""
        names = list(self._scorers())
        return [*names, *(f"val_{name}" for name in names if name != HELD_OUT_LOSS)] if validated else names

    def scores(self, totals: Totals) -> dict[str, float]:
        """Turn summed tallies into scores by name. Of several losses, "loss" is the weighted sum."""
        scorers = self._scorers()
        scores = {name: score(totals.tallies[name]) for name, score in scorers.items() if name in totals.tallies}
        if self.step is not None:  # all other tallies are of values that it logs
            scores |= {name: ratio(tally) for name, tally in totals.tallies.items() if name.startswith(_LOGGED)}
            return {name.removeprefix(_LOGGED): score for name, score in scores.items()}
        if self.has_several_losses and scores:
            terms = [head.loss_weight * scores.get(head.score_name("loss"), 0.0) for head in self.heads]
            return {"loss": math.fsum(term for term in terms if not math.isnan(term)), **scores}
        return scores

    def _scorers(self) -> dict[str, Callable[[Any], float]]:
        losses = {head.score_name("loss"): ratio for head in self.heads if head.loss is not None}
        metrics = {head.score_name(item.name): item.score for head in self.heads for item in head.metrics}
        held_out = {HELD_OUT_LOSS: ratio} if self._holds_out else {}
        return {"loss": ratio, **held_out, **losses, **metrics}

    def _may_overflow(self) -> bool:
        return self.precision.compute_dtype == "float16" and not self.model.training

    def _target(self, head: Head, batch: Batch) -> Nested:
        """Return a head's targets. Data with none is its own target, as an autoencoder's is."""
        if isinstance(head.loss, nn.ReconstructionLoss):
            if "target" in (self.preprocessing or {}):
                raise InputError("ReconstructionLoss takes no table, as a table's model predicts a column; use a .npz")
            return batch.inputs if isinstance(batch.inputs, Tensor) else head.part_of(batch.inputs, "the inputs have")
        if type(head.loss) is nn.CTCLoss:
            raise InputError("CTCLoss needs the lengths too; call it in a function that you give the Trainer as `step`")
        if batch.targets is None and isinstance(head.loss, TripletLoss):
            return leaves(batch.inputs)[0]  # which only counts the samples
        if batch.targets is None and isinstance(head.loss, LABEL_LOSSES) and self.step is None:
            raise InputError(f"the data has no targets, which {name_of(head.loss)} needs; give (x, y), or use predict")
        return head.target_in(batch.inputs if batch.targets is None and not head.path else batch.targets)

    def _tally_metrics(self, output: Nested, batch: Batch, own_target: Nested = None) -> dict[str, Any]:
        tallies: dict[str, Any] = {}
        for head in self.heads:
            if self._watch is not None and output is not None:
                self._learn_activation(self._watch, head, output, batch)
            if head.metrics and output is not None:
                target = (
                    self._target(head, batch) if own_target is None else head.part_of(own_target, "the step returns")
                )
                with no_grad():
                    tallies |= head.tally_metrics(output, target)
        return tallies

    def _learn_activation(self, watch: ActivationWatch, head: Head, outputs: Nested, batch: Batch) -> None:
        """Tell the head's task if its output holds probabilities, and check that output against the targets."""
        if not head.metrics and head.loss is None:
            return
        output = next(iter(leaves(head.part_of(outputs, "the model returns"))), None)
        if activation := watch.activation_of(output):
            head.task.evidence = dataclasses.replace(head.task.evidence, last_layer=last_layer(self.model, activation))
        if is_built_in(head.loss) and isinstance(output, Tensor):
            known, has_class_metrics = head.task.evidence.targets, any(item.on_classes for item in head.metrics)
            targets = self._target(head, batch).numpy() if known is None else known
            watch.check_output(output, targets, head.loss, has_class_metrics)

    def _measure_with_step(self, step: Callable[..., Any], batch: Batch) -> BatchResult:
        owner = f"the step {name_of(step)}"
        result = self._call_step(step, batch, self.precision.computing())
        if self._may_overflow() and not math.isfinite(result.loss.item()):
            result = self._call_step(step, batch, autocast(enabled=False))
        output, has_metrics = result.output, any(head.metrics for head in self.heads)
        if output is None and has_metrics and not self.model.training and not self._is_one_of_several:
            with no_grad():
                output = self.forward(batch.inputs_for_metrics())
        if result.form is tuple and looks_like_a_score(result.weight, batch.size):
            self._warn_once(
                "weight",
                f"{owner} returns (loss, {result.weight:g}), and the second value is read as the loss's weight, such "
                "as a count of tokens. To log a score, return {'loss': loss, 'accuracy': accuracy}. If it is a "
                "weight, return {'loss': loss, 'weight': weight}.",
            )
        may_have_other_target = len(batch.columns()) > 2 or not result.logged.keys().isdisjoint(TARGET_NAMES)
        if has_metrics and output is not None and result.target is None and may_have_other_target:
            self._warn_once(
                "target",
                f"the metrics compare with the batch's second column. If {owner} has another target, return "
                "{'loss': loss, 'output': output, 'target': target}.",
            )
        tallies = {"loss": _loss_tally(result.loss, result.weight, False)}
        tallies |= self._tally_metrics(float32_outputs.in_float32(output), batch, result.target)
        for name, mean in result.logged.items():
            if name in _COLUMNS or name.startswith("val_") or name in self._scorers():
                raise InputError(f"{owner} logs {name!r}, which is the name of another score or column; rename it")
            tallies[_LOGGED + name] = mean * result.weight if result.weight else 0.0, result.weight
        return BatchResult(result.loss, result.weight, tallies)

    def _call_step(self, step: Callable[..., Any], batch: Batch, computing: autocast) -> StepResult:
        """Call the step. If it returns no output, take any that the model gave it for the batch's own inputs."""
        as_given = batch.as_given(inputs_alone=isinstance(self.loss, nn.ReconstructionLoss))
        first_input, outputs = leaves(batch.inputs)[0], []

        def note(module: nn.Module, inputs: tuple[Any, ...], output: Nested) -> None:
            if inputs and inputs[0] is first_input:
                outputs.append(output)

        gradients = contextlib.nullcontext() if self.model.training else _with_own_gradients(self.model)
        with self.model.register_forward_hook(note), guarding("the step {}", step), computing, gradients:
            returned = step(self.model, as_given)
        result = read_step_result(returned, batch.size, f"the step {name_of(step)}")
        return result._replace(output=outputs[0]) if result.output is None and outputs else result

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warnings_given:
            self._warnings_given.add(topic)
            warn(message)


@contextlib.contextmanager
def _with_own_gradients(model: nn.Module) -> Iterator[None]:
    """Let a step take gradients in validation, as adversarial training does, and leave the model's own as they were."""
    gradients = {parameter: parameter.grad for parameter in model.parameters()}
    for parameter in gradients:
        parameter.grad = None
    try:
        with enable_grad():
            yield
    finally:
        for parameter, gradient in gradients.items():
            parameter.grad = gradient


def holds_rows_out(model: Any) -> bool:
    """Say whether this is an ensemble whose members each leave a share of the training samples out."""
    return bool(getattr(model, "_is_ensemble", False) and model.hold_out and model.members > 1)


def _loss_tally(loss: Tensor, weight: float, is_summed: bool) -> tuple[float, float]:
    return (loss.item() * (1 if is_summed else weight) if weight else 0.0), weight


def _required_arguments(function: Callable[..., Any]) -> int:
    parameters = signature_of(function).parameters.values()
    positional = [item for item in parameters if item.kind in (item.POSITIONAL_ONLY, item.POSITIONAL_OR_KEYWORD)]
    return sum(item.default is item.empty for item in positional)
