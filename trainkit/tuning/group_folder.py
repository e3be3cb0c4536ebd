"""This module has what sweeps and folds both do with their folder: claim it, and write its plan and its table."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trainkit.checkpoint.folder import FOLDS, PLANS, SWEEP, kind_of_group
from trainkit.errors import FolderError, InputError
from trainkit.history.run_folder import RunFolder
from trainkit.run.state import RunState
from trainkit.support import files
from trainkit.support.arguments import is_real
from trainkit.tuning.run_group import TABLES, Member, RunGroup

BEST_RECIPE, JOURNAL, OUT_OF_FOLD = "best.yaml", "journal.log", "out-of-fold"

_OWN_NAMES = {SWEEP: r"trial-\d+|trials\.csv|best\.yaml|journal\.log", FOLDS: r"fold-\d+|folds\.csv|out-of-fold\.csv"}


def own_entries(folder: Path, kind: str) -> list[Path]:
    """Return the runs and the tables in the folder that a group of this kind writes."""
    return sorted(path for path in folder.glob("*") if re.fullmatch(_OWN_NAMES[kind], path.name))


def refuse_other_contents(folder: Path, kind: str) -> None:
    """Raise if the folder holds something else than a group of this kind, which the group would spoil."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder with --out")
    entries = own_entries(folder, kind)  # listed first, as another process that begins the group writes its plan first
    if (found := kind_of_group(folder)) == kind:
        return
    if found is not None or RunFolder(folder).holds_run():
        contents = {SWEEP: "a sweep", FOLDS: "folds", None: "a run"}[found]
        raise InputError(f"{folder} already holds {contents}; name another folder with --out")
    if entries:
        raise InputError(
            f"{entries[0]} would be replaced, and is not part of any {kind}; name another folder with --out"
        )


def read_plan(folder: Path, kind: str, **fields: Any) -> dict[str, Any] | None:
    """Return the plan of the folder's group, or None if it has none. `fields` are the types of what it must have."""
    if not (path := folder / PLANS[kind]).exists():
        return None
    try:
        plan = dict(json.loads(path.read_bytes()))
        if wrong := [name for name, wanted in fields.items() if not isinstance(plan[name], wanted)]:
            raise TypeError(f"{wrong[0]} has the wrong type")
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged, or not trainkit's ({error}); name another folder with --out") from None
    return plan


@contextlib.contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Turn a failure to write in this block into an error that says how to go on."""
    try:
        yield
    except OSError as error:
        remedy = "Make room on the disk or mend the fault, then give the command again with --resume."
        raise FolderError(f"could not write in {folder}: {error.strerror or error}. {remedy}") from None


def write_plan(folder: Path, kind: str, plan: dict[str, Any]) -> None:
    """Write the file that marks the folder as a group's, and says what the group began with."""
    with writing_in(folder):
        files.write_bytes(folder / PLANS[kind], json.dumps(plan, indent=2).encode() + b"\n")


def write_table(group: RunGroup) -> None:
    """Write trials.csv or folds.csv."""
    with writing_in(group.folder):
        files.write_bytes(group.folder / TABLES[group.kind], group.as_csv())


def member_of(folder: Path, state: str, progress: RunState, monitor: str) -> Member:
    """Describe a run by the validation scores of its best epoch, which is the last if it does not compare epochs."""
    if not progress.rows:
        return Member(folder, state)
    epoch = progress.best["epoch"] if progress.best else progress.epoch
    wanted = {name: score for name, score in progress.rows[epoch - 1].items() if name == monitor or name[:4] == "val_"}
    scores = {name: float(score) for name, score in wanted.items() if is_real(score)}
    return Member(folder, state, scores=scores, best_epoch=epoch, epochs=progress.epoch)
