"""Mixed precision for CUDA's tensors is always off, as it is in PyTorch without a GPU."""

from collections.abc import Callable
from typing import Any

from trainkit.amp import grad_scaler
from trainkit.core import precision

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]


class autocast(precision.autocast):
    """This block changes nothing, since it concerns CUDA's tensors. `tk.autocast("cpu")` is the one that acts."""

    def __init__(self, enabled: bool = True, dtype: Any = None, cache_enabled: bool = True) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)


class GradScaler(grad_scaler.GradScaler):
    """This scaler is for CUDA, and so is off: it leaves the loss as it is, and always steps the optimizer."""

    def __init__(self, *settings: Any, **named_settings: Any) -> None:
        super().__init__("cuda", *settings, **named_settings)


def custom_fwd(fwd: Callable[..., Any] | None = None, *, cast_inputs: Any = None) -> Any:
    """Return a `Function`'s forward unchanged, since CUDA's autocast is never on."""
    return fwd or custom_fwd


def custom_bwd(bwd: Callable[..., Any]) -> Any:
    """Return a `Function`'s backward unchanged, since CUDA's autocast is never on."""
    return bwd
