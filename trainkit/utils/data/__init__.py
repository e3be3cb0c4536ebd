"""Data for hand-written loops, with the names and arguments of torch.utils.data."""

from trainkit.data.collate import default_collate
from trainkit.utils.data.datasets import ConcatDataset, Dataset, Subset, TensorDataset, random_split
from trainkit.utils.data.loader import DataLoader
from trainkit.utils.data.samplers import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "random_split",
]
