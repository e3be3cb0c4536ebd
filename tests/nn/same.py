"""Comparing to the bit."""

import numpy as np


def bits(tensor):
    return tuple(tensor.shape), tensor.dtype, np.ascontiguousarray(tensor.numpy()).tobytes()


def state_bits(module):
    return {key: bits(value) for key, value in module.state_dict().items()}


def gradient_bits(module):
    return {name: bits(parameter.grad) for name, parameter in module.named_parameters()}
