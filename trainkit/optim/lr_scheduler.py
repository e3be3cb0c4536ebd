"""This module offers the learning-rate schedules under the path where PyTorch keeps them."""

from trainkit.optim.cycles import CosineAnnealingWarmRestarts, CyclicLR
from trainkit.optim.factors import ChainedScheduler, MultiplicativeLR, PolynomialLR
from trainkit.optim.one_cycle import OneCycleLR
from trainkit.optim.plateau import ReduceLROnPlateau
from trainkit.optim.schedules import (
    ConstantLR,
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    LRScheduler,
    MultiStepLR,
    SequentialLR,
    StepLR,
)

_LRScheduler = LRScheduler  # its older name, which many schedules of users' own derive from

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]
