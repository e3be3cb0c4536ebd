"""Finding the activation that a model's output comes from, and the losses that it does not suit.

Ops are watched as they run, so a layer and a function count alike, and so do a loss and a step of the user's own.
"""

from typing import Any

import numpy as np

from trainkit import nn
from trainkit.core.dtypes import NDArray
from trainkit.core.observers import Observer
from trainkit.core.tape import PassesGradient
from trainkit.core.tensor import Tensor
from trainkit.ops.activation import ReLU, Sigmoid, Softmax, Tanh
from trainkit.ops.indexing import Index
from trainkit.ops.loss import BinaryCrossEntropy, NegativeLogLikelihood
from trainkit.ops.pointwise import Exp, Where
from trainkit.ops.shape import Concatenate, Permute, Reshape, Split
from trainkit.support.nested import leaves
from trainkit.tasks.base import QUANTITY_LOSSES, are_zeros_and_ones
from trainkit.tasks.metrics.class_scores import is_yes_or_no

SIGMOID, SOFTMAX, _LOG_SOFTMAX = "Sigmoid", "Softmax", "LogSoftmax"  # checkpoints hold the first two
_TANH, _RELU = "Tanh", "ReLU"
_REACHES = {
    SIGMOID: (0, 1, "0 to 1"),
    SOFTMAX: (0, 1, "0 to 1"),
    _LOG_SOFTMAX: (-np.inf, 0, "0 or less"),
    _TANH: (-1, 1, "-1 to 1"),
    _RELU: (0, np.inf, "0 or more"),
}
_ONE_VALUE_OPS = {Sigmoid: SIGMOID, Tanh: _TANH, ReLU: _RELU}
_RAW = "raw scores"  # an output of the model that no activation made
_KEEP_THEIR_MEANING = PassesGradient, Reshape, Permute, Index, Split  # casts and views
_TOLERANCE = 0.1


class ActivationWatch(Observer):
    """Follows each activation's result through casts and views. `mismatches` has a sentence for each wrong use."""

    needs_every_layer = False

    def __init__(self, model: nn.Module) -> None:
        self.mismatches: list[str] = []
        self._model, self._is_in_model = model, False
        self._origins: dict[int, tuple[Tensor, str]] = {}  # the tensor is held, so that no other gets its id

    def activation_of(self, tensor: Any) -> str | None:
        """Return SIGMOID or SOFTMAX if that made the tensor, which then holds probabilities."""
        ending = self._ending_of(tensor)
        return ending if ending in (SIGMOID, SOFTMAX) else None

    def note_mean(self, mean: Any, part: Any) -> None:
        """Take note that `mean` is an average of outputs like `part`, so that it holds probabilities if they do."""
        if activation := self.activation_of(part):
            self._origins[id(mean)] = mean, activation

    def _ending_of(self, tensor: Any) -> str | None:
        """Return the activation that made the tensor. A change in place goes unseen, so the values must agree."""
        if (origin := self._origin_of(tensor)) not in _REACHES:
            return None
        least, most, _ = _REACHES[origin]
        return origin if ((tensor.numpy() >= least) & (tensor.numpy() <= most)).all() else None

    def check_output(self, output: Tensor, target: NDArray, loss: Any, has_class_metrics: bool) -> None:
        """Note the mismatches that no op of the loss shows, since they depend on the targets or on the metrics."""
        activation, ending = self.activation_of(output), self._ending_of(output)
        if activation == SOFTMAX and (output.numpy() == 1).all():
            self.mismatches.append(
                "the model ends in a Softmax over one value, which always gives 1, so it cannot learn. "
                "Remove it, or check its `dim`."
            )
        if isinstance(loss, nn.KLDivLoss) and (output.numpy() > _TOLERANCE).any():
            self.mismatches.append(
                "the model gives values above 0, but KLDivLoss takes log-probabilities, so the loss means nothing. "
                "End the model in a LogSoftmax over the classes."
            )
        if not isinstance(loss, QUANTITY_LOSSES):
            return
        name, low, high = type(loss).__name__, float(target.min()), float(target.max())
        least, most, reach = _REACHES[ending] if ending else (-np.inf, np.inf, "")
        if low < least - _TOLERANCE or high > most + _TOLERANCE:
            self.mismatches.append(
                f"the model ends in {ending}, which gives {reach}, but {name} compares it with targets from "
                f"{low:.3g} to {high:.3g}. Remove the final {ending}."
            )
        elif (
            not activation
            and has_class_metrics
            and are_zeros_and_ones(target)
            and is_yes_or_no(output, target.astype(np.float32))
        ):
            self.mismatches.append(
                f"{name} draws the outputs to 0 and 1, but the metrics and `predict` take any raw score above 0 for "
                "a yes. End the model in Sigmoid, or use BCEWithLogitsLoss."
            )

    def module_entered(self, module: Any, args: tuple[Any, ...]) -> None:
        self._is_in_model |= module is self._model

    def module_left(self, module: Any, output: Any) -> None:
        if module is self._model:
            self._is_in_model = False
            for leaf in leaves(output):
                if isinstance(leaf, Tensor) and not self._origin_of(leaf):
                    self._origins[id(leaf)] = leaf, self._origin_by_values(leaf)

    def _origin_by_values(self, output: Tensor) -> str:
        """Recognise a fused ReLU, or an activation in place, whose result is the latest that has an origin."""
        if isinstance(last_layer(self._model), nn.ReLU):
            return _RELU
        latest, origin = next(reversed(self._origins.values()), (None, _RAW))
        return origin if latest is not None and np.array_equal(latest.numpy(), output.numpy()) else _RAW

    def after_forward(self, op: Any, args: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        if args and self._origin_of(args[0]) and not self._is_in_model:
            self._check_use(op, args)
        if origin := self._origin_after(op, args):
            self._origins |= {id(output): (output, origin) for output in outputs}

    def _origin_of(self, tensor: Any) -> str | None:
        return self._origins.get(id(tensor), (None, None))[1]

    def _origin_after(self, op: Any, args: tuple[Any, ...]) -> str | None:
        if type(op) in _ONE_VALUE_OPS:
            return _ONE_VALUE_OPS[type(op)]
        if isinstance(op, Softmax):
            return _LOG_SOFTMAX if op.logarithm else SOFTMAX
        if isinstance(op, Concatenate | Where):  # a clamp is a Where, whose bounds are single numbers
            parts = (arg for arg in args if isinstance(arg, Tensor) and arg.ndim and arg.is_floating_point())
            origins = set(map(self._origin_of, parts))
            return origins.pop() if len(origins) == 1 else None
        if isinstance(op, Exp) and self._origin_of(args[0]) == _LOG_SOFTMAX:
            return SOFTMAX
        return self._origin_of(args[0]) if isinstance(op, _KEEP_THEIR_MEANING) else None

    def _check_use(self, op: Any, args: tuple[Any, ...]) -> None:
        scores = args[0]
        origin, activation = self._origin_of(scores), self.activation_of(scores)
        is_cross_entropy = args[-1] if isinstance(op, NegativeLogLikelihood | Softmax) else False  # it takes a log
        if is_cross_entropy and activation:
            self._note_twice_applied(activation, "CrossEntropyLoss")
        elif isinstance(op, BinaryCrossEntropy) and (activation or origin == _LOG_SOFTMAX):
            self._note_twice_applied(origin, "BCEWithLogitsLoss")
        elif isinstance(op, BinaryCrossEntropy) and self._ending_of(scores) == _RELU:
            self.mismatches.append(
                "the model ends in ReLU, but BCEWithLogitsLoss takes raw scores, which say no by going below 0. "
                "No probability can fall under 0.5; remove the final ReLU."
            )
        elif isinstance(op, NegativeLogLikelihood) and not is_cross_entropy and _are_no_logarithms(scores.numpy()):
            ending = "a LogSoftmax over another axis" if origin == _LOG_SOFTMAX else origin
            self.mismatches.append(
                f"the model ends in {ending}, but NLLLoss takes log-probabilities, so the loss means nothing. "
                "End the model in a LogSoftmax over the classes, or give its raw scores to CrossEntropyLoss."
            )

    def _note_twice_applied(self, activation: str | None, loss: str) -> None:
        self.mismatches.append(
            f"the model ends in {activation}, but {loss} takes raw scores and applies its own. "
            f"The model will learn slowly; remove the final {activation}."
        )


def lie_within_0_and_1(values: NDArray) -> bool:
    """Say whether these values could be probabilities."""
    return bool(((values >= 0) & (values <= 1)).all())


def _are_no_logarithms(scores: NDArray) -> bool:
    """Say whether the last axis surely holds no logarithms of probabilities, which would add up to 1."""
    with np.errstate(all="ignore"):
        return bool((np.abs(np.exp(scores.astype(np.float64)).sum(-1) - 1) > 0.02).any())


def last_layer(model: nn.Module, activation: str | None = None) -> Any:
    """Return a layer for the model's final `activation`, if that is known, or else the layer that ends a Sequential.

    Any other model is its own last layer.
    """
    if activation is not None:
        return nn.Sigmoid() if activation == SIGMOID else nn.Softmax(1)
    while isinstance(model, nn.Sequential) and len(model):
        model = model[-1]
    return model
