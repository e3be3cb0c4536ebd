"""The settings that say how one call of `fit` runs, and when it saves."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from trainkit.errors import InputError, brief, suggestion
from trainkit.support.arguments import POSITIVE, Configured, OptionalCount, OptionalPositive, Rule, checked, one_of

_SCORE_NAME = Rule("the name of a score", lambda value: isinstance(value, str), schema={"type": "string"})
Monitor = Annotated[str | None, _SCORE_NAME.or_none()]
Mode = Annotated[str | None, one_of("min", "max", None)]
Deterministic = Annotated[bool | str, one_of(True, "warn", False)]

_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_DURATION = re.compile(f"(?:{_NUMBER}d)?(?:{_NUMBER}h)?(?:{_NUMBER}m)?(?:{_NUMBER}s?)?")


def seconds_in(duration: Any) -> float:
    """Convert a time limit to seconds. It is a number of seconds, or text such as "3h50m"."""
    seconds = duration
    if isinstance(duration, str) and (match := _DURATION.fullmatch(duration.replace(" ", "").lower())):
        seconds = sum(float(count) * unit for count, unit in zip(match.groups("0"), (86400, 3600, 60, 1), strict=True))
    if not POSITIVE.accepts(seconds):
        raise InputError(f"a time limit is a duration such as 3h50m, 45m or 90s, got {brief(duration)}")
    return float(seconds)


@dataclass(frozen=True)
class FitPlan:
    """The options of one call of `fit`, checked. Without micro-batches, `micro_batch_size` is `batch_size`."""

    epochs: int
    batch_size: int
    micro_batch_size: int
    clip_grad_norm: float | None
    shuffle: bool
    stop_after: int | None
    max_seconds: float | None
    class_weights: tuple[float, ...] | None = None  # one for each class, in training only
    overwrite: bool = False  # whether a run that is in the folder already may be replaced


class Checkpointing(Configured):
    """A run saves at each epoch's end, and also every so many steps or minutes.

    It keeps the newest `keep` checkpoints (all, if None), and the one with the best `monitor` score.
    """

    @checked
    def __init__(
        self,
        every_steps: OptionalCount = None,
        every_minutes: OptionalPositive = None,
        keep: OptionalCount = 2,
        monitor: Monitor = None,
        mode: Mode = None,
    ) -> None:
        self.every_steps, self.every_minutes, self.keep = every_steps, every_minutes, keep
        self.monitor, self.mode = monitor, mode


def watched_score(owner: str, wanted: str | None, available: list[str]) -> str:
    """Return the name of the score to watch, or raise an error that names `owner` if it is not `available`.

    If none is `wanted`, it is the validation loss, or the loss if there is no validation.
    """
    if wanted is None:
        return "val_loss" if "val_loss" in available else "loss"
    if wanted not in available:
        needs_val = wanted.startswith("val_") and "val_loss" not in available
        hint = "Give validation data, or watch 'loss'." if needs_val else suggestion(wanted, available)
        raise InputError(f"{owner} watches {brief(wanted)}, which this run does not measure. {hint}")
    return wanted
