"""What a callback is, and how a run calls its callbacks."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

from trainkit.core.random import Generator, drawing_from
from trainkit.errors import InputError, brief, place_in_user_code, suggestion
from trainkit.nn.module import Module
from trainkit.run.state import RunState
from trainkit.support.signatures import signature_of
from trainkit.tasks.metrics import Directions

Logs = dict[str, Any]
EVENTS = "on_fit_start", "on_step_end", "on_epoch_end", "on_fit_end"


class TrainerLike(Protocol):
    """The part of `Trainer` that the built-in callbacks use. A callback gets the user's own trainer."""

    model: Module
    state: RunState
    seed: int
    out: Path | None
    rank: int

    def stop(self) -> None:
        """End the run after this step."""


class Callback:
    """A callback is code that runs at set points of `fit`.

    Define any of these methods, in a subclass or in a class of your own; `logs` may be left out.

    on_fit_start(trainer, logs)   after a resume has restored the state
    on_step_end(trainer, logs)    logs has the step, and this batch's loss and lr
    on_epoch_end(trainer, logs)   logs is the epoch's row of metrics.csv; what you add to it is kept
    on_fit_end(trainer, logs)     logs is the latest row

    With `state_dict` and `load_state_dict`, its state is part of checkpoints. `trainer.stop()` ends the run.
    """


class CallbackList:
    """Holds a run's callbacks, and calls each with as many arguments as it takes.

    The built-in callbacks have more hooks. One with `_averages_weights` has its `swap_out(model)` called before
    a step, and its `swap_in(model)` before validation and saving. `_may_add_scores = False` promises that it adds
    nothing to an epoch's row, and `_choose_score(names)` raises if the score that it watches is missing.
    `_take_directions(directions)` learns which way the run's scores should go, and `_take_folder(folder)` gets the
    `RunFolder` through which to write. `_choose_weights(model)` comes after the last save of a run that is finished.
    """

    def __init__(self, callbacks: Iterable[Any] = ()) -> None:
        self.items = list(callbacks)
        self._listeners: dict[str, list[tuple[Callable[..., Any], int]]] = {event: [] for event in EVENTS}
        for item in self.items:
            events = [name for name in dir(item) if name.startswith("on_") and callable(getattr(item, name))]
            if isinstance(item, type) or not (events or isinstance(item, Callback)):
                raise InputError(f"a callback is an object with any of {', '.join(EVENTS)}; got {brief(item)}")
            if hasattr(item, "state_dict") != hasattr(item, "load_state_dict"):
                raise InputError(f"{type(item).__name__} needs both state_dict and load_state_dict, or neither")
            for event in events:
                if event not in EVENTS:
                    raise InputError(
                        f"{type(item).__name__}.{event} would never be called. {suggestion(event, EVENTS)}"
                    )
                self._listeners[event].append((getattr(item, event), _argument_count(getattr(item, event))))
        self._averages = [item for item in self.items if getattr(item, "_averages_weights", False)]
        if len(self._averages) > 1:
            raise InputError("a model can hold one average of its weights; give one EMA")

    def check_watched_scores(self, scores: list[str]) -> None:
        """Refuse a callback that watches a score which is not among these, unless some callback may add scores."""
        if not any(getattr(item, "_may_add_scores", True) for item in self.items):
            for item in self.items:
                if hasattr(item, "_choose_score"):
                    item._choose_score(scores)

    def share_directions(self, directions: Directions) -> None:
        """Tell each callback that watches a score which way the run's scores should go."""
        for item in self.items:
            if hasattr(item, "_take_directions"):
                item._take_directions(directions)

    def share_folder(self, folder: object) -> None:
        """Hand the run's folder to each callback that writes there."""
        for item in self.items:
            if hasattr(item, "_take_folder"):
                item._take_folder(folder)

    def use_raw_weights(self, model: Module) -> None:
        """Give the model the weights that training moves, if a callback has put their average in its place."""
        for average in self._averages:
            average.swap_out(model)

    def use_averaged_weights(self, model: Module) -> None:
        """Give the model the average of its weights, if a callback keeps one."""
        for average in self._averages:
            average.swap_in(model)

    def finish(self, model: Module) -> None:
        """Let a callback choose the weights that the finished model is left with."""
        for item in self.items:
            if hasattr(item, "_choose_weights"):
                item._choose_weights(model)

    def call(self, event: str, trainer: TrainerLike, logs: Logs) -> None:
        """Call each callback's method for one of `EVENTS`, each with a random stream of its own."""
        for place, (method, count) in enumerate(self._listeners[event]):
            with drawing_from(Generator(trainer.seed, event, trainer.state.step, place)):
                method(*(trainer, logs)[:count])

    def _with_state(self) -> dict[str, Any]:
        """Name each callback that has state by its class and a number, so that adding one shifts no other's state."""
        named: dict[str, Any] = {}
        for item in self.items:
            if hasattr(item, "state_dict"):
                name = type(item).__name__
                named[f"{name}.{sum(key.startswith(f'{name}.') for key in named)}"] = item
        return named

    def state_dict(self) -> dict[str, Any]:
        """Return the state of every callback that has one."""
        return {name: item.state_dict() for name, item in self._with_state().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Give each callback its stored state. One that the checkpoint does not know stays as it is."""
        for name, item in self._with_state().items():
            if name not in state:
                continue
            try:
                item.load_state_dict(state[name])
            except (LookupError, TypeError, ValueError, AttributeError) as error:  # or the file would get the blame
                raise InputError(
                    f"{type(item).__name__}.load_state_dict failed on the stored state, {brief(state[name])}: "
                    f"{error!r}{place_in_user_code(error)}"
                ) from error


def _argument_count(method: Callable[..., Any]) -> int:
    kinds = [parameter.kind for parameter in signature_of(method).parameters.values()]
    positional = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
    return 2 if inspect.Parameter.VAR_POSITIONAL in kinds else positional
