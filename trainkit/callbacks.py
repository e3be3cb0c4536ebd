"""Callbacks for `Trainer`."""

from trainkit.training.averaging import EMA
from trainkit.training.callbacks import Callback, EarlyStopping
from trainkit.training.tensorboard import TensorBoard

__all__ = ["EMA", "Callback", "EarlyStopping", "TensorBoard"]
