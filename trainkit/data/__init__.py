"""Data sets and transforms."""

from trainkit.data.colour import ColorJitter
from trainkit.data.images import ImageFiles, ImageFolder
from trainkit.data.opening import load
from trainkit.data.resizing import RandomResizedCrop, Resize
from trainkit.data.sources import Arrays
from trainkit.data.table_reading import read_table
from trainkit.data.transforms import CenterCrop, Normalize, RandomCrop, RandomHorizontalFlip, RandomVerticalFlip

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
