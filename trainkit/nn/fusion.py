"""Layers in a row run fused where they can, which saves passes over memory and gives the same bits.

A convolution, a Linear layer or a normalisation takes the layers that follow it into its kernel's `Epilogue`:

    product -> BatchNorm by its running statistics -> a residual -> ReLU, ReLU6 or LeakyReLU

Any of these may be missing. The two in the middle are taken only where no gradient is recorded, as in validation and
frozen layers. A max pooling takes the ReLU before it, since it then has fewer values to rectify.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from trainkit.core import observers
from trainkit.core.dtypes import Shape, float32
from trainkit.core.tape import is_grad_enabled
from trainkit.core.tensor import Tensor
from trainkit.nn.activation import LeakyReLU, ReLU, ReLU6
from trainkit.nn.conv import Conv1d, Conv2d
from trainkit.nn.linear import Linear
from trainkit.nn.module import Module
from trainkit.nn.normalization import BatchNorm1d, BatchNorm2d, BatchNorm3d, GroupNorm
from trainkit.nn.pooling import MaxPool2d
from trainkit.ops import epilogues
from trainkit.ops.epilogues import BARE, RELU, RELU6, Epilogue, Rectifier


class Join:
    """This stands among layers for a residual: it calls `add(x, shortcut())`. The shortcut runs once, when needed.

    `add` must only add two tensors of one shape, since a kernel may do that in its place.
    """

    def __init__(self, add: Callable[[Any, Any], Tensor], shortcut: Callable[[], Any]) -> None:
        self._add, self._shortcut = add, shortcut

    @functools.cached_property
    def skipped(self) -> Any:
        """This is the shortcut's output."""
        return self._shortcut()

    def __call__(self, x: Any) -> Tensor:
        return self._add(x, self.skipped)


Row = Sequence[tuple[str, Any]]
"""Layers and joins in their order, each with the name that an error gives it."""

_NORMS = frozenset({BatchNorm1d, BatchNorm2d, BatchNorm3d, GroupNorm})
_WITH_EPILOGUE = _NORMS | {Conv1d, Conv2d, Linear}
_NORM_AND_RANK: dict[Any, tuple[type, int]] = {Conv2d: (BatchNorm2d, 4), Linear: (BatchNorm1d, 2)}
_FUSABLE: list[type[Module]] = [*_WITH_EPILOGUE, ReLU, ReLU6, LeakyReLU, MaxPool2d]
_OWN_FORWARD: dict[type, Any] = {kind: kind.forward for kind in _FUSABLE}
_LOOKAHEAD = 2


def fusable_kinds(row: Row) -> list[type | None]:
    """Return each layer's class, or None if it must run by itself. More Nones follow, so that all can look ahead."""
    if observers.active and not observers.may_fuse_layers():
        return [None] * (len(row) + _LOOKAHEAD)
    return [_fusable_kind(layer) for _, layer in row] + [None] * _LOOKAHEAD


def next_step(row: Row, kinds: list[type | None], place: int, x: Any) -> tuple[int, Epilogue | None, int]:
    """Return the place of the layer that runs next on x, its epilogue if it has one, and the place to go on from."""
    if kinds[place] in _WITH_EPILOGUE:
        epilogue, end = _epilogue_at(row, kinds, place, x)
        return place, None if epilogue is BARE else epilogue, end
    if place and kinds[place] is ReLU and kinds[place + 1] is MaxPool2d:  # a first one may change the caller's x
        return place + 1, Epilogue(rectifier=RELU), place + 2
    return place, None, place + 1


def is_plain(layer: Module) -> bool:
    """Say whether calling the layer only runs its class's forward, and returns one tensor, as fusing it would."""
    own = vars(layer)
    return not (
        layer._hooks or layer._pre_hooks or layer.reparametrized or "forward" in own or own.get("return_indices")
    )


def _fusable_kind(layer: Any) -> type | None:
    kind: Any = type(layer)
    if kind in _OWN_FORWARD:
        return kind if kind.forward is _OWN_FORWARD[kind] and is_plain(layer) else None
    return Join if kind is Join else None


def _epilogue_at(row: Row, kinds: list[type | None], place: int, x: Any) -> tuple[Epilogue, int]:
    """Return what the layer at `place` can do for those after it, and the place of the first that it leaves."""
    layer, epilogue, end = row[place][1], BARE, place + 1
    norm_kind, rank = _NORM_AND_RANK.get(kinds[place], (Join, -1))
    if kinds[end] in (norm_kind, Join) and _is_bare_product(layer, x, rank):
        if kinds[end] is not Join and (norm := _stored_norm(row[end][1], len(layer.weight._array))):
            epilogue, end = norm, end + 1
        if kinds[end] is Join and _is_addable(skipped := row[end][1].skipped, layer._output_shape(x)):
            epilogue, end = epilogues.with_residual(epilogue, skipped), end + 1
    if (rectifier := _rectifier_at(row, kinds, end, layer)) is not None:
        epilogue, end = Epilogue(*epilogue[:-1], rectifier), end + 1
    return epilogue, end


def _is_bare_product(layer: Any, x: Any, rank: int) -> bool:
    """Say whether the layer gets a batch, computes in float32, and records no gradient."""
    is_batch = isinstance(x, Tensor) and x._array.ndim == rank
    return (
        is_batch
        and epilogues.is_unrecorded(x, layer.weight, layer.bias)
        and epilogues.multiplies_in_float32(x, layer.weight)
    )


def _stored_norm(norm: Any, channels: int) -> Epilogue | None:
    if norm._measures() or not epilogues.is_unrecorded(norm.weight, norm.bias) or norm.running_var is None:
        return None
    return epilogues.stored_norm((norm.running_mean, norm.running_var, norm.weight, norm.bias), norm.eps, channels)


def _is_addable(skipped: Any, shape: Shape | None) -> bool:
    is_alike = isinstance(skipped, Tensor) and skipped._array.shape == shape and skipped.dtype == float32
    return is_alike and epilogues.is_unrecorded(skipped)


def _rectifier_at(row: Row, kinds: list[type | None], place: int, before: Any) -> Rectifier | None:
    kind = kinds[place]
    if kind is LeakyReLU:
        # Alone, it lets its output be changed in place. A fused gradient allows that only where it reads the input.
        reads_input = type(before) in _NORMS and before._measures()
        return epilogues.leaky(row[place][1].negative_slope) if reads_input or not is_grad_enabled() else None
    if kind is ReLU:
        return None if kinds[place + 1] is MaxPool2d else RELU
    return RELU6 if kind is ReLU6 else None
