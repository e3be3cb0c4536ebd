"""Callbacks for `Trainer`."""

from trainkit.training.callbacks import Callback, EarlyStopping

__all__ = ["Callback", "EarlyStopping"]
