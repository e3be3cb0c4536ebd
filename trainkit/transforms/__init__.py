"""Transforms for data sets, with the names and arguments of torchvision.transforms."""

from trainkit.data import transforms as _transforms
from trainkit.data.transforms import *  # noqa: F403
from trainkit.transforms import functional, v2

__all__ = ["functional", "v2"]
__all__ += _transforms.__all__
