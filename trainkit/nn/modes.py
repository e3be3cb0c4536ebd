"""These contexts run a model for a while in another mode, or with no lasting effect."""

import contextlib
import contextvars
from collections.abc import Iterator

from trainkit.core.random import Generator, drawing_from
from trainkit.core.running_statistics import collecting
from trainkit.core.tape import set_grad_enabled
from trainkit.nn.module import Module

_trial = contextvars.ContextVar("trial", default=False)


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
def dry_run(model: Module, training: bool = False, gradients: bool = False, trial: bool = True) -> Iterator[None]:
    """Run the model in a block that leaves its modes, its running statistics and the random generator as they were.

    Lazy layers do get their weights. A `trial` is for shapes and checks, and its outputs never reach the user.
    """
    outer = _trial.set(trial)
    try:
        with in_mode(model, training), collecting(), drawing_from(Generator()), set_grad_enabled(gradients):
            yield
    finally:
        _trial.reset(outer)


def is_trial() -> bool:
    """Say whether the model is only being tried, so that a layer may run before it has been fitted to data."""
    return _trial.get()
