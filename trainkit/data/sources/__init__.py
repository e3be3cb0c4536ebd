"""Data sets as the loader sees them: a length, and columns of values for any samples."""

from trainkit.data.sources.arrays import Arrays
from trainkit.data.sources.base import Column, Position, Source, Subset
from trainkit.data.sources.samples import Samples, batched

__all__ = ["Arrays", "Column", "Position", "Samples", "Source", "Subset", "batched"]
