"""Runs side by side: the settings in which they differ, their best scores and their times."""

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
class Record:
    """What a run's latest checkpoint says of it. Reading it runs no stored code and needs no data."""

    path: Path
    state: RunState
    settings: Setup
    model_settings: Setup  # empty without a recipe
    model: str  # its size and a hash of its layers
    seconds: float | None


def read_run(path: Path) -> Record:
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
    return Record(path, state, settings, layers, model, _seconds(run_folder_of(checkpoint.path), state.epoch))


def _seconds(folder: Path | None, epochs: int) -> float | None:
    """An epoch that was done again after a resume counts once, with its latest time."""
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
    """An argument that some runs lack only because their component is of another type is no difference of its own."""

    def differs(key: str) -> bool:
        values = {setup.get(key) for setup in setups}
        types = {setup.get(f"{key.rpartition('.')[0]}.type") for setup in setups}
        return len(values - {None} if len(types) > 1 and not key.endswith(".type") else values) > 1

    return sorted(filter(differs, {key for setup in setups for key in setup}))


def compare(records: Sequence[Record]) -> tuple[list[str], list[list[Any]]]:
    """A header, and a row for each run. Scores are those of its best epoch; what a run lacks is None."""
    keys = _differing([record.settings for record in records])
    if len({record.model for record in records}) > 1:
        model_keys = _differing([record.model_settings for record in records])
        are_few = 0 < len(model_keys) <= _MOST_MODEL_COLUMNS and all(record.model_settings for record in records)
        keys = (model_keys if are_few else ["model"]) + keys
    bests = [record.state.best or {} for record in records]
    scores: list[dict[str, Any]] = [
        record.state.rows[best["epoch"] - 1] if best else {} for record, best in zip(records, bests, strict=True)
    ]
    monitors = [best["monitor"] for best in bests if best]
    names = list(dict.fromkeys([*monitors, *(name for row in scores for name in row if str(name).startswith("val_"))]))
    rows = []
    for record, best, row in zip(records, bests, scores, strict=True):
        settings = record.settings | record.model_settings | {"model": record.model}
        results = [*map(row.get, names), best.get("epoch"), record.state.epoch, record.seconds]
        rows.append([str(record.path), *map(settings.get, keys), best.get("monitor"), *results])
    return ["run", *keys, "monitor", *names, "best_epoch", "epochs", "seconds"], rows
