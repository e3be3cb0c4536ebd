"""Apple's GPUs are never available."""

from trainkit.compat.accelerator import is_available

__all__ = ["is_available", "is_built"]

is_built = is_available
