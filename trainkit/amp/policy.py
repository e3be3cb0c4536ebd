"""A precision policy says which dtype a run computes in, and which it keeps the weights in."""

from collections.abc import Mapping
from typing import Any

from trainkit.amp.scaler import GradientScaling
from trainkit.amp.stats import PrecisionMode
from trainkit.core.precision import autocast
from trainkit.errors import ArgumentError, brief, suggestion
from trainkit.support.arguments import configured, is_real

# What each one computes in, and what it keeps the weights in.
POLICIES = {
    "float32": (PrecisionMode.FLOAT32, PrecisionMode.FLOAT32),
    "mixed_float16": (PrecisionMode.FLOAT16, PrecisionMode.FLOAT32),
    "mixed_bfloat16": (PrecisionMode.BFLOAT16, PrecisionMode.FLOAT32),
    "bfloat16": (PrecisionMode.BFLOAT16, PrecisionMode.BFLOAT16),
}


class Precision:
    """This is a policy, such as "mixed_float16", with its loss scale.

    `loss_scale` is "auto" (dynamic for float16, else none), "dynamic", None or False for none, a number for a
    static scale, or a `GradientScaling` or a dict of its arguments.
    """

    def __init__(self, policy: str = "float32", loss_scale: Any = "auto") -> None:
        if not isinstance(policy, str) or policy.lower() not in POLICIES:
            hint = suggestion("mixed_float16" if policy in ("float16", "fp16") else policy, POLICIES)
            raise ArgumentError("Precision", {"policy": f"cannot be {brief(policy)}. {hint}"})
        self.policy = policy.lower()
        self.compute_dtype, self.param_dtype = POLICIES[self.policy]
        self.loss_scale = _scaling(self.compute_dtype == "float16" if loss_scale == "auto" else loss_scale)

    @classmethod
    def of(cls, given: Any) -> "Precision":
        """Return a `Precision` from one, from a policy's name, or from a dict of the constructor's arguments."""
        return cls(given) if isinstance(given, str) else configured(cls, given)

    def computing(self) -> autocast:
        """Return the context in which a forward pass computes in this policy's dtype."""
        if self.compute_dtype == "float32":
            return autocast(enabled=False)
        return autocast(dtype=self.compute_dtype.dtype)

    def arguments(self) -> dict[str, Any]:
        """Return what the constructor would take to build this again, as plain data."""
        unscaled = False if self.compute_dtype == "float16" else "auto"
        return {"policy": self.policy, "loss_scale": dict(vars(self.loss_scale)) if self.loss_scale else unscaled}

    def __repr__(self) -> str:
        return f"Precision({self.policy!r}, loss_scale={self.loss_scale})"


def _scaling(given: Any) -> GradientScaling | None:
    if given is None or given is False or given == "none":
        return None
    if given is True or given == "dynamic":
        return GradientScaling()
    if is_real(given):
        return GradientScaling(dynamic=False, initial_scale=given)
    if isinstance(given, GradientScaling | Mapping):
        return configured(GradientScaling, given)
    expected = "'auto', 'dynamic', false, a number, or settings such as {initial_scale: 1024}"
    raise ArgumentError("Precision", {"loss_scale": f"must be {expected}, got {brief(given)}"})
