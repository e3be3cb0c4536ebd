"""Data sets and transforms."""

from trainkit.data.kinds.images.folders import ImageFiles, ImageFolder
from trainkit.data.kinds.tables.reading import read_table
from trainkit.data.opening import load
from trainkit.data.sources import Arrays
from trainkit.data.transforms import (
    CenterCrop,
    ColorJitter,
    Grayscale,
    Normalize,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomRotation,
    RandomVerticalFlip,
    Resize,
)

__all__ = [
    "Arrays",
    "CenterCrop",
    "ColorJitter",
    "Grayscale",
    "ImageFiles",
    "ImageFolder",
    "Normalize",
    "Pad",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "load",
    "read_table",
]
