"""Reading what a checkpoint holds as plain data, for `trainkit inspect`. None of its code runs."""

import dataclasses
from typing import Any

from trainkit.amp import MixedPrecisionStats
from trainkit.checkpoint import objects
from trainkit.checkpoint.file import Checkpoint
from trainkit.core.fingerprints import fingerprint
from trainkit.history.snapshot import stored_progress
from trainkit.run.state import RunState


def stored_code(checkpoint: Checkpoint) -> dict[str, str]:
    """Return the user's source code that the checkpoint stores, by module name."""
    return objects.stored_code(checkpoint.metadata["objects"]) if "objects" in checkpoint.metadata else {}


def precision_stats(stored: dict[str, Any]) -> MixedPrecisionStats:
    """Rebuild the precision statistics from their stored dict, which may come from another version."""
    names = [field.name for field in dataclasses.fields(MixedPrecisionStats)]
    return MixedPrecisionStats(**{name: stored[name] for name in names if name in stored})


def describe(checkpoint: Checkpoint) -> dict[str, Any]:
    """Return the facts that `trainkit inspect --json` prints."""
    metadata, arrays = checkpoint.metadata, checkpoint.model_arrays()
    state = stored_progress(checkpoint) if "run" in metadata else RunState()
    with checkpoint.interpreting():
        run, about, description = metadata.get("run", {}), metadata.get("about", {}), metadata.get("objects")
        return {
            "file": str(checkpoint.path),
            **{name: metadata[name] for name in ("format_version", "numerics_version")},
            "versions": metadata["versions"] | (objects.libraries(description) if description else {}),
            "step": state.step,
            "epoch": state.epoch,
            "epochs": run.get("epochs"),
            "finished": "epochs" not in run or state.is_finished(run["epochs"]),
            "fingerprint": fingerprint(arrays),
            "values": sum(array.size for array in arrays.values()),
            "precision": run.get("precision") or MixedPrecisionStats().as_dict(),
            "best": state.best,
            "history": state.rows,
            **{name: about.get(name) for name in ("classes", "input_shape", "task", "preprocessing")},
            **{name: run.get(name) for name in ("data", "recipe")},
            "code_modules": list(stored_code(checkpoint)),
            "model": objects.outline(description, "model") if description else None,
        }
