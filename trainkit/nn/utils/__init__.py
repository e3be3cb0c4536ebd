"""This package holds the helpers of torch.nn.utils."""

from trainkit.nn.utils import rnn
from trainkit.nn.utils.clipping import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_", "rnn"]
