"""Differentiable functions of tensors. They check their arguments, and importing them completes `Tensor`."""

from trainkit.ops import legacy as legacy
from trainkit.ops import operators as operators
