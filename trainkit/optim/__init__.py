"""Optimizers and learning-rate schedules, with the names and arguments of torch.optim."""

from trainkit.optim import lr_scheduler
from trainkit.optim.lr_scheduler import (
    ConstantLR,
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    LRScheduler,
    MultiStepLR,
    OneCycleLR,
    ReduceLROnPlateau,
    SequentialLR,
    StepLR,
)
from trainkit.optim.optimizer import Optimizer
from trainkit.optim.rules import SGD, Adadelta, Adam, AdamW, RMSprop

__all__ = [
    "SGD",
    "Adadelta",
    "Adam",
    "AdamW",
    "ConstantLR",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "OneCycleLR",
    "Optimizer",
    "RMSprop",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
    "lr_scheduler",
]
