"""This module makes a `RunGroup` of runs that were named one by one, so that they are shown as a sweep's are."""

import math
from collections.abc import Sequence
from pathlib import Path

from trainkit.evaluation.objective import HELD_OUT_LOSS
from trainkit.recipe.comparison import RunSummary, compare, read_run
from trainkit.recipe.text.yaml_text import scalar
from trainkit.reporting.stored_run import has_saved_nothing
from trainkit.support.arguments import is_real
from trainkit.tasks.metrics import default_mode
from trainkit.tuning.run_group import COMPLETE, UNFINISHED, Member, RunGroup

RUNS = "runs"


def group_of_runs(paths: Sequence[Path]) -> tuple[RunGroup, list[str]]:
    """Return runs that were named one by one as a group, and the reasons why their scores may not compare."""
    runs = [read_run(path) for path in paths if not has_saved_nothing(path)]
    header, rows = compare(runs) if runs else (["run", "monitor"], [])
    keys = header[1 : header.index("monitor")]
    members = {path: Member(path, UNFINISHED, note="no checkpoint") for path in paths}
    for run, row in zip(runs, rows, strict=True):
        state, best = run.state, run.state.best
        recorded = state.rows[best["epoch"] - 1] if best else {}
        names = [name for name in header if name.startswith("val_") or (best and name == best["monitor"])]
        members[run.path] = Member(
            run.path,
            COMPLETE if state.is_finished(int(run.settings["fit.epochs"])) else UNFINISHED,
            {key: scalar(text) for key, text in zip(keys, row[1:], strict=False) if text is not None},
            {name: float(recorded[name]) for name in names if is_real(recorded.get(name))},
            best["epoch"] if best else None,
            state.epoch,
        )
    monitor = _common_score(runs, list(members.values()))
    group = RunGroup(Path(), RUNS, monitor, _mode(runs, monitor), dict.fromkeys(keys, ""), list(members.values()))
    doubts = []
    if len({run.settings.get("data.val") for run in runs}) > 1:
        doubts.append("The runs were not validated on the same samples, so their scores may not be comparable.")
    if monitor.endswith("loss") and any(key.partition(".")[0] in ("loss", "loss_weights", "step") for key in keys):
        doubts.append(f"The runs differ in their loss, so their order by {monitor} may mean nothing.")
    if not monitor.startswith("val_") and group.best is not None:
        doubts.append(f"{monitor} is measured in training, so it favours runs with little dropout or augmentation.")
    return group, doubts


def _common_score(runs: Sequence[RunSummary], members: Sequence[Member]) -> str:
    """Return the first monitor, or else the first score, that all runs with scores have.

    The table model's held-out loss comes last, as in a sweep: it is measured under dropout, so settings bias it.
    """
    monitors = [run.state.best["monitor"] for run in runs if run.state.best]
    names = [*monitors, *(name for member in members for name in member.scores)]
    names.sort(key=lambda name: name == HELD_OUT_LOSS)
    common = (name for name in names if all(name in member.scores for member in members if member.scores))
    return next(common, names[0] if names else "val_loss")


def _mode(runs: Sequence[RunSummary], score: str) -> str:
    """Say which way a score is better. A run that chose its best epoch by it shows that, even for a user's metric."""
    for state in (run.state for run in runs if run.state.best and run.state.best["monitor"] == score):
        values = [value for value in state.history().get(score, ()) if is_real(value) and not math.isnan(value)]
        if state.best and values and min(values) < max(values):
            return "max" if state.best["score"] == max(values) else "min"
    return default_mode(score)
