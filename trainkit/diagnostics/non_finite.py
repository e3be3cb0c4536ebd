"""Looking inside a step, to say where its numbers go wrong."""

from __future__ import annotations

from typing import TYPE_CHECKING

from trainkit.amp import GradientScaler
from trainkit.errors import RunError

if TYPE_CHECKING:
    from trainkit.training.trainer import Trainer


def _when(trainer: Trainer, done: int = 1) -> str:
    return f"at step {trainer.state.step + done} (epoch {trainer.state.epoch + 1})"


def _where(place: str | None) -> str:
    return f"The first values that are not finite are in {place or 'the loss itself'}."


def diverged(trainer: Trainer, what: str, place: str | None, done: int = 1) -> RunError:
    return RunError(
        f"{what} {_when(trainer, done)}. {_where(place)} Try a lower learning rate than {trainer.state.rate:.3g}, "
        "a warm-up, or clip_grad_norm, and check that the inputs and targets are scaled to about 1."
    )


def keeps_overflowing(trainer: Trainer, scaler: GradientScaler, place: str | None) -> RunError:
    scale = "the lowest loss scale" if scaler.config.dynamic else "the static loss scale"
    return RunError(
        f"{scaler.overflows_at_floor} steps in a row overflowed at {scale}, {scaler.get_scale():g}, the last one "
        f"{_when(trainer)}. {_where(place)} float16 ends at 65,504: scale the inputs to about 1, lower the learning "
        "rate or the loss scale, or use mixed_bfloat16, which has float32's range."
    )
