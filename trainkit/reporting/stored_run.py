"""A `StoredRun` is what a run's folder says without its data, and without running any of its code."""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.folder import BEST, checkpoints_in, open_checkpoint, run_folder_of
from trainkit.history.inspection import describe
from trainkit.history.run_folder import TEST_SCORES
from trainkit.recipe.comparison import RunSummary, read_run


@dataclass
class StoredRun:
    """`summary` comes from the run's last checkpoint. The report is on the model of `checkpoint`, its best."""

    summary: RunSummary
    checkpoint: Checkpoint
    facts: dict[str, Any]  # what `trainkit inspect --json` says of that checkpoint

    @classmethod
    def read(cls, path: Path) -> "StoredRun":
        """Read a run folder or a checkpoint file."""
        summary, checkpoint = read_run(path), open_checkpoint(path, BEST)
        return cls(summary, checkpoint, describe(checkpoint))

    @property
    def is_finished(self) -> bool:
        """Whether the run has trained for all its epochs, or has stopped early."""
        return self.summary.state.is_finished(int(self.summary.settings["fit.epochs"]))

    @property
    def is_at_its_best(self) -> bool:
        """Whether the checkpoint is that of the run's best epoch."""
        best = self.summary.state.best
        return best is not None and best["step"] == self.facts["step"]

    @property
    def recorded_scores(self) -> dict[str, Any]:
        """These are the scores of the epoch that the checkpoint ends. One from the middle of an epoch has none."""
        rows = self.facts["history"]
        return rows[-1] if rows and rows[-1].get("step") == self.facts["step"] else {}

    @property
    def test_scores(self) -> dict[str, Any]:
        """These are the scores on the recipe's `data.test`, if the run has ended with them and this is their model."""
        folder, state = run_folder_of(self.checkpoint.path), self.summary.state
        if folder is not None and self.is_at_its_best:
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                stored = json.loads((folder / TEST_SCORES).read_bytes())
                return stored if stored["run_steps"] == state.step else {}
        return {}


def has_saved_nothing(path: Path) -> bool:
    """Say whether this is the folder of a run that began, and has written no checkpoint."""
    return (path / "checkpoints").is_dir() and (path / "metrics.csv").is_file() and not checkpoints_in(path)
