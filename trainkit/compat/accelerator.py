"""There is never an accelerator. Scripts that ask, here or in `cuda`, `mps` and `xpu`, take their CPU branch."""

from trainkit.core.tensor import Device


def is_available() -> bool:
    return False


def device_count() -> int:
    return 0


def current_accelerator(check_available: bool = False) -> Device | None:
    return None
