"""This module runs a sweep: it opens the folder, starts the jobs, and has each take trials until none is left."""

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from trainkit.checkpoint.folder import SWEEP
from trainkit.errors import InputError, RunError, lines
from trainkit.history import changes
from trainkit.kernels.workers import get_num_threads, set_num_threads
from trainkit.support.advice import advising_commands
from trainkit.support.notices import notify, warn, without_repeats
from trainkit.tuning import group_folder
from trainkit.tuning.run_group import RunGroup
from trainkit.tuning.sweep.journal import Journal, lock_in, try_to_take
from trainkit.tuning.sweep.plan import SweepPlan, plan_sweep
from trainkit.tuning.sweep.progress import SweepProgress, count_done, warn_of_idle_keys
from trainkit.tuning.sweep.trial import train_trial

_SECONDS_BETWEEN_LOOKS = 0.25


def run_sweep(
    recipe: Path, arguments: Sequence[str], folder: Path, *, trials: int | None, prunes: bool, jobs: int, resume: bool
) -> RunGroup:
    """Carry out `trainkit sweep`, and return the trials once all have ended, here or in other processes."""
    group_folder.refuse_other_contents(folder, SWEEP)
    if (earlier := _stored_plan(folder)) is not None:
        if not resume and not _is_being_worked_on(folder):
            raise InputError(f"{folder} already holds a sweep. Go on with it with --resume, or name another with --out")
        trials = trials or earlier["trials"]
    with without_repeats():
        plan = plan_sweep(recipe, arguments, trials, prunes)
        with _taking_part(folder, plan):
            journal = Journal(folder, plan)
            jobs = max(1, min(_that_fit(jobs), plan.count - count_done(journal.group())))
            with _further_jobs(folder, plan, jobs):
                _work(journal, plan, is_alone=jobs == 1)
            if earlier is not None:
                journal.renew_best_recipe()
            group = journal.group()
    warn_of_idle_keys(group)
    if plan.caveat:  # once more, as the trials have pushed it off the screen
        warn(plan.caveat)
    return group


def _that_fit(jobs: int) -> int:
    """Return how many of the jobs can have a core. More would be no faster, and each takes memory."""
    if jobs > (most := max(os.cpu_count() or 1, get_num_threads())):
        notify(f"This machine has cores for {most} of the {jobs:,} jobs, so only that many run.")
    return min(jobs, most)


def _stored_plan(folder: Path) -> dict[str, Any] | None:
    return group_folder.read_plan(folder, SWEEP, setup=dict, trials=int | None)


def _is_being_worked_on(folder: Path) -> bool:
    """Say whether a process is running the folder's sweep. The same command then joins it, with no --resume."""
    lock = lock_in(folder, "running")
    with group_folder.writing_in(folder), lock_in(folder, "journal"):
        if is_free := try_to_take(lock):
            lock.release()
    return not is_free


@contextlib.contextmanager
def _taking_part(folder: Path, plan: SweepPlan) -> Iterator[None]:
    """Write the plan, unless the folder has another, and mark the sweep as running for this block."""
    running = lock_in(folder, "running")
    try:
        with lock_in(folder, "journal"):
            if (earlier := _stored_plan(folder)) and (changed := changes.differences(earlier["setup"], plan.setup)):
                problem = f"the sweep in {folder} began in another way, so new trials could not be compared with its:"
                remedy = "Undo that, or name another folder with --out."
                raise InputError(lines(problem, *(f"  {text}" for text in changed.values()), remedy))
            try_to_take(running)
            group_folder.write_plan(folder, SWEEP, plan.as_json())
    except (OSError, NotImplementedError) as error:
        raise InputError(f"cannot lock and write files in {folder} ({error}); name another with --out") from None
    try:
        yield
    finally:
        running.release()


def _work(journal: Journal, plan: SweepPlan, is_alone: bool) -> None:
    """Train trials until all have ended. While others have the last ones, stay to take over if they die."""
    progress, has_said_so = SweepProgress(journal.group(), plan.count, is_alone), not is_alone
    while True:
        if (claim := journal.claim()) is not None:
            try:
                member = train_trial(plan, claim, journal, progress.epoch)
            finally:
                claim.lock.release()
                progress.close()
            progress.trial(claim, member, journal.group())
            continue
        group = journal.group()
        if count_done(group) >= max(plan.count, len(group.members)):
            return
        if not has_said_so:
            notify("Other processes have the last trials. This one waits, to take over if they stop.")
            has_said_so = True
        time.sleep(_SECONDS_BETWEEN_LOOKS)


@contextlib.contextmanager
def _further_jobs(folder: Path, plan: SweepPlan, jobs: int) -> Iterator[None]:
    """Share this process's threads with `jobs - 1` others that work on the sweep, and end those with the block."""
    threads = get_num_threads()
    shares = [max(1, (threads + job) // jobs) for job in range(jobs)]
    context = multiprocessing.get_context("spawn")
    processes = [context.Process(target=_job, args=(folder, plan, share)) for share in shares[1:]]
    try:
        set_num_threads(shares[0])
        for process in processes:
            process.start()
        yield
    finally:
        set_num_threads(threads)
        for process in (started := [process for process in processes if process.pid is not None]):
            process.terminate()  # one that is training saves first
        for process in started:
            process.join()


def _job(folder: Path, plan: SweepPlan, threads: int) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    set_num_threads(threads)
    try:
        with advising_commands(), without_repeats():
            _work(Journal(folder, plan), plan, is_alone=False)
    except KeyboardInterrupt:
        sys.exit(130)
    except (InputError, RunError) as error:  # the first process takes its trial over, and stops at the same fault
        notify(f"A job has stopped: {error}")
        sys.exit(1)


def _die_with_parent() -> None:
    """End this job at once if the command is killed, which costs no more than that kill does."""
    if (parent := multiprocessing.parent_process()) is not None:
        multiprocessing.connection.wait([parent.sentinel])
        os._exit(1)
