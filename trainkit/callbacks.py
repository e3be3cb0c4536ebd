"""Callbacks for `Trainer`."""

from trainkit.run.callbacks import Callback
from trainkit.training.callbacks.averaging import EMA
from trainkit.training.callbacks.early_stopping import EarlyStopping
from trainkit.training.callbacks.tensorboard import TensorBoard

__all__ = ["EMA", "Callback", "EarlyStopping", "TensorBoard"]
