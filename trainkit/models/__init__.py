"""Ready-made models."""

from trainkit.models.alexnet import AlexNet
from trainkit.models.lenet import LeNet

__all__ = ["AlexNet", "LeNet"]
