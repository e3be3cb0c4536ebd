"""This module words the errors that end a run whose numbers have become NaN or infinite."""

from trainkit.amp import GradientScaler
from trainkit.errors import Diverged
from trainkit.run.state import RunState


def _when(state: RunState, in_step: bool = True) -> str:
    return f"at step {state.step + 1 if in_step else state.step} (epoch {state.epoch + 1})"


def _where(place: str | None) -> str:
    return f"The first values that are not finite are in {place or 'the loss itself'}."


def diverged(state: RunState, what: str, place: str | None, in_step: bool = True) -> Diverged:
    """Return the error that says `what` happened, and first at `place`, during a step or else after the last one."""
    return Diverged(
        f"{what} {_when(state, in_step)}. {_where(place)} Try a lower learning rate than {state.rate:.3g}, "
        "a warm-up, or clip_grad_norm, and check that the inputs and targets are scaled to about 1."
    )


def keeps_overflowing(state: RunState, scaler: GradientScaler, place: str | None) -> Diverged:
    """Return the error for steps that overflow although the loss scale can go no lower."""
    scale = "the lowest loss scale" if scaler.config.dynamic else "the static loss scale"
    return Diverged(
        f"{scaler.overflows_at_floor} steps in a row overflowed at {scale}, {scaler.get_scale():g}, the last one "
        f"{_when(state)}. {_where(place)} float16 ends at 65,504: scale the inputs to about 1, lower the learning "
        "rate or the loss scale, or use mixed_bfloat16, which has float32's range."
    )
