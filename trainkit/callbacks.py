"""Callbacks for `Trainer`."""

from trainkit.training.averaging import EMA
from trainkit.training.callbacks import Callback, EarlyStopping

__all__ = ["EMA", "Callback", "EarlyStopping"]
