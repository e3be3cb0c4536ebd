"""CUDA is never available. As in PyTorch without a GPU, seeding it is allowed and does nothing."""

from trainkit.compat.accelerator import device_count, is_available

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "manual_seed_all"]


def manual_seed(seed: int) -> None:
    """Leaves the CPU's generator alone, which `tk.manual_seed` seeds."""


def empty_cache() -> None:
    """No device, so no cache."""


manual_seed_all = manual_seed
