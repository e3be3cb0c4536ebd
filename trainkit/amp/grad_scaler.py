"""`GradScaler` puts PyTorch's names over `GradientScaler`."""

from collections.abc import Mapping
from typing import Any

from trainkit.amp.scaler import GradientScaler, GradientScaling
from trainkit.core.tensor import Device
from trainkit.errors import InputError

_LEAST_SCALE, _LARGEST_SCALE = 1e-30, 3e38  # PyTorch's scale has no bounds but float32's


class GradScaler:
    """This scales the loss of a loop that was written for PyTorch. It is off unless `device` is "cpu":

    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = device not in ("cuda", "mps", "xpu") and bool(Device(device)) and enabled
        moves = growth_factor, backoff_factor, growth_interval
        self._scaler = GradientScaler(GradientScaling(True, init_scale, *moves, _LEAST_SCALE, _LARGEST_SCALE))
        self._healthy: dict[int, bool] = {}  # for each optimizer whose gradients were unscaled since `update`

    def is_enabled(self) -> bool:
        """Return whether the scaler does anything."""
        return self._enabled

    def get_scale(self) -> float:
        """Return the present scale, or 1 if the scaler is off."""
        return self._scaler.get_scale() if self._enabled else 1.0

    def scale(self, outputs: Any) -> Any:
        """Return a loss, or each of a list of losses, times the scale."""
        if isinstance(outputs, list | tuple):
            return type(outputs)(map(self.scale, outputs))
        return self._scaler.scale(outputs) if self._enabled else outputs

    def unscale_(self, optimizer: Any) -> None:
        """Divide the optimizer's gradients by the scale now, so that they can be clipped before `step`."""
        if id(optimizer) in self._healthy:
            raise RuntimeError("this optimizer's gradients are unscaled already; call update() after each step")
        if self._enabled:
            self._healthy[id(optimizer)] = self._scaler.unscale_gradients(optimizer)

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Unscale the gradients if that is yet to be done, and step the optimizer if all of them are finite."""
        if self._enabled and (args or "closure" in kwargs):
            raise InputError("a GradScaler that is on takes no closure, whose gradients would stay scaled")
        if id(optimizer) not in self._healthy:
            self.unscale_(optimizer)
        return optimizer.step(*args, **kwargs) if self._healthy.get(id(optimizer), True) else None

    def update(self) -> None:
        """End a step: lower the scale if a gradient overflowed, or raise it after enough steps without that."""
        if self._enabled:
            if not self._healthy:
                raise RuntimeError("update() comes after step(optimizer)")
            self._scaler.update(all(self._healthy.values()))
            self._healthy.clear()

    def state_dict(self) -> dict[str, Any]:
        """Return the scale and the counts of steps, or nothing if the scaler is off."""
        return self._scaler.state_dict() if self._enabled else {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take on what `state_dict` returned."""
        if self._enabled:
            if not state_dict:
                raise InputError("this state is empty, as it comes from a GradScaler that was off")
            self._scaler.load_state_dict(state_dict)
