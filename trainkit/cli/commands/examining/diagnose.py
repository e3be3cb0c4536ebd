"""Show, layer by layer, the share of gradient values that would underflow or overflow in float16."""

import argparse

from trainkit.cli import options as shared
from trainkit.cli.output import print_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `trainkit diagnose`."""
    shared.add_recipe_or_run(parser)
    parser.add_argument("--loss-scale", metavar="SCALE", type=float, help="default: the run's, or 65536")


def run(options: argparse.Namespace) -> None:
    """Run one batch of the recipe or the run, and print the report."""
    from trainkit.checkpoint.folder import open_checkpoint
    from trainkit.recipe.experiment import assemble
    from trainkit.recipe.resuming import reassemble
    from trainkit.recipe.text.document import Document

    scale = options.loss_scale
    if shared.is_run(options.source):
        checkpoint = open_checkpoint(options.source)
        experiment = reassemble(checkpoint, options.overrides, None, options.trust_code)
        if scale is None and experiment.trainer.scaler is not None:
            with checkpoint.interpreting():
                scale = checkpoint.metadata["run"]["precision"]["current_scale"]
    else:
        experiment = assemble(Document.read(options.source, options.overrides), None)
    fit = experiment.settings.fit
    size = min(fit.micro_batch_size or fit.batch_size, fit.batch_size)
    print_text(str(experiment.trainer.diagnose_float16(experiment.data.sources["train"], size, scale)))
