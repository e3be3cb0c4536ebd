"""Train briefly at a rising learning rate, and suggest one. Nothing is written."""

import argparse

from trainkit.cli import options as shared
from trainkit.cli.output import print_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `trainkit find-lr`."""
    shared.add_recipe(parser)
    parser.add_argument("--start", metavar="RATE", type=float, default=1e-6, help="the first rate (default: 1e-6)")
    parser.add_argument("--end", metavar="RATE", type=float, default=10.0, help="the last rate (default: 10)")
    parser.add_argument("--steps", metavar="N", type=shared.count, default=100, help="batches to train (default: 100)")
    shared.add_threads(parser)


def run(options: argparse.Namespace) -> None:
    """Run the sweep and print its report."""
    from trainkit.recipe.experiment import assemble
    from trainkit.recipe.text.document import Document

    shared.use_threads(options)
    experiment = assemble(Document.read(options.recipe, options.overrides), None)
    fit = experiment.settings.fit
    report = experiment.trainer.find_lr(
        experiment.data.sources["train"],
        start=options.start,
        end=options.end,
        steps=options.steps,
        batch_size=fit.batch_size,
        micro_batch_size=fit.micro_batch_size,
        clip_grad_norm=fit.clip_grad_norm,
        deterministic=fit.deterministic,
    )
    print_text(str(report))
