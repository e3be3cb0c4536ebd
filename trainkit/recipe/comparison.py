"""`trainkit compare` puts runs side by side, with the settings that differ, the best scores and the times."""

import csv
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from trainkit.checkpoint import objects
from trainkit.checkpoint.folder import open_checkpoint, run_folder_of
from trainkit.errors import InputError
from trainkit.history.changes import Setup, flattened
from trainkit.history.snapshot import stored_progress
from trainkit.recipe.resuming import stored_recipe
from trainkit.run.state import RunState
from trainkit.support.notices import warn

_MOST_MODEL_COLUMNS = 3


@dataclass
class RunSummary:
    """Holds what a run's latest checkpoint says of its settings and its progress."""

    path: Path
    state: RunState
    settings: Setup
    model_settings: Setup  # empty without a recipe
    model: str  # its size and a hash of its layers
    seconds: float | None


def read_run(path: Path) -> RunSummary:
    """Summarize a run folder or a checkpoint file. This runs no stored code and needs no data."""
    checkpoint = open_checkpoint(path)
    if "run" not in checkpoint.metadata:
        raise InputError(f"{path} holds a model but no history of training; give the folder that `trainkit fit` wrote")
    state, recipe = stored_progress(checkpoint), stored_recipe(checkpoint)
    with checkpoint.interpreting():
        run = checkpoint.metadata["run"]
        settings = {key: str(text) for key, text in run["setup"].items() if not key.startswith("model.")}
        settings["fit.epochs"] = str(run["epochs"])
        for part, data in run["data"].items():
            settings[f"data.{part}"] = f"{data['samples']} samples #{str(data['fingerprint'])[:6]}"
        layers = flattened({"model": recipe.data["model"]}) if recipe else {}
        outline = json.dumps([objects.outline(checkpoint.metadata["objects"], "model"), layers])
        values = sum(array.size for array in checkpoint.model_arrays().values())
    model = f"{values} values #{xxhash.xxh3_64_hexdigest(outline.encode())[:6]}"
    return RunSummary(path, state, settings, layers, model, _seconds(run_folder_of(checkpoint.path), state.epoch))


def _seconds(folder: Path | None, epochs: int) -> float | None:
    """Add up the epochs' times in timing.csv. One that was done again after a resume counts with its latest time."""
    if folder is None or not (path := folder / "timing.csv").is_file():
        return None
    try:
        with path.open(errors="replace", newline="") as file:
            times = {int(row["epoch"]): float(row["seconds"]) for row in csv.DictReader(file)}
    except (OSError, KeyError, TypeError, ValueError, csv.Error):
        warn(f"{path} is damaged, so the run's time is not shown.")
        return None
    wanted = range(1, epochs + 1)
    return round(sum(times[epoch] for epoch in wanted), 3) if all(epoch in times for epoch in wanted) else None


def _differing(setups: Sequence[Setup]) -> list[str]:
    """Return the keys that differ, but not an argument that is missing only because a component has another type."""

    def differs(key: str) -> bool:
        values = {setup.get(key) for setup in setups}
        types = {setup.get(f"{key.rpartition('.')[0]}.type") for setup in setups}
        if len(types) > 1 and not key.endswith(".type"):
            values.discard(None)
        return len(values) > 1

    return sorted(filter(differs, {key for setup in setups for key in setup}))


def compare(runs: Sequence[RunSummary]) -> tuple[list[str], list[list[Any]]]:
    """Return a table's header, and a row for each run. Scores are those of its best epoch; what it lacks is None."""
    keys = _differing([run.settings for run in runs])
    if len({run.model for run in runs}) > 1:
        model_keys = _differing([run.model_settings for run in runs])
        are_few = 0 < len(model_keys) <= _MOST_MODEL_COLUMNS and all(run.model_settings for run in runs)
        keys = (model_keys if are_few else ["model"]) + keys
    bests = [run.state.best or {} for run in runs]
    scores: list[dict[str, Any]] = [
        run.state.rows[best["epoch"] - 1] if best else {} for run, best in zip(runs, bests, strict=True)
    ]
    monitors = [best["monitor"] for best in bests if best]
    names = list(dict.fromkeys([*monitors, *(name for row in scores for name in row if str(name).startswith("val_"))]))
    rows = []
    for run, best, row in zip(runs, bests, scores, strict=True):
        settings = run.settings | run.model_settings | {"model": run.model}
        results = [*map(row.get, names), best.get("epoch"), run.state.epoch, run.seconds]
        rows.append([str(run.path), *map(settings.get, keys), best.get("monitor"), *results])
    return ["run", *keys, "monitor", *names, "best_epoch", "epochs", "seconds"], rows
