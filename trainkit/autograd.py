"""Ops of your own, and gradients by chosen tensors."""

from trainkit.ops.autograd import Function, backward, grad
from trainkit.ops.legacy import Variable

__all__ = ["Function", "Variable", "backward", "grad"]
