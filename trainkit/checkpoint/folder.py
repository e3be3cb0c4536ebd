"""Finding a whole checkpoint, given a file or a run folder."""

import os
import re
from pathlib import Path

from trainkit.checkpoint.file import Checkpoint, NewerFormat
from trainkit.errors import InputError
from trainkit.support.notices import notify

PathLike = str | os.PathLike[str]
LAST, BEST = "last.safetensors", "best.safetensors"


def step_file(step: int) -> str:
    return f"step-{step:06d}.safetensors"


def step_files(folder: Path) -> dict[int, Path]:
    """Oldest first."""
    matches = (re.fullmatch(r"step-([0-9]+)\.safetensors", path.name) for path in folder.glob("step-*"))
    return dict(sorted((int(match[1]), folder / match[0]) for match in matches if match))


def checkpoints_in(run: Path, prefer: str = LAST) -> list[Path]:
    """In the order in which to try them."""
    folder = run / "checkpoints" if (run / "checkpoints").is_dir() else run
    paths = folder / prefer, folder / LAST, *reversed(step_files(folder).values()), folder / BEST
    return [path for path in dict.fromkeys(paths) if path.is_file()]


def run_folder_of(path: Path) -> Path | None:
    """The run folder that a checkpoint file lies in."""
    folder = path.absolute().parent
    return (path.parent.parent if path.parent.name else folder.parent) if folder.name == "checkpoints" else None


def open_checkpoint(run: PathLike, prefer: str = LAST) -> Checkpoint:
    """The file itself; or of a folder the preferred checkpoint, and failing that the newest whole one."""
    run = Path(run)
    if not os.path.exists(run):
        raise InputError(f"{run} does not exist; give a run folder or a checkpoint file")
    if not run.is_dir():
        return Checkpoint(run)
    refusals = []
    for path in checkpoints_in(run, prefer):
        try:
            checkpoint = Checkpoint(path)
        except InputError as error:
            if prefer == BEST == path.name:  # another model in its place would go unnoticed
                raise
            refusals.append(error)
            continue
        if any(isinstance(error, NewerFormat) for error in refusals):
            break
        if refusals or path.name != prefer:
            cause = str(refusals[0]).partition(". Use an earlier")[0] if refusals else f"{run} has no {prefer}"
            notify(f"{cause}. Falling back to {path.name}, the newest whole checkpoint.")
        return checkpoint
    if refusals:
        raise next((error for error in refusals if isinstance(error, NewerFormat)), refusals[0])
    raise InputError(f"{run} holds no checkpoint; give the folder that `trainkit fit` wrote, or a checkpoint file")
