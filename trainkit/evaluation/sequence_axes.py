"""This module notices a layer that reads a batch as one sequence, since PyTorch's layers take the length first.

The shapes fit either way, so the model would train, and mix its samples.
"""

from typing import Any

from trainkit.core.observers import Observer
from trainkit.core.tensor import Tensor
from trainkit.nn.attention import MultiheadAttention
from trainkit.nn.recurrent import RNNBase
from trainkit.support.notices import warn


class SequenceAxisWatch(Observer):
    """Warns, once, of a layer that takes the length first and gets a batch of `samples` first."""

    needs_every_layer = False

    def __init__(self, samples: int) -> None:
        self._samples, self._has_warned = samples, False

    def module_entered(self, module: Any, args: tuple[Any, ...]) -> None:
        has_usual_forward = type(module).forward in (RNNBase.forward, MultiheadAttention.forward)
        if self._has_warned or not has_usual_forward or module.batch_first:
            return
        shape = args[0].shape if args and isinstance(args[0], Tensor) else ()
        if len(shape) == 3 and shape[0] == self._samples != shape[1]:
            self._has_warned = True
            warn(
                f"{type(module).__name__} takes (length, N, features), and seems to get (N, {shape[1]}, {shape[2]}). "
                "It then runs across the samples of a batch, and not along each sequence. "
                "Give batch_first=True to each recurrent, attention or Transformer layer."
            )
