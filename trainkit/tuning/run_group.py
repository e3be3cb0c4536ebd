"""A `RunGroup` is what the folder of a sweep or of folds says of its runs. Reading it needs neither Optuna nor data.

The folder has a plan, sweep.json or folds.json, and a table with a row for each run, trials.csv or folds.csv.
"""

import csv
import io
import json
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trainkit.checkpoint.folder import FOLDS, PLANS, SWEEP, kind_of_group
from trainkit.errors import InputError, brief
from trainkit.recipe.text.yaml_text import scalar
from trainkit.support.text import spreadsheet_text

__all__ = ["FOLDS", "SWEEP", "TABLES", "Member", "RunGroup", "kind_of_group", "read_group"]

TABLES = {SWEEP: "trials.csv", FOLDS: "folds.csv"}
COMPLETE, PRUNED, DIVERGED, FAILED, UNFINISHED = "complete", "pruned", "diverged", "failed", "unfinished"

_MEMBERS = {SWEEP: "trial", FOLDS: "fold"}
_LAST_COLUMNS = "best_epoch", "epochs", "note"
_BESIDE_A_SETTING = "score:"  # marks a score whose name is also a swept key's, as `loss` can be


@dataclass(frozen=True)
class Member:
    """This is one trial or fold. Its `folder` is an ordinary run's, but one that failed may have no checkpoint."""

    folder: Path
    state: str
    settings: dict[str, Any] = field(default_factory=dict)  # by swept key: a number, a bool, None, or else text
    scores: dict[str, float] = field(default_factory=dict)  # of its best epoch
    best_epoch: int | None = None
    epochs: int = 0  # how many it trained
    note: str = ""  # why it failed


@dataclass(frozen=True)
class RunGroup:
    """This holds the runs of a sweep or of folds, in their order. `kind` is SWEEP or FOLDS."""

    folder: Path
    kind: str
    monitor: str  # the score by which the runs are compared
    mode: str  # "min" or "max"
    spaces: dict[str, str]  # each swept key's space as it was typed, such as "log:1e-4..1e-1"
    members: list[Member]
    caveat: str = ""  # why the monitor may not compare a sweep's trials fairly

    @property
    def complete(self) -> list[Member]:
        """These are the runs that trained to their end."""
        return [member for member in self.members if member.state == COMPLETE]

    @property
    def best(self) -> Member | None:
        """This is the complete run with the best score, and the first of them if several are level."""
        scored = [member for member in self.complete if not math.isnan(member.scores.get(self.monitor, math.nan))]
        choose = min if self.mode == "min" else max
        return choose(scored, key=lambda member: member.scores[self.monitor], default=None)

    @property
    def score_names(self) -> list[str]:
        """These are the names of all scores that any run has, with the monitor first."""
        return list(dict.fromkeys([self.monitor, *(name for member in self.members for name in member.scores)]))

    def as_csv(self) -> bytes:
        """Return the table that `read_group` reads."""
        names = self.score_names
        headings = (_BESIDE_A_SETTING + name if name in self.spaces else name for name in names)
        rows: list[list[Any]] = [[_MEMBERS[self.kind], "state", *self.spaces, *headings, *_LAST_COLUMNS]]
        for member in self.members:
            settings = (as_in_yaml(member.settings[key]) for key in self.spaces)
            results = *map(member.scores.get, names), member.best_epoch, member.epochs, member.note
            rows.append([member.folder.name, member.state, *settings, *results])
        text = io.StringIO()
        cells = ([spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        csv.writer(text, lineterminator="\n").writerows(cells)
        return text.getvalue().encode()


def as_in_yaml(value: Any) -> Any:
    """Spell True, False and None as a recipe does. Any other setting stays as it is."""
    return json.dumps(value) if isinstance(value, bool | None) else value


def read_group(folder: Path) -> RunGroup | None:
    """Read the folder of a sweep or of folds, finished or not. For any other path, return None."""
    if (kind := kind_of_group(folder)) is None:
        return None
    path = folder / PLANS[kind]
    try:
        plan = json.loads(path.read_bytes())
        monitor, mode, spaces = str(plan["monitor"]), str(plan["mode"]), dict(plan.get("spaces", {}))
        path = folder / TABLES[kind]
        members = _members(path, kind, list(spaces), monitor) if path.exists() else []
    except (OSError, ValueError, LookupError, TypeError, csv.Error) as error:
        raise InputError(f"{path} is damaged or was edited ({error}). Resume the {kind} to write it again") from None
    return RunGroup(folder, kind, monitor, mode, spaces, members, str(plan.get("caveat", "")))


def _members(table: Path, kind: str, keys: list[str], monitor: str) -> list[Member]:
    """Read a table that a spreadsheet may have sorted or saved. Cells go by their place, so the header is checked."""
    lines = csv.reader(io.StringIO(table.read_text("utf-8-sig")))
    header, first = next(lines, []), [_MEMBERS[kind], "state", *keys, monitor]
    found = [heading.removeprefix(_BESIDE_A_SETTING) for heading in header[: len(first)]]
    if found != list(map(spreadsheet_text, first)) or tuple(header[-len(_LAST_COLUMNS) :]) != _LAST_COLUMNS:
        raise ValueError(f"its first line is no longer {','.join([*first, '...', *_LAST_COLUMNS])}")
    members = [_member(table.parent, kind, keys, header, row) for row in lines if any(map(str.strip, row))]
    return sorted(members, key=lambda member: int(member.folder.name.partition("-")[2]))


def _member(folder: Path, kind: str, keys: list[str], header: list[str], row: list[str]) -> Member:
    if len(row) != len(header):
        raise ValueError(f"the row of {brief(row[0])} has {len(row)} cells for {len(header)} columns")
    name, state, *cells, best_epoch, epochs, note = row
    if not re.fullmatch(f"{_MEMBERS[kind]}-[0-9]+", name):
        raise ValueError(f"{brief(name)} names no {_MEMBERS[kind]}")
    if state not in (COMPLETE, PRUNED, DIVERGED, FAILED, UNFINISHED):
        raise ValueError(f"{brief(state)} is no state of a {_MEMBERS[kind]}")
    settings = dict(zip(keys, map(scalar, cells[: len(keys)]), strict=True))
    named = zip(header[2 + len(keys) : -len(_LAST_COLUMNS)], cells[len(keys) :], strict=True)
    scores = {heading.removeprefix(_BESIDE_A_SETTING): float(cell) for heading, cell in named if cell}
    return Member(folder / name, state, settings, scores, int(best_epoch) if best_epoch else None, int(epochs), note)
