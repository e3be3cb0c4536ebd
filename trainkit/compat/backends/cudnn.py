"""cuDNN is never available. As in PyTorch on a CPU, its switches can be set and have no effect."""

from trainkit.compat.accelerator import is_available

__all__ = ["benchmark", "deterministic", "enabled", "is_available"]

benchmark, deterministic, enabled = False, False, True
