"""Loss scaling multiplies the loss so that float16 gradients do not underflow, and backs off when they overflow."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from trainkit.core.dtypes import float32
from trainkit.core.tensor import Tensor
from trainkit.errors import ArgumentError, InputError, brief
from trainkit.ops import gradients
from trainkit.support.arguments import Count, Flag, problems_with, real, rules_of

_BACKOFF = real("a number between 0 and 1", lambda value: 0 < value < 1, exclusiveMinimum=0, maximum=1)
_SCALE = real("a number from 1e-30 to 3e38", lambda value: 1e-30 <= value <= 3e38, exclusiveMinimum=0)


@dataclass(frozen=True)
class GradientScaling:
    """These settings say how the loss scale moves. Unless it is `dynamic`, it stays at `initial_scale`.

    It goes down by `backoff_factor` at an overflow, and up by `growth_factor` after `growth_interval` healthy steps in
    a row. `min_scale` defaults to 1 and `max_scale` to 2**32, or to `initial_scale` where that lies beyond them.
    """

    dynamic: Flag = True
    initial_scale: Annotated[float, _SCALE] = 65536.0
    growth_factor: Annotated[float, real("a number above 1", lambda value: value > 1, minimum=0)] = 2.0
    backoff_factor: Annotated[float, _BACKOFF] = 0.5
    growth_interval: Count = 2000
    min_scale: Annotated[Any, _SCALE.or_none()] = None
    max_scale: Annotated[Any, _SCALE.or_none()] = None

    def __post_init__(self) -> None:
        rules = rules_of(GradientScaling.__init__)
        if problems := problems_with(rules, vars(self)):
            raise ArgumentError("GradientScaling", problems)
        vars(self).update({name: rules[name].convert(value) for name, value in vars(self).items()})
        lowest, highest = min(1.0, self.initial_scale), max(float(1 << 32), self.initial_scale)
        vars(self).update(min_scale=self.min_scale or lowest, max_scale=self.max_scale or highest)
        if not self.min_scale <= self.initial_scale <= self.max_scale:
            problem = f"must lie from min_scale ({self.min_scale:g}) to max_scale ({self.max_scale:g})"
            raise ArgumentError("GradientScaling", {"initial_scale": f"{problem}, got {self.initial_scale:g}"})


class GradientScaler:
    """This keeps the loss scale of a training loop of your own:

    scaler.scale(loss).backward()
    healthy = scaler.unscale_gradients(optimizer)
    if healthy:
        optimizer.step()
    scaler.update(healthy)
    """

    def __init__(self, config: GradientScaling | None = None) -> None:
        if not isinstance(config, GradientScaling | None):
            raise InputError(f"GradientScaler takes a tk.amp.GradientScaling, got {brief(config)}")
        self._config = config or GradientScaling()
        self._move_to(self._config.initial_scale)
        self.total_steps = self.overflow_count = self.healthy_in_a_row = self.overflows_at_floor = 0

    @property
    def config(self) -> GradientScaling:
        """These are the settings that the scaler follows."""
        return self._config

    def get_scale(self) -> float:
        """Return the present scale."""
        return self._scale

    def scale(self, value: Any) -> Any:
        """Multiply a number or a tensor by the scale. A tensor becomes float32 first."""
        return _widened(value) * self._scale

    def unscale(self, value: Any) -> Any:
        """Divide a number or a tensor by the scale. A tensor becomes float32 first."""
        return _widened(value) / self._scale

    def unscale_gradients(self, optimizer: Any) -> bool:
        """Divide the optimizer's gradients by the scale in place, and say whether all of them are finite."""
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        return gradients.scale_and_check(gradients.dense_gradients(parameters), 1 / self._scale)

    def update(self, gradients_healthy: bool) -> None:
        """Count a step, whose gradients were all finite or not, and move the scale if it is due to move."""
        config, healthy = self._config, bool(gradients_healthy)
        at_floor = not config.dynamic or self._scale <= np.float32(config.min_scale)
        self.total_steps += 1
        self.overflow_count += 0 if healthy else 1
        self.overflows_at_floor = self.overflows_at_floor + 1 if at_floor and not healthy else 0
        self.healthy_in_a_row = self.healthy_in_a_row + 1 if healthy else 0
        if config.dynamic and (not healthy or self.healthy_in_a_row >= config.growth_interval):
            self._move_to(self._scale * (config.growth_factor if healthy else config.backoff_factor))
            self.healthy_in_a_row = 0

    def _move_to(self, scale: float) -> None:
        self._scale = float(np.float32(min(max(scale, self._config.min_scale), self._config.max_scale)))

    _COUNTS: ClassVar = "total_steps", "overflow_count", "healthy_in_a_row", "overflows_at_floor"

    def state_dict(self) -> dict[str, Any]:
        """Return the scale and the counts of steps."""
        return {"scale": self._scale, **{name: getattr(self, name) for name in self._COUNTS}}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take on what `state_dict` returned. A static scale stays at this scaler's own `initial_scale`."""
        vars(self).update({name: int(state_dict[name]) for name in self._COUNTS})
        self._move_to(float(state_dict["scale"]) if self._config.dynamic else self._config.initial_scale)

    def __repr__(self) -> str:
        return f"GradientScaler(scale={self._scale:g}, config={self._config})"


def _widened(value: Any) -> Any:
    return value.to(float32) if isinstance(value, Tensor) else value
