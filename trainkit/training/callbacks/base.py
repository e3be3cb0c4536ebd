"""Code that runs at set points of `fit`."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from trainkit.core.random import Generator, drawing_from
from trainkit.errors import InputError, brief, place_in_user_code, suggestion
from trainkit.support.arguments import Configured, Flag, Natural, NonNegative, checked
from trainkit.support.notices import notify
from trainkit.support.registry import register
from trainkit.tasks.metrics import default_mode, improves
from trainkit.training.callbacks.averaging import EMA
from trainkit.training.settings import Mode, Monitor, watched_score

if TYPE_CHECKING:
    from trainkit.training.trainer import Trainer

Logs = dict[str, Any]
EVENTS = "on_fit_start", "on_step_end", "on_epoch_end", "on_fit_end"


class Callback:
    """Define any of these methods, in a subclass or in a class of your own; `logs` may be left out.

    on_fit_start(trainer, logs)   after a resume has restored the state
    on_step_end(trainer, logs)    logs has the step, and this batch's loss and lr
    on_epoch_end(trainer, logs)   logs is the epoch's row of metrics.csv; what you add to it is kept
    on_fit_end(trainer, logs)     logs is the latest row

    With `state_dict` and `load_state_dict`, its state is part of checkpoints. `trainer.stop()` ends the run.
    """


class Callbacks:
    """A run's callbacks, each called with as many arguments as it takes."""

    def __init__(self, callbacks: Iterable[Any]) -> None:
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
        self._averages = [item for item in self.items if isinstance(item, EMA)]
        if len(self._averages) > 1:
            raise InputError("a model can hold one average of its weights; give one EMA")

    def use_raw_weights(self, trainer: "Trainer") -> None:
        for average in self._averages:
            average.swap_out(trainer.model)

    def use_averaged_weights(self, trainer: "Trainer") -> None:
        for average in self._averages:
            average.swap_in(trainer.model)

    def call(self, event: str, trainer: "Trainer", logs: Logs) -> None:
        for place, (method, count) in enumerate(self._listeners[event]):
            with drawing_from(Generator(trainer.seed, event, trainer.state.step, place)):
                method(*(trainer, logs)[:count])

    def _with_state(self) -> dict[str, Any]:
        """By class name and number, so that adding a callback shifts no other's state."""
        named: dict[str, Any] = {}
        for item in self.items:
            if hasattr(item, "state_dict"):
                name = type(item).__name__
                named[f"{name}.{sum(key.startswith(f'{name}.') for key in named)}"] = item
        return named

    def state_dict(self) -> dict[str, Any]:
        return {name: item.state_dict() for name, item in self._with_state().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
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
    kinds = [parameter.kind for parameter in inspect.signature(method).parameters.values()]
    positional = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
    return 2 if inspect.Parameter.VAR_POSITIONAL in kinds else positional


@register("callback")
class EarlyStopping(Callback, Configured):
    """Ends the run once `monitor` has not improved by more than `min_delta` for `patience` epochs in a row.

    With `restore_best_weights`, the model goes back to its best epoch's weights when this ends the run.
    """

    _changes_result = True

    @checked
    def __init__(
        self,
        monitor: Monitor = None,
        min_delta: NonNegative = 0.0,
        patience: Natural = 3,
        mode: Mode = None,
        restore_best_weights: Flag = False,
    ) -> None:
        self.monitor, self.min_delta, self.patience, self.mode = monitor, min_delta, patience, mode
        self.restore_best_weights = restore_best_weights
        self.best: float | None = None
        self.waited = 0
        self._best_weights: dict[str, Any] = {}

    def on_fit_start(self, trainer: "Trainer") -> None:
        if not trainer.state.step:
            self.best, self.waited, self._best_weights = None, 0, {}

    def on_epoch_end(self, trainer: "Trainer", logs: Logs) -> None:
        name = watched_score("EarlyStopping", self.monitor, list(logs))
        score = None if logs[name] is None else float(logs[name])
        if improves(score, self.best, self.mode or default_mode(name), self.min_delta):
            self.best, self.waited = score, 0
            if self.restore_best_weights:
                self._best_weights = {key: value.clone() for key, value in trainer.model.state_dict().items()}
            return
        self.waited += 1
        if self.waited >= self.patience:
            notify(f"Stopping early: {name} has not improved for {self.waited} epochs.")
            trainer.stop()
            if self._best_weights:
                trainer.model.load_state_dict(self._best_weights)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "waited": self.waited} | (
            {"weights": self._best_weights} if self._best_weights else {}
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.best, self.waited = None if state["best"] is None else float(state["best"]), int(state["waited"])
        self._best_weights = dict(state.get("weights", {})) if self.restore_best_weights else {}
