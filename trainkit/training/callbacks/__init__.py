"""Code that runs at set points of `fit`. Users import it from `trainkit.callbacks`."""

from trainkit.run.callbacks import Callback
from trainkit.training.callbacks.early_stopping import EarlyStopping

__all__ = ["Callback", "EarlyStopping"]
