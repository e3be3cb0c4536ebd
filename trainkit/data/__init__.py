"""Data sets and transforms."""

from trainkit.data.opening import load
from trainkit.data.sources import Arrays
from trainkit.data.table_reading import read_table
from trainkit.data.transforms import CenterCrop, Normalize, RandomCrop, RandomHorizontalFlip, RandomVerticalFlip

__all__ = [
    "Arrays",
    "CenterCrop",
    "Normalize",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomVerticalFlip",
    "load",
    "read_table",
]
