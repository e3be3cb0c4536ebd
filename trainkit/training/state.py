"""Where a run stands."""

from dataclasses import dataclass, field
from typing import Any

from trainkit.training.metrics import Totals


@dataclass
class RunState:
    step: int = 0  # batches so far, skipped ones too
    epoch: int = 0  # finished epochs
    position: int = 0  # samples of the current epoch that are done
    rate: float = 0.0  # the first group's learning rate in the latest step
    stopped: bool = False  # a callback ended the run
    totals: Totals = field(default_factory=Totals)
    rows: list[dict[str, Any]] = field(default_factory=list)  # of metrics.csv
    best: dict[str, Any] | None = None  # monitor, score, epoch and step of the best checkpoint

    def is_finished(self, epochs: int) -> bool:
        return not self.position and (self.stopped or self.epoch >= epochs)

    def describe_finish(self) -> str:
        more = "A callback stopped it" if self.stopped else "Raise fit.epochs to train on"
        return f"The run is already finished, after {self.epoch} epochs. {more}."

    def state_dict(self) -> dict[str, Any]:
        return vars(self) | {"totals": {name: tally.tolist() for name, tally in self.totals.tallies.items()}}

    @classmethod
    def from_state_dict(cls, stored: dict[str, Any]) -> "RunState":
        state = cls(**stored)
        state.totals, state.rows = Totals(stored["totals"]), [dict(row) for row in stored["rows"]]
        if not all(type(count) is int and count >= 0 for count in (state.step, state.epoch, state.position)):
            raise ValueError("a position in the run is not a count")
        return state

    def history(self) -> dict[str, list[Any]]:
        names = dict.fromkeys(name for row in self.rows for name in row)
        return {name: [row.get(name) for row in self.rows] for name in names}
