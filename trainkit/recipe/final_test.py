"""This module scores a finished run on its recipe's `data.test`, which nothing else in the run reads."""

import contextlib
import json
from pathlib import Path

from trainkit.checkpoint.folder import BEST, open_checkpoint
from trainkit.distributed import world
from trainkit.errors import RunError
from trainkit.history.run_folder import TEST_SCORES
from trainkit.inference.assessment import assess
from trainkit.support import files
from trainkit.support.notices import notify
from trainkit.support.text import format_score


def is_scored(run: Path, location: str, steps: int) -> bool:
    """Say whether the run's folder has the scores on this data, from when the run ended after so many steps."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads((run / TEST_SCORES).read_bytes())
        return bool(stored["location"] == location and stored["run_steps"] == steps)
    return False


def score_once(run: Path, location: str, steps: int) -> None:
    """Score the run's best checkpoint, report the result and keep it in the folder, unless it is there already."""
    if world().from_first(lambda: is_scored(run, location, steps)):
        return
    checkpoint = world().from_first(lambda: open_checkpoint(run, BEST))
    found = assess(checkpoint, location, trust_code=True)  # this process has just trained with that code
    if world().rank:
        return
    scores = ", ".join(f"{name} {format_score(name, score)}" for name, score in found.scores.items())
    notify(f"Test, on the {found.samples:,} samples of {found.data}: {scores}. {run / TEST_SCORES} has more.")
    facts = found.as_json() | {"split": "test", "location": location, "run_steps": steps}
    try:
        files.write_bytes(run / TEST_SCORES, json.dumps(facts, indent=2).encode() + b"\n")
    except OSError as error:
        raise RunError(f"could not write {run / TEST_SCORES}: {error.strerror}. Resume the run to try again.") from None
