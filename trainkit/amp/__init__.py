"""This package holds mixed precision and loss scaling."""

from trainkit.amp.grad_scaler import GradScaler
from trainkit.amp.policy import Precision
from trainkit.amp.scaler import GradientScaler, GradientScaling
from trainkit.amp.stats import MixedPrecisionStats, PrecisionMode
from trainkit.core.precision import autocast

__all__ = [
    "GradScaler",
    "GradientScaler",
    "GradientScaling",
    "MixedPrecisionStats",
    "Precision",
    "PrecisionMode",
    "autocast",
]
