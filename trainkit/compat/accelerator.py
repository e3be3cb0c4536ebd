"""There is never an accelerator. Scripts that ask, here or in `cuda`, `mps` and `xpu`, take their CPU branch."""

from trainkit.core.tensor import Device


def is_available() -> bool:
    """Return False, since trainkit runs on the CPU only."""
    return False


def device_count() -> int:
    """Return 0, the number of accelerators."""
    return 0


def current_accelerator(check_available: bool = False) -> Device | None:
    """Return None, since there is no accelerator."""
    return None


def synchronize(device: object = None) -> None:
    """Do nothing, since every op has finished by the time that it returns."""
