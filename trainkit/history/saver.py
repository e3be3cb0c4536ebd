"""Keeping a run on the disk: when to save, which checkpoint is best, and where a resume starts."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trainkit.checkpoint.file import Checkpoint, check_limits
from trainkit.checkpoint.folder import BEST, LAST, open_checkpoint, run_folder_of, step_file
from trainkit.data.sources import Source
from trainkit.diagnostics import non_finite
from trainkit.distributed import world
from trainkit.errors import InputError, listing
from trainkit.history.outside.forgotten import Forgotten
from trainkit.history.restoring import restore
from trainkit.history.run_folder import RunFolder
from trainkit.history.snapshot import CheckpointBuilder, stored_progress
from trainkit.kernels.workers import get_num_threads
from trainkit.ops.gradients import all_finite
from trainkit.run.directions import directions_of
from trainkit.run.record import Run
from trainkit.run.settings import FitPlan, watched_score
from trainkit.support.advice import advice
from trainkit.support.arguments import is_real
from trainkit.support.notices import notify, warn
from trainkit.support.shell import command_line
from trainkit.tasks.metrics import improves


def refuse_used_folder(path: Path) -> None:
    """Raise an InputError if the folder already holds a run, which a new one would overwrite."""
    if RunFolder(path).holds_run():
        choices = advice(
            python="Go on from it with resume=True, replace it with overwrite=True, or name another folder with out=",
            command="Go on from it with `trainkit fit --resume` or `trainkit resume`, "
            "replace it with `trainkit fit --overwrite`, or name another folder with --out",
        )
        raise InputError(f"{path} already holds a run. {choices}")


def _score(row: dict[str, Any], name: str) -> float | None:
    return float(row[name]) if is_real(row.get(name)) else None


class RunSaver:
    """Resumes a run from its checkpoint, saves it as it goes, and keeps track of its best epoch.

    Without a folder, and on all ranks but 0, it writes nothing. `scores` names the scores that each epoch reports.
    """

    def __init__(self, run: Run, plan: FitPlan, sources: dict[str, Source], scores: list[str]) -> None:
        self._run, self._settings = run, run.checkpointing
        self._plan, self._sources, self._columns = plan, sources, ["epoch", "step", *scores, "lr"]
        self._monitor = self._settings.monitor or watched_score("", None, scores)
        if not run.callbacks.items:  # which may add scores of their own
            watched_score("checkpoint.monitor", self._monitor, scores)
        self._mode = self._settings.mode or directions_of(run).mode(self._monitor, "checkpoint.monitor")
        # Steps that compete, as a GAN's do, have their lowest summed loss before they have learnt anything.
        self._compares_epochs = self._settings.monitor is not None or len(run.objectives) == 1
        self._folder = None if run.folder is None or world().rank else RunFolder(run.folder)
        self._best_on_disk: float | None = None
        self._saved_at = time.perf_counter()
        self._forgotten: Forgotten | None = None

    @contextlib.contextmanager
    def open_run(self, resume: Any, allow_changed: bool | str) -> Iterator[None]:
        """Lock the run's folder for this block, and first restore the run if it is to resume. See `Trainer.fit`."""
        run, folder = self._run, self._folder
        if run.folder is not None or not isinstance(resume, bool):
            self._builder = CheckpointBuilder(run, self._plan, self._sources)
        with contextlib.ExitStack() as held:
            world().from_first(lambda: held.enter_context(folder.locked()) if folder else None)
            if self._plan.overwrite:
                world().from_first(lambda: folder.remove_run() if folder else None)
            checkpoint = world().from_first(lambda: self._checkpoint_to_resume(resume))
            if checkpoint is not None:
                restore(self._builder, checkpoint, allow_changed)
                self._rescore_best()
                self._warn_of_better_epoch()
            if folder is not None:
                if checkpoint is not None:
                    self._link_last_and_best(folder, checkpoint.path)
                    folder.read_timing()
                    if checkpoint.path.name == LAST:  # a kill may have cut that save short, and no other need follow
                        folder.remove_old_steps(run.state.step, self._settings.keep)
                run.callbacks.share_folder(folder)
                folder.write_metrics(run.state.rows, self._columns)
                if run.origin is not None:
                    folder.write_recipe(run.origin.recipe)
            if checkpoint is not None:
                checkpoint.arrays.clear()  # the caller may hold the checkpoint for as long as the run lasts
            yield

    def _checkpoint_to_resume(self, resume: Any) -> Checkpoint | None:
        folder = self._folder
        if resume is True:
            return open_checkpoint(folder.name) if folder and folder.holds_run() else None
        checkpoint = None
        if resume:
            checkpoint = resume if isinstance(resume, Checkpoint) else open_checkpoint(resume)
        home = checkpoint and run_folder_of(checkpoint.path)
        if folder is not None and not (home and home.samefile(folder.path)):
            refuse_used_folder(folder.name)
        return checkpoint

    def _rescore_best(self) -> None:
        """Give the best epoch its value of the score that is watched now, if the run used to watch another."""
        state = self._run.state
        if state.best is not None and state.best["monitor"] != self._monitor:
            score = _score(state.rows[state.best["epoch"] - 1], self._monitor)
            state.best = None if score is None else state.best | {"monitor": self._monitor, "score": score}

    def _warn_of_better_epoch(self) -> None:
        """Say so if an earlier epoch beats the best one, as after a change of the watched score or its direction."""
        state = self._run.state
        if state.best is None:
            return
        epoch, best = None, state.best["score"]
        for number, row in enumerate(state.rows, 1):
            if improves(score := _score(row, self._monitor), best, self._mode):
                epoch, best = number, score
        if epoch is not None:
            warn(
                f"epoch {epoch} had a better {self._monitor} than epoch {state.best['epoch']}, which the run took for "
                f"its best when it ranked epochs in another way. Only the epochs to come can replace {BEST}."
            )

    def _link_last_and_best(self, folder: RunFolder, source: Path) -> None:
        """Make `last` the checkpoint that the run goes on from, and find the best one so far."""
        state = self._run.state
        self._best_on_disk = self._score_of(folder.checkpoints / BEST)
        if self._best_on_disk is None and state.best is not None:
            for candidate in source, source.with_name(BEST), source.with_name(step_file(state.best["step"])):
                if self._score_of(candidate) == state.best["score"]:
                    folder.adopt(candidate, BEST)
                    self._best_on_disk = state.best["score"]
                    break
        last = folder.checkpoints / LAST
        if not (last.exists() and last.samefile(source)):
            folder.adopt(source, LAST)

    def _score_of(self, path: Path) -> float | None:
        """Return the watched score of the checkpoint at `path`, or None unless it is whole and from an epoch's end."""
        try:
            state = stored_progress(Checkpoint(path))
        except InputError:
            return None
        return _score(state.rows[-1], self._monitor) if state.rows and not state.position else None

    def check_storable(self) -> None:
        """Raise now if a checkpoint could not be written. Call it once callbacks have set up their state and hooks."""
        if self._folder is not None:
            check_limits(*self._builder.build())
            self._forgotten = Forgotten(self._run, self._sources.values())
            self._is_resumed = self._run.state.step > 0
            stored = self._builder.changed_settings
            present = self._forgotten.changed_settings(stored)
            if lost := [words for words in stored if present[words] != stored[words]]:
                warn(
                    f"this resume differs from the unbroken run, which had changed {listing(lost)}. "
                    "Make that change again in a callback's on_fit_start."
                )

    def note_unsaved(self, words: str) -> None:
        """Have later checkpoints say that the run changes an object which they do not hold. `words` describes it."""
        if words not in self._builder.unsaved:
            self._builder.unsaved = sorted([*self._builder.unsaved, words])

    def after_step(self) -> None:
        """Save if enough steps or minutes have passed."""
        steps, minutes = self._settings.every_steps, self._settings.every_minutes
        on_time = minutes is not None and time.perf_counter() - self._saved_at >= 60 * minutes
        if on_time or (steps is not None and self._run.state.step % steps == 0):
            self.save()

    def after_epoch(self, row: dict[str, Any]) -> None:
        """Note whether the epoch with this row of scores is the best so far, then save and write metrics.csv."""
        state = self._run.state
        score = _score(row, watched_score("checkpoint.monitor", self._monitor, list(row)))
        is_best = self._compares_epochs and improves(score, state.best["score"] if state.best else None, self._mode)
        if is_best:
            state.best = {"monitor": self._monitor, "score": score, "epoch": state.epoch, "step": state.step}
        is_best = is_best and not improves(self._best_on_disk, score, self._mode)
        self.save(is_best or not self._compares_epochs)
        if self._folder is not None:
            self._folder.add_metrics(state.rows)

    def note_timing(self, seconds: float, samples_per_second: float) -> None:
        """Add the epoch that has just ended to timing.csv."""
        if self._folder is not None:
            self._folder.note_timing(self._run.state.epoch, seconds, samples_per_second, get_num_threads())

    def save(self, is_best: bool = False) -> None:
        """Write a checkpoint, which becomes `last` and perhaps `best`. Weights that are not finite end the run."""
        run = self._run
        run.callbacks.use_averaged_weights(run.model)
        # Only weights that the step has moved are checked. All updates but the last have lost their gradients by now.
        earlier = {item for update in run.updates[:-1] for item in update.optimizer._parameters() if item.requires_grad}
        for name, parameter in run.model.named_parameters():
            if (parameter.grad is not None or parameter in earlier) and not all_finite([parameter.array]):
                raise non_finite.diverged(run.state, "the weights became NaN or infinite", name, in_step=False)
        if self._folder is not None:
            self._name_what_is_forgotten()
            self._folder.save(run.state.step, *self._builder.build(), is_best, self._settings.keep)
        self._saved_at = time.perf_counter()

    def _name_what_is_forgotten(self) -> None:
        if self._forgotten is None:
            return
        if changed := self._forgotten.newly_changed():
            problem = f"The run changes {listing(changed)}, which no checkpoint holds."
            remedy = "Save such state through a callback's state_dict and load_state_dict."
            if self._is_resumed:
                warn(f"{problem} If training depends on that, this resume differs from the unbroken run. {remedy}")
            else:
                notify(f"{problem} If training depends on that, a resume will differ from the unbroken run. {remedy}")
        self._builder.changed_settings = self._forgotten.changed_settings(self._builder.changed_settings)

    def how_to_resume(self) -> str:
        """Return a sentence that tells the user how to go on with a paused run."""
        origin = self._run.origin
        if self._folder is None or origin is None:
            return "To go on, call fit again with resume=True."
        if origin.how_to_resume is not None:
            return origin.how_to_resume
        trust = ["--trust-code"] if self._builder.holds_code else []
        return f"To go on: {command_line('trainkit', 'resume', self._folder.name, *trust)}"
