"""Draw the curves of one run or several, and the first one's confusion matrix."""

import argparse
from pathlib import Path
from typing import Any

from trainkit.cli import options as shared
from trainkit.cli.output import print_text
from trainkit.errors import InputError, one_line
from trainkit.support.notices import notify


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `trainkit plot`."""
    parser.add_argument("runs", metavar="RUN", type=Path, nargs="+", help="run folders or checkpoint files")
    parser.add_argument(
        "-o", "--out", metavar="FILE", type=Path, help=".png, .svg, .pdf or .jpg; default: plot.png, in a single run"
    )
    shared.add_trust(parser)
    shared.add_threads(parser)


def run(options: argparse.Namespace) -> None:
    """Write the picture and print its path."""
    from trainkit.history.plots import check_destination, write_plot
    from trainkit.recipe.comparison import read_run

    runs = shared.with_wildcards_expanded(options.runs)
    first = runs[0]
    out = options.out or (first if len(runs) == 1 and first.is_dir() else Path()) / "plot.png"
    check_destination(out)
    shared.use_threads(options)
    states = {str(path): read_run(path).state for path in runs}
    for name, state in states.items():
        if not state.rows:
            raise InputError(f"{name} has not finished an epoch, so it has no curves yet")
    write_plot(out, states, _confusion(first, options.trust_code))
    print_text(one_line(out))


def _confusion(run: Path, trust_code: bool) -> Any:
    """Return the confusion matrix of the run's best model on its validation data, or None if there is none."""
    from trainkit.checkpoint.folder import BEST, open_checkpoint
    from trainkit.figures.confusion import ConfusionMatrix
    from trainkit.inference.assessment import assess

    try:
        found = assess(open_checkpoint(run, BEST), trust_code=trust_code)
    except InputError as error:
        notify(f"Drawing the curves alone, with no confusion matrix: {error}")
        return None
    if found.confusion is None:
        return None
    if (counts := found.confusion.matrix()) is None:
        notify(f"Drawing the curves alone, as {found.confusion.class_count:,} classes are too many for a matrix.")
        return None
    title = f"{run.name or run}: {counts.trace():,} of {counts.sum():,} right"
    return ConfusionMatrix(title, found.classes or list(map(str, range(len(counts)))), counts)
