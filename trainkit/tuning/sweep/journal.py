"""A `Journal` is the record that a sweep's processes share: an Optuna study in a file, and a lock for each trial.

A process holds a trial's lock while it trains it. Locks end with their process, so a trial that the study calls
running, and whose lock is free, has lost its worker. The next process to ask for work goes on with it.
"""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import filelock
import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from trainkit.checkpoint.folder import SWEEP, kind_of_group
from trainkit.errors import FolderError, InputError, one_line
from trainkit.history.run_folder import NO_MARKER_FILES
from trainkit.recipe.text.yaml_text import scalar
from trainkit.support import files
from trainkit.support.text import format_score
from trainkit.tuning import group_folder
from trainkit.tuning.group_folder import BEST_RECIPE, JOURNAL
from trainkit.tuning.run_group import COMPLETE, PRUNED, UNFINISHED, Member, RunGroup
from trainkit.tuning.sweep.plan import SweepPlan
from trainkit.tuning.sweep.sampling import DIRECTIONS, distributions_of, next_values
from trainkit.tuning.sweep.spaces import Point, overrides_of

_LOCKS = ".locks"
_STATES = {COMPLETE: TrialState.COMPLETE, PRUNED: TrialState.PRUNED}  # any other end is Optuna's FAIL


def lock_in(folder: Path, name: str) -> filelock.BaseFileLock:
    """Return one of the locks of a sweep's folder, not yet taken."""
    return filelock.FileLock(folder / _LOCKS / name, **NO_MARKER_FILES)


def try_to_take(lock: filelock.BaseFileLock) -> bool:
    """Take the lock if no other process has it, and say whether that was so."""
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        return False
    return True


@dataclass(frozen=True)
class Claim:
    """This is a trial that this process has to itself, until it releases `lock`."""

    number: int  # Optuna's, from 0
    folder: Path
    point: Point
    lock: filelock.BaseFileLock


class Journal:
    """This hands out a sweep's trials and records their ends, from which it writes trials.csv and best.yaml."""

    def __init__(self, folder: Path, plan: SweepPlan) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._folder, self._plan, self._path = folder, plan, folder / JOURNAL
        # Optuna's own lock is a file that outlives a killed process, and keeps the others waiting for half a minute.
        lock: Any = lock_in(folder, "journal")  # it has the two methods that Optuna asks of a lock
        self._lock: filelock.BaseFileLock = lock
        with self._alone():
            try:
                self._storage = JournalStorage(JournalFileBackend(str(self._path), lock))
            except (ValueError, LookupError, TypeError, AssertionError) as error:
                raise InputError(f"{self._path} is damaged ({error}); name another folder with --out") from None
            self._study = optuna.create_study(
                storage=self._storage, study_name=SWEEP, direction=DIRECTIONS[plan.mode], load_if_exists=True
            )
            self._study_id = self._storage.get_study_id_from_name(SWEEP)
            files.remove_partial_files(folder)
            self._write_results()  # a kill may have come between the journal and these

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        """Keep other processes from the journal, and drop a last line that a crash or a full disk has torn."""
        if not kind_of_group(self._folder):
            raise FolderError(f"{self._folder} was deleted or moved while the sweep was using it, so it has stopped.")
        with group_folder.writing_in(self._folder), self._lock:
            with self._path.open("a+b") as file:
                file.seek(max(file.tell() - 1, 0))
                if file.read(1) not in (b"", b"\n"):
                    file.seek(0)
                    file.truncate(file.read().rfind(b"\n") + 1)
            yield

    def _trials(self) -> list[FrozenTrial]:
        return self._storage.get_all_trials(self._study_id, deepcopy=False)

    def _id_of(self, claim: Claim) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._study_id, claim.number)

    def _folder_of(self, number: int) -> Path:
        return self._folder / f"trial-{number + 1:03d}"

    def _point_of(self, values: Mapping[str, Any]) -> Point:
        return {key: str(values[key]) for key in self._plan.spaces}

    def claim(self) -> Claim | None:
        """Return a trial that has lost its worker, or else a new one, or None if others have all that are left."""
        with self._alone():
            trials = self._trials()
            for trial in trials:
                folder = self._folder_of(trial.number)
                if not trial.state.is_finished() and try_to_take(lock := lock_in(self._folder, folder.name)):
                    return Claim(trial.number, folder, self._point_of(trial.params), lock)
            folder = self._folder_of(len(trials))
            if len(trials) >= self._plan.count or not try_to_take(lock := lock_in(self._folder, folder.name)):
                return None
            values, distributions = next_values(self._plan, trials), distributions_of(self._plan.spaces)
            # This is one line of the journal, so a kill cannot leave a trial with only some of its values.
            self._study.add_trial(
                optuna.trial.create_trial(state=TrialState.RUNNING, params=values, distributions=distributions)
            )
            self._write_results()
            return Claim(len(trials), folder, self._point_of(values), lock)

    def is_hopeless(self, claim: Claim, curve: Mapping[int, float], pruner: optuna.pruners.BasePruner) -> bool:
        """Record a trial's scores so far, and return the pruner's verdict on it."""
        with self._alone():
            trial_id = self._id_of(claim)
            for step in sorted(curve.keys() - self._storage.get_trial(trial_id).intermediate_values.keys()):
                self._storage.set_trial_intermediate_value(trial_id, step, curve[step])
            return pruner.prune(self._study, self._storage.get_trial(trial_id))

    def finish(self, claim: Claim, member: Member, recipe: str) -> None:
        """Record how a trial ended, with the text of its filled-in recipe."""
        facts = {name: getattr(member, name) for name in ("state", "scores", "best_epoch", "epochs", "note")}
        score = [member.scores[self._plan.monitor]] if member.state == COMPLETE else None
        with self._alone():
            trial_id = self._id_of(claim)
            self._storage.set_trial_user_attr(trial_id, "result", facts)
            if member.state == COMPLETE:
                self._storage.set_trial_user_attr(trial_id, "recipe", recipe)
            self._storage.set_trial_state_values(trial_id, _STATES.get(member.state, TrialState.FAIL), score)
            self._write_results()

    def group(self) -> RunGroup:
        """Return the trials of all processes, as they stand."""
        with self._alone():
            members = list(map(self._as_member, self._trials()))
        plan = self._plan
        return RunGroup(self._folder, SWEEP, plan.monitor, plan.mode, plan.as_json()["spaces"], members, plan.caveat)

    def _as_member(self, trial: FrozenTrial) -> Member:
        settings = {key: scalar(text) for key, text in self._point_of(trial.params).items()}
        member = Member(self._folder_of(trial.number), UNFINISHED, settings)
        return replace(member, **trial.user_attrs["result"]) if trial.state.is_finished() else member

    def _write_results(self) -> None:
        group_folder.write_table(group := self.group())
        if (best := group.best) is not None:
            self._write_best_recipe(best, self._trials()[group.members.index(best)].user_attrs["recipe"])

    def _write_best_recipe(self, best: Member, recipe: str) -> None:
        monitor = self._plan.monitor
        score = f"{monitor} {format_score(monitor, best.scores[monitor])}"
        heading = one_line(f"# The recipe of {best.folder.name}, the sweep's best trial, with {score}.")
        files.write_bytes(self._folder / BEST_RECIPE, f"{heading}\n{recipe}".encode(errors="backslashreplace"))

    def renew_best_recipe(self) -> None:
        """Write best.yaml with this process's paths, as the data or the code may have moved since that trial."""
        with self._alone():
            if (best := (group := self.group()).best) is not None:
                point = self._point_of(self._trials()[group.members.index(best)].params)
                origin = self._plan.recipe.experiment(overrides_of(point), None).trainer.recipe_origin
                assert origin is not None
                self._write_best_recipe(best, origin.recipe)
