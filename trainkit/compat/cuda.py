"""CUDA is never available. As in PyTorch without a GPU, seeding it is allowed and does nothing."""

from trainkit.compat.accelerator import device_count, is_available

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "manual_seed_all"]


def manual_seed(seed: int) -> None:
    """Do nothing. The CPU's generator is seeded by `tk.manual_seed`."""


def empty_cache() -> None:
    """Do nothing, since there is no device that could have a cache."""


manual_seed_all = manual_seed
