"""cuDNN is never available. As in PyTorch on a CPU, its switches can be set and have no effect."""

from trainkit.compat.accelerator import is_available

__all__ = ["allow_tf32", "benchmark", "deterministic", "enabled", "is_available", "version"]

allow_tf32, benchmark, deterministic, enabled = True, False, False, True


def version() -> None:
    """Return None, since there is no cuDNN."""
