"""Callbacks for `Trainer`."""

from trainkit.training.callbacks.averaging import EMA
from trainkit.training.callbacks.base import Callback, EarlyStopping
from trainkit.training.callbacks.tensorboard import TensorBoard

__all__ = ["EMA", "Callback", "EarlyStopping", "TensorBoard"]
