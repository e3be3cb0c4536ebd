"""`CrossValidation` trains an ordinary run for each fold, one after another, and keeps their scores in a table."""

import contextlib
import json
import math
import shutil
import statistics
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trainkit.checkpoint.folder import FOLDS, PLANS, fold_folder, kind_of_group
from trainkit.data.labels import look_like_classes
from trainkit.data.sources.split_rule import MOST_FOLDS
from trainkit.data.splitting import are_labels
from trainkit.distributed import world
from trainkit.errors import InputError, brief, listing
from trainkit.history.run_folder import TEST_SCORES, RunFolder
from trainkit.recipe.experiment import Experiment, assemble
from trainkit.support import files
from trainkit.support.notices import notify, warn, without_repeats
from trainkit.support.text import format_score, table
from trainkit.tuning import group_folder
from trainkit.tuning.group_folder import OUT_OF_FOLD
from trainkit.tuning.out_of_fold import write_out_of_fold
from trainkit.tuning.run_group import COMPLETE, UNFINISHED, Member, RunGroup, read_group
from trainkit.tuning.variants import RecipeVariants, monitor_of

_HOW_TO_RESUME = "To go on with the folds, give the same command with --resume."


class CrossValidation:
    """This trains `count` folds of a recipe's training data in `folder`."""

    def __init__(self, recipe: RecipeVariants, count: int, folder: Path) -> None:
        if not 2 <= count <= MOST_FOLDS:
            raise InputError(f"--folds must be from 2 to {MOST_FOLDS:,}, got {count:,}")
        self._recipe, self._count, self._folder = recipe, count, folder
        self._members = [Member(fold_folder(folder, number), UNFINISHED) for number in range(1, count + 1)]

    def train(
        self, resume: bool, overwrite: bool, allow_changed: bool, pauses: Callable[[], dict[str, Any]]
    ) -> RunGroup | None:
        """Train each fold, and return them all, or None after a pause. `pauses` gives `stop_after` and `max_time`."""
        if resume and overwrite:
            raise InputError("folds are either resumed or overwritten; leave one of the two out")
        world().from_first(lambda: self._check_folder(resume, overwrite))
        earlier_steps = 0
        with without_repeats():
            for number in range(1, self._count + 1):
                limits = pauses()
                if limits["stop_after"] is not None:  # it counts the steps of all folds
                    limits["stop_after"] -= earlier_steps
                    if limits["stop_after"] < 1:
                        notify(f"Stopped after fold {number - 1}. {_HOW_TO_RESUME}")
                        return None
                notify(f"Fold {number} of {self._count}.")
                experiment = self._experiment(number, resume)
                if number == 1:
                    self._monitor, self._mode = monitor_of(experiment)
                    world().from_first(lambda: self._begin(overwrite))
                if not self._train_fold(number, experiment, allow_changed, limits):
                    return None
                earlier_steps += experiment.trainer.step
            write_out_of_fold(self._folder, experiment.data.filled["train"])
        return self._group()

    def _check_folder(self, resume: bool, overwrite: bool) -> None:
        if not (overwrite and RunFolder(self._folder).holds_run()):
            group_folder.refuse_other_contents(self._folder, FOLDS)
        if (plan := group_folder.read_plan(self._folder, FOLDS, folds=int)) is None or overwrite:
            return
        if not resume:
            raise InputError(
                f"{self._folder} already holds folds. Go on with them with --resume, replace them with --overwrite, "
                "or name another folder with --out"
            )
        if plan["folds"] != self._count:
            raise InputError(f"{self._folder} holds {plan['folds']} folds, not {self._count}; name another with --out")

    def _experiment(self, number: int, resume: bool) -> Experiment:
        """Build a fold's run. Its recipe names the fold, so `resume` and `evaluate` take it like any other run."""
        section = self._recipe.document().data.get("data")
        section = section if isinstance(section, dict) else {}
        if isinstance(val := section.get("val"), str):
            notify(f"Folds validate on data.train, so {val} is left out. To have it scored, name it as data.test.")
        fold = [f"data.val={1 / self._count!r}"]
        if isinstance(section.get("split"), dict | None):  # anything else is a mistake, which must not be covered up
            fold += [f"data.split.fold={number}", f"data.split.folds={self._count}"]
        return assemble(self._recipe.document(fold), fold_folder(self._folder, number), resume=resume)

    def _begin(self, overwrite: bool) -> None:
        if overwrite:
            self._remove_earlier_runs()
        if kind_of_group(self._folder) is None:
            self._write_plan()
            group_folder.write_table(self._group())
        with contextlib.suppress(InputError):  # a damaged table is written again, fold by fold
            if (earlier := read_group(self._folder)) is not None and len(earlier.members) == self._count:
                self._members = earlier.members
        files.remove_partial_files(self._folder)

    def _write_plan(self) -> None:
        plan = {"folds": self._count, "monitor": self._monitor, "mode": self._mode}
        group_folder.write_plan(self._folder, FOLDS, plan)

    def _remove_earlier_runs(self) -> None:
        """Remove the folder's folds or its one run, unless a process holds any, and nothing of the user's."""
        entries = group_folder.own_entries(self._folder, FOLDS) if kind_of_group(self._folder) else []
        runs = [RunFolder(path) for path in entries if path.is_dir()]
        if RunFolder(self._folder).holds_run():
            runs.append(RunFolder(self._folder))
        with contextlib.ExitStack() as held, group_folder.writing_in(self._folder):
            for run in runs:
                held.enter_context(run.locked())
            for run in runs:
                run.remove_run()
                (run.path / f"{OUT_OF_FOLD}.npy").unlink(missing_ok=True)
                shutil.rmtree(run.path / OUT_OF_FOLD, ignore_errors=True)
        for run in runs:
            with contextlib.suppress(OSError):  # a folder with other files in it stays
                run.checkpoints.rmdir()
                (run.path / ".lock").unlink(missing_ok=True)
                if run.name != self._folder:
                    run.path.rmdir()
        with group_folder.writing_in(self._folder):
            for path in (*(entry for entry in entries if entry.is_file()), self._folder / PLANS[FOLDS]):
                path.unlink(missing_ok=True)

    def _train_fold(self, number: int, experiment: Experiment, allow_changed: bool, limits: dict[str, Any]) -> bool:
        """Train one fold, or only check it if it is finished. Return whether it is finished now."""
        trainer, folder, epochs = experiment.trainer, fold_folder(self._folder, number), experiment.settings.fit.epochs
        assert trainer.recipe_origin is not None
        trainer.recipe_origin.how_to_resume = _HOW_TO_RESUME
        _warn_of_unseen_classes(experiment, number)
        experiment.fit(resume=True, allow_changed=allow_changed, **limits)
        if trainer.epoch > epochs and not allow_changed:
            raise InputError(f"{folder} has trained {trainer.epoch} epochs, so the others cannot end after {epochs}")
        experiment.score_test_data()
        is_finished = trainer.state.is_finished(epochs)
        if not world().rank:
            member = group_folder.member_of(
                folder, COMPLETE if is_finished else UNFINISHED, trainer.state, self._monitor
            )
            if is_finished and experiment.data.test is not None:
                member = replace(member, scores=member.scores | _test_scores(folder))
            self._members[number - 1] = member
            self._write_plan()  # a resume may watch another score
            group_folder.write_table(self._group())
        return is_finished

    def _group(self) -> RunGroup:
        return RunGroup(self._folder, FOLDS, self._monitor, self._mode, {}, self._members)


def _test_scores(run: Path) -> dict[str, float]:
    facts = json.loads((run / TEST_SCORES).read_bytes())
    return {f"test_{name}": score for name, score in facts.items() if isinstance(score, float)}


def _warn_of_unseen_classes(experiment: Experiment, number: int) -> None:
    train, val = experiment.data.sources["train"], experiment.data.sources["val"]
    if not are_labels(train.targets) or not (train.classes or look_like_classes(train.targets, of_images=False)):
        return
    if unseen := np.setdiff1d(val.targets, train.targets).tolist():
        names = listing(brief(train.classes[label] if train.classes else label) for label in unseen)
        warn(f"fold {number} validates on the class {names}, and has no sample of it to train on.")


def describe_folds(folds: RunGroup) -> str:
    """Return a table with each score's mean over the folds, its sample standard deviation, and its extremes."""
    rows = []
    for name in folds.score_names:
        scores = [score for fold in folds.members if math.isfinite(score := fold.scores.get(name, math.nan))]
        if len(scores) < len(folds.members):
            warn(f"{name} is undefined in {len(folds.members) - len(scores)} of the folds, which its row leaves out.")
        if scores:
            spread = statistics.stdev(scores) if len(scores) > 1 else math.nan
            figures = statistics.fmean(scores), spread, min(scores), max(scores)
            rows.append((name, *(format_score(name, figure) for figure in figures)))
    return table((f"{len(folds.members)} folds", "mean", "std", "min", "max"), rows)
