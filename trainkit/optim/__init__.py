"""This package holds the optimizers and learning-rate schedules, with the names and arguments of torch.optim."""

from trainkit.optim import lr_scheduler
from trainkit.optim.adaptive import Adagrad, Adamax, NAdam, RAdam
from trainkit.optim.algorithms import SGD, Adadelta, Adam, AdamW, RMSprop
from trainkit.optim.lr_scheduler import *  # noqa: F403
from trainkit.optim.muon import Muon
from trainkit.optim.optimizer import Optimizer

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "lr_scheduler",
]
__all__ += lr_scheduler.__all__
