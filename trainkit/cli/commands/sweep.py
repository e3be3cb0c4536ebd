"""Train a recipe with many values of its keys, and find the best."""

import argparse
from pathlib import Path

from trainkit.cli import options as shared
from trainkit.cli.commands.fit import default_folder
from trainkit.cli.output import print_text
from trainkit.errors import RunError
from trainkit.support.extras import import_extra
from trainkit.support.notices import notify
from trainkit.support.shell import command_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `trainkit sweep`."""
    parser.add_argument("recipe", metavar="RECIPE", type=Path, help="a YAML file")
    parser.add_argument(
        "overrides",
        metavar="KEY=SPACE",
        nargs="+",
        help="a space is a,b,c or 0.1..0.5 or log:1e-4..1e-1 or int:1..4. One value holds for all trials",
    )
    parser.add_argument("--trials", metavar="N", type=shared.count, help="in all; without it, lists make a grid")
    parser.add_argument("--jobs", metavar="J", type=shared.count, default=1, help="trials at a time, sharing the cores")
    parser.add_argument("--out", metavar="DIR", type=Path, help="default: runs/, the recipe's name and -sweep")
    parser.add_argument("--resume", action="store_true", help="go on with the sweep in DIR, if there is one")
    parser.add_argument("--no-pruning", action="store_true", help="train even poor trials to their end")
    shared.add_threads(parser)


def run(options: argparse.Namespace) -> None:
    """Run the trials, and print the best ones."""
    import_extra("optuna", "trainkit sweep")
    from trainkit.tuning.group_folder import BEST_RECIPE
    from trainkit.tuning.run_group import SWEEP, TABLES
    from trainkit.tuning.sweep.progress import describe_sweep
    from trainkit.tuning.sweep.running import run_sweep

    shared.use_threads(options)
    folder = options.out or Path(f"{default_folder(options.recipe, ())}-sweep")
    group = run_sweep(
        options.recipe,
        options.overrides,
        folder,
        trials=options.trials,
        prunes=not options.no_pruning,
        jobs=options.jobs,
        resume=options.resume,
    )
    if (best := group.best) is None:
        first = group.members[0]
        raise RunError(
            f"no trial trained to its end, and {folder / TABLES[SWEEP]} says why. "
            f"The first one {first.state}: {first.note}"
        )
    print_text(describe_sweep(group))
    again = command_line("trainkit", "fit", folder / BEST_RECIPE)
    notify(f"The best run is in {best.folder}. To train it again, and score any data.test: {again}")
