"""Observers are told what a model does as it runs. Export, summaries, diagnosis and `verify` are built on them.

    class OpCounter(Observer):
        count = 0

        def after_forward(self, op, args, outputs):
            self.count += 1

    with observing(OpCounter()) as counter:
        model(x)

Code that sends an event first tests `if observers.active`, and that test is all that training pays.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, TypeVar


class Observer:
    """This is the base of all observers. Each method is an event and does nothing, so override those that you need.

    Ops, tensors and modules are typed as Any because their files import this one. An observer must not change them.
    """

    needs_every_layer = True
    """If this is true, a `Sequential` calls every layer. If not, it may fuse neighbouring layers, unseen."""

    needs_writes_as_ops = False
    """If this is true, every change in place is computed by ops and reported. If not, most go straight to memory."""

    def before_forward(self, op: Any, args: tuple[Any, ...]) -> None:
        """The op is about to run on `args`, which are the tensors and settings that `apply` was given."""

    def after_forward(self, op: Any, args: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        """The op has computed the tensors `outputs`."""

    def before_backward(self, op: Any, grad: Any) -> None:
        """The array `grad` is the whole gradient of the tensor whose `grad_fn` is `op`, after any hooks.

        An op with several outputs gets a list, with None for each unused output.
        """

    def after_backward(self, op: Any) -> None:
        """The op has passed its gradients on."""

    def module_entered(self, module: Any, args: tuple[Any, ...]) -> None:
        """The module's `forward` is about to run on the positional arguments `args`."""

    def module_left(self, module: Any, output: Any) -> None:
        """The module has returned `output`. This event is not sent if it raised an error."""

    def values_read(self, tensor: Any, how: str) -> None:
        """Something other than an op takes the tensor's values. `how` names the way, such as "item" or "numpy".

        This is the only event that comes from every thread, and not just from the one that began observing.
        """

    def changed_in_place(self, tensor: Any, source: Any) -> None:
        """The tensor, which is no view, has taken the values of the op's result `source`. See `needs_writes_as_ops`."""

    def announced(self, label: str, tensor: Any) -> None:
        """The training step shows a tensor that no module returns, under a label such as "the loss"."""


AnyObserver = TypeVar("AnyObserver", bound=Observer)

active: list[tuple[int, Observer]] = []
"""This lists the observers of all threads, each with its thread's id."""


@contextlib.contextmanager
def observing(observer: AnyObserver) -> Iterator[AnyObserver]:
    """Send the observer this thread's events for the length of a block. Blocks may nest."""
    entry = threading.get_ident(), observer
    active.append(entry)
    try:
        yield observer
    finally:
        active.remove(entry)


def of_this_thread() -> list[Observer]:
    """Return the observers that get this thread's events, the oldest first."""
    return [observer for thread, observer in active.copy() if thread == threading.get_ident()]


def send(event: str, *details: Any) -> None:
    """Call the method named `event` on this thread's observers."""
    for observer in of_this_thread():
        getattr(observer, event)(*details)


def announce(label: str, tensor: Any) -> None:
    """Show a labelled tensor, such as a batch's inputs or the loss, to whoever observes."""
    if active:
        send("announced", label, tensor)


def may_fuse_layers() -> bool:
    """Return whether layers may run fused, which hides them from observers."""
    return not active or not any(observer.needs_every_layer for observer in of_this_thread())


def may_write_directly() -> bool:
    """Return whether a change in place may go straight to memory, which hides it from observers."""
    return not active or not any(observer.needs_writes_as_ops for observer in of_this_thread())
