"""Data sets and transforms."""

from trainkit.data.kinds.images.folders import ImageFiles, ImageFolder
from trainkit.data.kinds.tables.reading import read_table
from trainkit.data.opening import load
from trainkit.data.sources import Arrays
from trainkit.data.transforms.base import CenterCrop, Normalize, RandomCrop, RandomHorizontalFlip, RandomVerticalFlip
from trainkit.data.transforms.colour import ColorJitter
from trainkit.data.transforms.resizing import RandomResizedCrop, Resize

__all__ = [
    "Arrays",
    "CenterCrop",
    "ColorJitter",
    "ImageFiles",
    "ImageFolder",
    "Normalize",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "load",
    "read_table",
]
