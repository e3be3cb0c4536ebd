"""Train the model of a recipe."""

import argparse
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from trainkit.cli import options as shared
from trainkit.cli.output import print_text
from trainkit.distributed import world

_LONGEST_NAME = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `trainkit fit`."""
    shared.add_recipe(parser)
    parser.add_argument("--out", metavar="DIR", type=Path, help="default: runs/ and the recipe's name and overrides")
    parser.add_argument("--resume", action="store_true", help="go on from the run in DIR, if there is one")
    parser.add_argument("--overwrite", action="store_true", help="replace the run in DIR, unless a process holds it")
    parser.add_argument("--folds", metavar="K", type=shared.count, help="cross-validate, with a run for each fold")
    shared.add_training(parser)


def default_folder(recipe: Path, overrides: Sequence[str]) -> Path:
    """Name a run's folder after its recipe and overrides. A simplified name gets a hash, to keep it unique."""
    exact = "-".join([recipe.stem, *sorted(overrides, key=lambda override: override.partition("=")[0])])
    name = re.sub(r"[^\w.=+-]+", "_", exact)[:_LONGEST_NAME]
    digest = hashlib.sha256(exact.encode(errors="replace")).hexdigest()[:6]
    return Path("runs", name if name == exact else f"{name}-{digest}")


def run(options: argparse.Namespace) -> None:
    """Build the recipe's run and train it."""
    from trainkit.recipe.experiment import assemble
    from trainkit.recipe.text.document import Document

    shared.use_threads(options)
    if options.folds is not None:
        _cross_validate(options)
        return
    document = Document.read(options.recipe, options.overrides)
    experiment = assemble(
        document, options.out or default_folder(options.recipe, options.overrides), resume=options.resume
    )
    experiment.fit(
        resume=options.resume,
        overwrite=options.overwrite,
        allow_changed=options.allow_changed,
        **shared.pauses(options),
    )
    experiment.score_test_data()


def _cross_validate(options: argparse.Namespace) -> None:
    from trainkit.tuning.folds import CrossValidation, describe_folds
    from trainkit.tuning.variants import RecipeVariants

    folder = options.out or Path(f"{default_folder(options.recipe, options.overrides)}-{options.folds}-folds")
    folds = CrossValidation(RecipeVariants.read(options.recipe, options.overrides), options.folds, folder)
    finished = folds.train(options.resume, options.overwrite, options.allow_changed, lambda: shared.pauses(options))
    if finished is not None and not world().rank:
        print_text(describe_folds(finished))
