"""CUDA is never available. Scripts may still seed it, wait for it and ask about its memory, which does nothing."""

from typing import Any

from trainkit.compat.accelerator import device_count, is_available, synchronize
from trainkit.compat.cuda import amp

__all__ = [
    "amp",
    "device_count",
    "empty_cache",
    "get_rng_state_all",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "set_rng_state_all",
    "synchronize",
]


def manual_seed(seed: int) -> None:
    """Do nothing. The CPU's generator is seeded by `tk.manual_seed`."""


def get_rng_state_all() -> list[Any]:
    """Return the state of each GPU's generator, which is an empty list."""
    return []


def set_rng_state_all(new_states: Any) -> None:
    """Do nothing, since no GPU has a generator."""


def empty_cache() -> None:
    """Do nothing, since there is no device that could have a cache."""


def memory_allocated(device: Any = None) -> int:
    """Return 0, the number of bytes in use on GPUs."""
    return 0


def reset_peak_memory_stats(device: Any = None) -> None:
    """Do nothing, since no GPU's memory is counted."""


manual_seed_all = manual_seed
is_bf16_supported = is_initialized = is_available
max_memory_allocated = max_memory_reserved = memory_reserved = memory_allocated
