"""Ops of your own, and gradients by chosen tensors."""

from trainkit.ops.autograd import Function, backward, grad

__all__ = ["Function", "backward", "grad"]
