"""Transforms for data sets, with the names and arguments of torchvision.transforms."""

from trainkit.data.transforms import *  # noqa: F403
from trainkit.data.transforms import __all__ as __all__
