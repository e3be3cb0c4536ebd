"""These contexts run a model for a while in another mode, or with no lasting effect."""

import contextlib
from collections.abc import Iterator

from trainkit.core.random import Generator, drawing_from
from trainkit.core.running_statistics import collecting
from trainkit.core.tape import set_grad_enabled
from trainkit.nn.module import Module


@contextlib.contextmanager
def in_mode(model: Module, training: bool) -> Iterator[None]:
    """Put the model in training or evaluation mode for a block. Afterwards each module has its own mode back."""
    modes = [(module, module.training) for module in model.modules()]
    model.train(training)
    try:
        yield
    finally:
        for module, mode in modes:
            module.training = mode


@contextlib.contextmanager
def dry_run(model: Module, training: bool = False, gradients: bool = False) -> Iterator[None]:
    """Run the model in a block that leaves its modes, its running statistics and the random generator as they were.

    Lazy layers do get their weights.
    """
    with in_mode(model, training), collecting(), drawing_from(Generator()), set_grad_enabled(gradients):
        yield
