"""This module finds an undamaged checkpoint, given a file or a run folder."""

import os
import re
from pathlib import Path

from trainkit.checkpoint.file import Checkpoint, DamagedFile, NewerFormat
from trainkit.errors import InputError
from trainkit.support.advice import advice
from trainkit.support.notices import notify

PathLike = str | os.PathLike[str]
LAST, BEST = "last.safetensors", "best.safetensors"
SWEEP, FOLDS = "sweep", "folds"
PLANS = {SWEEP: "sweep.json", FOLDS: "folds.json"}  # each marks a folder that holds a group of runs


def kind_of_group(folder: Path) -> str | None:
    """Return SWEEP or FOLDS for the folder of one, and None for any other path."""
    return next((kind for kind, plan in PLANS.items() if os.path.isfile(folder / plan)), None)


def fold_folder(folds: Path, number: int) -> Path:
    """Return the folder of one fold's run, counting from 1."""
    return folds / f"fold-{number}"


def step_file(step: int) -> str:
    """Return the name of the checkpoint file for a step."""
    return f"step-{step:06d}.safetensors"


def step_files(folder: Path) -> dict[int, Path]:
    """Return a folder's step files by their steps, oldest first."""
    matches = (re.fullmatch(r"step-([0-9]+)\.safetensors", path.name) for path in folder.glob("step-*"))
    return dict(sorted((int(match[1]), folder / match[0]) for match in matches if match))


def checkpoints_in(run: Path, prefer: str = LAST) -> list[Path]:
    """Return the checkpoint files of a run folder, in the order in which to try them."""
    folder = run / "checkpoints" if (run / "checkpoints").is_dir() else run
    paths = folder / prefer, folder / LAST, *reversed(step_files(folder).values()), folder / BEST
    return [path for path in dict.fromkeys(paths) if path.is_file()]


def run_folder_of(path: Path) -> Path | None:
    """Return the run folder that a checkpoint file lies in, or None."""
    folder = path.absolute().parent
    return (path.parent.parent if path.parent.name else folder.parent) if folder.name == "checkpoints" else None


def open_checkpoint(run: PathLike, prefer: str = LAST) -> Checkpoint:
    """Open a checkpoint file, or the file `prefer` of a run folder.

    If that file is missing, or damaged and not the best one, the newest whole checkpoint is opened, with a notice.
    """
    run = Path(run)
    if not os.path.exists(run):
        raise InputError(f"{run} does not exist; give a run folder or a checkpoint file")
    if not run.is_dir():
        return Checkpoint(run)
    if kind := kind_of_group(run):
        contents = "a sweep" if kind == SWEEP else "several folds"
        example = "the best, which the first line of best.yaml names" if kind == SWEEP else fold_folder(run, 1)
        raise InputError(
            f"{run} holds {contents}. Name one run in it, such as {example}. "
            f"To go on with the {kind}, give the first command again with --resume"
        )
    refusals: list[InputError] = []
    for path in checkpoints_in(run, prefer):
        try:
            checkpoint = Checkpoint(path)
        except InputError as error:
            # Another model in the place of the best one, or of a later trainkit's, would go unnoticed.
            if prefer == BEST == path.name or isinstance(error, NewerFormat):
                raise
            refusals.append(error)
            continue
        if refusals or path.name != prefer:
            first = refusals[0] if refusals else f"{run} has no {prefer}"
            cause = first.damage if isinstance(first, DamagedFile) else first
            notify(f"{cause}. Falling back to {path.name}, the newest whole checkpoint.")
        return checkpoint
    if refusals:
        raise refusals[0]
    writer = advice(python="a Trainer with out=", command="`trainkit fit`")
    raise InputError(f"{run} holds no checkpoint; give the folder that {writer} wrote, or a checkpoint file")
