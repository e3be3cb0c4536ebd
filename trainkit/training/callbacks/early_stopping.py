"""Ending a run once a score has stopped improving."""

from collections.abc import Mapping
from typing import Any

from trainkit.nn.module import Module
from trainkit.run.callbacks import Callback, Logs, TrainerLike
from trainkit.run.settings import Mode, Monitor, watched_score
from trainkit.support.arguments import Configured, Flag, Natural, NonNegative, checked
from trainkit.support.notices import notify
from trainkit.support.registry import register
from trainkit.tasks.metrics import Directions, improves


def _copy_of_weights(model: Module) -> dict[str, Any]:
    return {key: value.clone() for key, value in model.state_dict().items()}


@register("callback")
class EarlyStopping(Callback, Configured):
    """Ends the run once `monitor` has not improved by more than `min_delta` for `patience` epochs in a row.

    With `restore_best_weights`, the model goes back to its best epoch's weights when the run is finished.
    """

    _changes_result, _may_add_scores = True, False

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
        self._last_weights: dict[str, Any] = {}  # set aside while the finished model holds the best ones
        self._directions = Directions()

    def _choose_score(self, scores: list[str]) -> str:
        return watched_score("EarlyStopping", self.monitor, scores)

    def _take_directions(self, directions: Directions) -> None:
        self._directions = directions

    def on_fit_start(self, trainer: TrainerLike) -> None:
        """Forget the best score, unless the run is resumed. Then it goes on from its last weights."""
        if not trainer.state.step:
            self.best, self.waited, self._best_weights = None, 0, {}
        elif self._last_weights:
            trainer.model.load_state_dict(self._last_weights)
        self._last_weights = {}

    def _choose_weights(self, model: Module) -> None:
        """Give the model its best weights. This comes after the last save, so `last` can train on for more epochs."""
        if self._best_weights and self.waited:
            self._last_weights = _copy_of_weights(model)
            model.load_state_dict(self._best_weights)

    def on_epoch_end(self, trainer: TrainerLike, logs: Logs) -> None:
        """Compare the epoch's score with the best one, and stop the run if patience has run out."""
        name = self._choose_score(list(logs))
        score = None if logs[name] is None else float(logs[name])
        mode = self.mode or self._directions.mode(name, "EarlyStopping")
        if improves(score, self.best, mode, self.min_delta):
            self.best, self.waited = score, 0
            if self.restore_best_weights:
                self._best_weights = _copy_of_weights(trainer.model)
            return
        self.waited += 1
        if self.waited >= self.patience:
            notify(f"Stopping early: {name} has not improved for {self.waited} epochs.")
            trainer.stop()
            if self._best_weights:
                trainer.model.load_state_dict(self._best_weights)

    def state_dict(self) -> dict[str, Any]:
        """Return the best score, the number of epochs since, and that epoch's weights if they are kept."""
        state = {"best": self.best, "waited": self.waited}
        return state | {"weights": self._best_weights} if self._best_weights else state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` returned."""
        self.best, self.waited = None if state["best"] is None else float(state["best"]), int(state["waited"])
        self._best_weights = dict(state.get("weights", {})) if self.restore_best_weights else {}
        self._last_weights = {}
