"""Show a model's layers with their shapes, parameters, FLOPs and memory."""

import argparse
from typing import Any

from trainkit.cli import options as shared
from trainkit.cli.output import print_text
from trainkit.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_recipe_or_run(parser)
    parser.add_argument(
        "--input-shape",
        metavar="SHAPE",
        type=shared.shapes,
        help="of one sample, such as 3,224,224 or image=3,32,32/tokens=16",
    )
    parser.add_argument("--batch-size", metavar="N", type=shared.count, help="default: that of training, or 64")
    parser.add_argument("--profile", action="store_true", help="add each layer's forward and backward time and GFLOP/s")
    shared.add_threads(parser)


def run(options: argparse.Namespace) -> None:
    from trainkit.diagnostics.summary import profile, summary
    from trainkit.recipe.text.document import describe_failure

    shared.use_threads(options)
    model, example, size, precision = (_of_run if shared.is_run(options.source) else _of_recipe)(options)
    if example is None:
        raise InputError(f"{options.source} does not record its input's shape; add one, such as --input-shape 1,28,28")
    try:
        with precision.computing():
            found = (profile if options.profile else summary)(model, example, options.batch_size or size)
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"the model failed when called on one batch of inputs: {describe_failure(error)}") from error
    print_text(str(found))


def _of_run(options: argparse.Namespace) -> tuple[Any, Any, int, Any]:
    """Return a run's model, its inputs as `summary` takes them, its batch size and its precision."""
    from trainkit.amp import Precision
    from trainkit.checkpoint.folder import BEST, open_checkpoint
    from trainkit.checkpoint.saving import stored_objects
    from trainkit.diagnostics.summary import made_up_batch
    from trainkit.nn.model_inputs import inputs_of
    from trainkit.support.nested import from_paths

    if options.overrides:
        raise InputError(f"{options.overrides[0]} cannot change a saved model; overrides go with a recipe")
    checkpoint = open_checkpoint(options.source, BEST)
    model = stored_objects(checkpoint, ["model"], options.trust_code)["model"]
    with checkpoint.interpreting():
        about = checkpoint.metadata.get("about", {})
        inputs = inputs_of(about, options.input_shape)
        size, precision = about.get("batch_size", 64), Precision.of(about.get("policy"))
    # A recorded dtype reaches `summary` in a batch, since a shape cannot carry it.
    parts = {item.path: item.shape if item.dtype is None else made_up_batch(item, 2) for item in inputs}
    return model, from_paths(parts) if parts else None, size, precision


def _of_recipe(options: argparse.Namespace) -> tuple[Any, Any, int, Any]:
    """Return a recipe's model, its inputs as `summary` takes them, its batch size and its precision."""
    from trainkit.recipe.experiment import assemble
    from trainkit.recipe.text.document import Document

    experiment = assemble(Document.read(options.source, options.overrides), None)
    trainer, fit = experiment.trainer, experiment.settings.fit
    size = min(fit.micro_batch_size or fit.batch_size, fit.batch_size)
    return trainer.model, options.input_shape or experiment.data.example, size, trainer.precision
