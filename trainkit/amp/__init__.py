"""This package holds mixed precision and loss scaling."""

from trainkit.amp.policy import Precision
from trainkit.amp.scaler import GradientScaler, GradientScaling
from trainkit.amp.stats import MixedPrecisionStats, PrecisionMode
from trainkit.core.precision import autocast

__all__ = ["GradientScaler", "GradientScaling", "MixedPrecisionStats", "Precision", "PrecisionMode", "autocast"]
