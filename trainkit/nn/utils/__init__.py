"""This package holds the helpers of torch.nn.utils."""

from trainkit.nn.utils import rnn
from trainkit.nn.utils.clipping import clip_grad_norm_, clip_grad_value_
from trainkit.nn.utils.reparametrizing import remove_spectral_norm, remove_weight_norm, spectral_norm, weight_norm
from trainkit.nn.utils.vectors import parameters_to_vector, vector_to_parameters

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "remove_spectral_norm",
    "remove_weight_norm",
    "rnn",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]
