"""Intel's GPUs are never available."""

from trainkit.compat.accelerator import device_count, is_available

__all__ = ["device_count", "is_available"]
