"""CUDA's libraries are never available. As in PyTorch on a CPU, their switches can be set and have no effect."""

from types import SimpleNamespace

from trainkit.compat.accelerator import is_available

__all__ = ["enable_flash_sdp", "enable_math_sdp", "enable_mem_efficient_sdp", "is_built", "matmul"]

matmul = SimpleNamespace(allow_tf32=False)
is_built = is_available


def enable_flash_sdp(enabled: bool) -> None:
    """Do nothing, since attention has one kernel."""


enable_math_sdp = enable_mem_efficient_sdp = enable_flash_sdp
