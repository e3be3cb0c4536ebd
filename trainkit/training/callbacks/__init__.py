"""Code that runs at set points of `fit`. Users import it from `trainkit.callbacks`."""

from trainkit.training.callbacks.base import Callback, EarlyStopping

__all__ = ["Callback", "EarlyStopping"]
