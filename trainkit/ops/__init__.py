"""Differentiable functions of tensors. They check their arguments, and importing them completes `Tensor`."""

from trainkit.ops import operators as operators
from trainkit.ops import spellings as spellings
