"""This module tells the user how a sweep is going: a line for each trial, and between them a status."""

import collections
import sys
import time

from tqdm import tqdm

from trainkit.errors import listing
from trainkit.support.notices import print_progress, warn
from trainkit.support.text import format_score, table
from trainkit.tuning.run_group import UNFINISHED, Member, RunGroup, as_in_yaml
from trainkit.tuning.sweep.journal import Claim

_SECONDS_BETWEEN_LINES = 30.0
_BEST_TRIALS_SHOWN = 5


def count_done(group: RunGroup) -> int:
    """Return how many trials have ended, in whatever way."""
    return sum(member.state != UNFINISHED for member in group.members)


class SweepProgress:
    """This reports one process's trials, beside the totals of all. `group` is the sweep as this process found it."""

    def __init__(self, group: RunGroup, count: int, has_terminal_to_itself: bool) -> None:
        self._count, self._done_at_start = count, count_done(group)
        self._started = self._shown = time.perf_counter()
        self._draws_bars = has_terminal_to_itself and sys.stderr.isatty()
        self._bar: tqdm | None = None

    def epoch(self, claim: Claim, done: int, epochs: int) -> None:
        """Note that a trial is about to train another epoch."""
        if self._draws_bars:
            if self._bar is None:
                self._bar = tqdm(desc=claim.folder.name, initial=done, total=epochs, unit="epoch", leave=False)
            self._bar.update(done - self._bar.n)
        elif time.perf_counter() - self._shown >= _SECONDS_BETWEEN_LINES:
            self._say(f"{claim.folder.name}  epoch {done + 1}/{epochs}")

    def close(self) -> None:
        """Remove a terminal's bar."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def trial(self, claim: Claim, member: Member, group: RunGroup) -> None:
        """Show how a trial ended, the trials done, the best so far and the time left."""
        settings = " ".join(f"{key}={text}" for key, text in claim.point.items())
        result = member.note or f"{_score(member, group)} by epoch {member.epochs}"
        self._say(f"{claim.folder.name}  {member.state}  {settings}  {result}")
        done, best = count_done(group), group.best
        status = f"  {done}/{max(self._count, len(group.members))} trials done"
        if best is not None:
            status += f", best so far {best.folder.name} with {_score(best, group)}"
        if done < self._count:
            pace = (time.perf_counter() - self._started) / (done - self._done_at_start)
            status += f", {tqdm.format_interval(pace * (self._count - done))} left"
        self._say(status)

    def _say(self, line: str) -> None:
        self._shown = time.perf_counter()
        print_progress(line)


def _score(member: Member, group: RunGroup) -> str:
    return f"{group.monitor} {format_score(group.monitor, member.scores.get(group.monitor))}"


def describe_sweep(group: RunGroup) -> str:
    """Return a table of the best trials, and a line that counts how the trials ended."""
    ranked = sorted(group.complete, key=lambda member: member.scores[group.monitor], reverse=group.mode == "max")
    rows = [
        (
            member.folder.name,
            *map(as_in_yaml, member.settings.values()),
            format_score(group.monitor, member.scores[group.monitor]),
        )
        for member in ranked[:_BEST_TRIALS_SHOWN]
    ]
    states = collections.Counter(sorted(member.state for member in group.members))
    counts = ", ".join(f"{count} {state}" for state, count in states.items())
    totals = f"Trials: {counts}. Epochs in all: {sum(member.epochs for member in group.members):,}."
    return f"{table(('trial', *group.spaces, group.monitor), rows)}\n{totals}"


def warn_of_idle_keys(group: RunGroup) -> None:
    """Say so if trials with different settings have the same scores, as when a schedule overrules a swept key."""
    first_with: dict[str, Member] = {}
    for member in group.complete:
        twin = first_with.setdefault(repr(member.scores), member)
        if keys := [key for key, value in member.settings.items() if twin.settings[key] != value]:
            warn(
                f"{twin.folder.name} and {member.folder.name} have the very same scores, "
                f"so {listing(keys)} may have no effect in this recipe."
            )
            return
