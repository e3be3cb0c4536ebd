"""`RunState`, which says how far a run has come."""

from dataclasses import dataclass, field
from typing import Any

from trainkit.support.advice import setting_name
from trainkit.tasks.metrics import Totals

_CELLS = int, float, str, bool, type(None)
_BEST_FIELDS = {"monitor": str, "score": float, "epoch": int, "step": int}


@dataclass
class RunState:
    """A run's position, its history and its best score. Checkpoints store it, so its fields are file format."""

    step: int = 0  # batches so far, skipped ones too
    epoch: int = 0  # finished epochs
    position: int = 0  # samples of the current epoch that are done
    rate: float = 0.0  # the first group's learning rate in the latest step
    stopped: bool = False  # a callback ended the run
    totals: Totals = field(default_factory=Totals)  # the tallies of the current epoch's training scores
    rows: list[dict[str, Any]] = field(default_factory=list)  # one for each finished epoch, as in metrics.csv
    best: dict[str, Any] | None = None  # monitor, score, epoch and step of the best checkpoint

    def is_finished(self, epochs: int) -> bool:
        """Return whether a run of this many epochs has nothing left to do."""
        return not self.position and (self.stopped or self.epoch >= epochs)

    def describe_finish(self) -> str:
        """Return the notice for a resume of a run that is already finished."""
        more = "A callback stopped it" if self.stopped else f"Raise {setting_name('fit.epochs')} to train on"
        return f"The run is already finished, after {self.epoch} epochs. {more}."

    def state_dict(self) -> dict[str, Any]:
        """Return the fields as plain data and arrays, for a checkpoint."""
        return vars(self) | self.totals.state_dict()

    @classmethod
    def from_state_dict(cls, stored: dict[str, Any]) -> "RunState":
        """Rebuild the state from `state_dict`'s result. It comes from a file, so every value is checked."""
        step, epoch, position, best = (stored[name] for name in ("step", "epoch", "position", "best"))
        totals, rows = Totals.from_state_dict(stored), [dict(row) for row in stored["rows"]]
        if not all(type(count) is int and 0 <= count < 2**63 for count in (step, epoch, position)):
            raise ValueError("a position in the run is not a count")
        if len(rows) != epoch or not all(type(item) in _CELLS for row in rows for item in (*row, *row.values())):
            raise ValueError("the history is not a table with a row for each epoch")
        if not all(type(name) is str for name in totals.tallies):
            raise ValueError("a score's name is not text")
        if best is not None:
            best = {name: kind(best[name]) for name, kind in _BEST_FIELDS.items()}
            if not 1 <= best["epoch"] <= epoch:
                raise ValueError("the best epoch is not in the history")
        return cls(step, epoch, position, float(stored["rate"]), bool(stored["stopped"]), totals, rows, best)

    def history(self) -> dict[str, list[Any]]:
        """Return each score's values by epoch, with None for an epoch that lacks the score."""
        names = dict.fromkeys(name for row in self.rows for name in row)
        return {name: [row.get(name) for row in self.rows] for name in names}
