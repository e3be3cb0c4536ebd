"""Go on with a run, from its checkpoint and the data alone."""

import argparse
from pathlib import Path

from trainkit.cli import options as shared
from trainkit.support.notices import notify


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `trainkit resume`."""
    shared.add_run(parser, "last")
    shared.add_overrides(parser)
    parser.add_argument("--out", metavar="DIR", type=Path, help="default: the folder that the run is in")
    shared.add_trust(parser)
    shared.add_training(parser)


def run(options: argparse.Namespace) -> None:
    """Rebuild the run from its checkpoint and train on, unless it is already finished."""
    from trainkit.checkpoint.folder import open_checkpoint, run_folder_of
    from trainkit.distributed import world
    from trainkit.history.changes import SETTINGS
    from trainkit.history.snapshot import stored_progress
    from trainkit.recipe.final_test import is_scored
    from trainkit.recipe.resuming import reassemble

    shared.use_threads(options)
    checkpoint = world().from_first(lambda: open_checkpoint(options.run))
    state, home = stored_progress(checkpoint), run_folder_of(checkpoint.path)
    with checkpoint.interpreting():
        is_finished = state.is_finished(checkpoint.metadata["run"]["epochs"])
        test = checkpoint.metadata["run"].get("test")
    out = options.out or home or Path("runs", checkpoint.path.stem)
    is_whole = world().from_first(lambda: not (home and _lacks_rows(home, state.epoch)))
    if home and test and is_finished:  # a kill may have come between the last epoch and the test
        is_whole &= world().from_first(lambda: is_scored(home, test, state.step))
    if is_finished and is_whole and not options.overrides and not options.out:
        notify(state.describe_finish())
        return
    experiment = reassemble(checkpoint, options.overrides, out, options.trust_code)
    experiment.fit(resume=checkpoint, allow_changed=options.allow_changed or SETTINGS, **shared.pauses(options))
    experiment.score_test_data()


def _lacks_rows(folder: Path, epochs: int) -> bool:
    """Return whether metrics.csv is behind the checkpoint, as it is if a kill came between writing the two."""
    table = folder / "metrics.csv"
    return not table.is_file() or table.read_bytes().count(b"\n") <= epochs
