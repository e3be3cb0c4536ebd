"""Ops of your own, and gradients by chosen tensors."""

from trainkit.core.tape import enable_grad, no_grad, set_grad_enabled
from trainkit.ops.anomalies import detect_anomaly, set_detect_anomaly
from trainkit.ops.autograd import Function, backward, grad
from trainkit.ops.legacy import Variable

__all__ = [
    "Function",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "grad",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]
