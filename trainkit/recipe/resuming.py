"""This module rebuilds a recipe's run from its checkpoint and the data alone."""

import os
from collections.abc import Sequence
from pathlib import Path

from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.folder import run_folder_of
from trainkit.checkpoint.saving import stored_objects
from trainkit.data.archives import on_disk
from trainkit.errors import InputError, brief
from trainkit.history.snapshot import stored_progress
from trainkit.recipe.experiment import Experiment, StoredCode, assemble
from trainkit.recipe.text.document import Document
from trainkit.support.notices import notify
from trainkit.training.callbacks.tensorboard import TensorBoard


def stored_recipe(checkpoint: Checkpoint, overrides: Sequence[str] = ()) -> Document | None:
    """Return the checkpoint's recipe with the overrides applied, or None if the run was started from Python."""
    with checkpoint.interpreting():
        text = checkpoint.metadata.get("run", {}).get("recipe")
        return text and Document(text, f"the recipe in {checkpoint.path}", Path(), overrides)


def _refuse_missing_data(checkpoint: Checkpoint, document: Document) -> None:
    with checkpoint.interpreting():
        places = {part: facts["location"] for part, facts in checkpoint.metadata["run"]["data"].items()}
        missing = {
            part: place
            for part, place in places.items()
            if isinstance(place, str) and os.path.isabs(place) and not document.is_overridden(("data", part))
            if not os.path.exists(on_disk(Path(place)))
        }
    if missing:
        overrides = " ".join(f"data.{part}=PATH" for part in missing)
        raise InputError(
            f"the run's data is no longer at {' and '.join(missing.values())}. Add its new place: {overrides}"
        )


def reassemble(checkpoint: Checkpoint, overrides: Sequence[str], out: Path | None, trust_code: bool) -> Experiment:
    """Build the experiment that wrote this checkpoint, with its stored model and code, to train on in `out`."""
    stored_progress(checkpoint)  # refuses a file that holds only a model
    document = stored_recipe(checkpoint, overrides)
    if not document:
        raise InputError(
            f"{checkpoint.path} was started from Python, which supplied its data. "
            "Run the script again, with resume=True in its call of fit"
        )
    if any(key[0] == "model" for key in document.overridden):
        raise InputError(
            "the model cannot change on resume, as the checkpoint's weights belong to it; "
            "start a new run with `trainkit fit`"
        )
    _refuse_missing_data(checkpoint, document)
    found = stored_objects(checkpoint, ["model", "definitions"], trust_code)
    with checkpoint.interpreting():
        stored = StoredCode(found["model"], dict(found["definitions"]), checkpoint)
        if not all(map(callable, stored.definitions.values())):
            raise TypeError("a definition is no class or function")
    experiment = assemble(document, out, stored)
    if out is not None:
        _keep_logs_with_run(experiment, document, out, run_folder_of(checkpoint.path))
    return experiment


def _keep_logs_with_run(experiment: Experiment, document: Document, out: Path, home: Path | None) -> None:
    """Keep a `log_dir` that only the checkpoint names from sending the writes of the run in `out` elsewhere."""
    is_home = home is not None and home.resolve() == out.resolve()
    for place, callback in enumerate(experiment.trainer.callbacks):
        if isinstance(callback, TensorBoard) and not document.is_overridden(("callbacks", place, "log_dir")):
            stored = callback.log_dir
            if callback._stay_with_run(out, is_home):
                notify(
                    f"The checkpoint's log_dir, {brief(stored)}, is not this run's, so it logs in "
                    f"{out / callback.log_dir}. To log elsewhere, add callbacks.{place}.log_dir=PATH."
                )
