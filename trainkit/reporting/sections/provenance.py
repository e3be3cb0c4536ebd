"""These parts of a page say how far a run came, what its recipe was, and what it takes to run it again."""

import math
import os
from pathlib import Path
from typing import Any

from trainkit.checkpoint.folder import BEST, LAST
from trainkit.reporting.blocks import Block, Code, Facts, Folded, Notice, Paragraph, Section, counted, number
from trainkit.reporting.stored_run import StoredRun
from trainkit.support.shell import command_line

_PARTS = {"train": "training data", "val": "validation data"}


def progress_blocks(run: StoredRun) -> list[Block]:
    """Say which epoch's model the page is on, and warn if the run is unfinished or has diverged."""
    summary, facts = run.summary, run.facts
    state, planned = summary.state, int(summary.settings["fit.epochs"])
    task = f"{facts['task']} " if facts["task"] else ""
    time = "" if summary.seconds is None or not state.epoch else f" in {_duration(summary.seconds)}"
    text = f"This {task}model has {facts['values']:,} weights. It trained for {counted(state.epoch, 'epoch')}{time}. "
    if state.best and run.is_at_its_best:
        text += f"The page is on epoch {facts['epoch']:,}, which had the best {state.best['monitor']}."
    else:
        text += f"The page is on the checkpoint of step {facts['step']:,}."
    blocks: list[Block] = [Paragraph(text)]
    if not run.is_finished:
        text = f"The run is unfinished: its last checkpoint is after {state.epoch:,} of {counted(planned, 'epoch')}"
        blocks.append(Notice(f"{text}. It may still be running, or it was stopped, or it diverged."))
    losses = ((epoch, row.get(name)) for epoch, row in enumerate(state.rows, 1) for name in ("loss", "val_loss"))
    if bad := [epoch for epoch, loss in losses if isinstance(loss, float) and not math.isfinite(loss)]:
        blocks.append(Notice(f"The run seems to have diverged: a loss was not finite in epoch {bad[0]:,}."))
    return blocks


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"


def recipe_section(run: StoredRun) -> Section:
    """Show the recipe, or the recorded settings of a run from Python, and the model's layers."""
    blocks: list[Block] = [Code(str(run.facts["recipe"]))]
    if not run.facts["recipe"]:
        settings = "\n".join(f"{key}: {value}" for key, value in run.summary.settings.items())
        blocks = [Paragraph("The run was started from Python, so it has no recipe. These were its settings.")]
        blocks.append(Code(settings))
    return Section("Recipe", [*blocks, Folded("The model's layers", Code(str(run.facts["model"])))])


def reproducing_section(run: StoredRun) -> Section:
    """List what decides the run's bits, with the fingerprint by which a second run can be checked."""
    facts = run.facts
    with run.checkpoint.interpreting():
        pairs = [
            ("seed", run.summary.settings.get("seed", number(None))),
            *((_PARTS.get(part, part), _about_data(about)) for part, about in facts["data"].items()),
            ("software", ", ".join(f"{name} {version}" for name, version in facts["versions"].items())),
            ("numerics version", str(facts["numerics_version"])),
            ("own code", ", ".join(facts["code_modules"]) or "none"),
            ("weights' fingerprint", facts["fingerprint"]),
        ]
    same = (
        "With the same data, code and numerics version, any CPU and any number of threads give the same weights, "
        "unless this run was resumed with other settings or its own code does not reproduce."
    )
    return Section("Reproducing it", [Paragraph(same), Facts(pairs), *_steps_to_reproduce(run)])


def _steps_to_reproduce(run: StoredRun) -> list[Block]:
    """Say how to get the page's model again. A second run that went further than this one might find a better one."""
    state, file = run.summary.state, Path("again", "checkpoints", BEST if run.is_at_its_best else LAST)
    stop = None if run.is_finished else state.step
    check = command_line("trainkit", "inspect", file)
    if not run.facts["recipe"]:
        arguments = "out='again'" if stop is None else f"out='again', and stop_after={stop} for fit"
        return [Paragraph(f"Run the script again with {arguments}. This command prints the fingerprint."), Code(check)]
    fit = "trainkit fit recipe.yaml --out again" + ("" if stop is None else f" --stop-after {stop}")
    text = "Save the recipe above as recipe.yaml, and check its paths. The second command prints the fingerprint."
    return [Paragraph(text), Code(f"{fit}\n{check}")]


def _about_data(about: dict[str, Any]) -> str:
    location = about["location"]
    if location is None:
        origin = "from Python"
    else:
        origin = f"of {os.path.basename(location)}" if isinstance(location, str) else "set aside from the training data"
    return f"{about['samples']:,} samples {origin}, with the fingerprint {about['fingerprint']}"


def unsaved_run_sections(folder: Path) -> list[Section]:
    """Return the little that can be said of a run that has no checkpoint."""
    reason = (
        "There are no scores, curves or samples, because the run has written no checkpoint. It may be in its first "
        "epoch still, or it was stopped or diverged there."
    )
    sections = [Section("Scores", [Notice(reason)])]
    if (recipe := folder / "recipe.yaml").is_file():
        sections.append(Section("Recipe", [Code(recipe.read_text("utf-8", "replace"))]))
    return sections
