"""Hashing everything that each step computes, so that `trainkit verify` can find where two runs first differ."""

import contextlib
from collections.abc import Iterator

from trainkit.core.dtypes import NDArray
from trainkit.core.fingerprints import fingerprint
from trainkit.core.observers import Observer, observing
from trainkit.core.tensor import Tensor
from trainkit.diagnostics.layer_values import Watch
from trainkit.run.callbacks import Logs, TrainerLike


def _hash(array: NDArray) -> str:
    return fingerprint({"": array})


class StepHashes(Observer):
    """Lists a run's batches, layer outputs, losses, gradients and weights in `entries`, as (step, place, hash).

    Make it the run's first callback, so that it sees the weights before any other does, and train inside `recording`.
    """

    def __init__(self) -> None:
        self.entries: list[tuple[int, str, str]] = []
        self._watch: Watch | None = None  # only during a step, as the checks before the first run again on a resume
        self._watching = contextlib.ExitStack()

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Hear what the training step announces, for the length of a block."""
        with observing(self), self._watching:
            yield

    def on_fit_start(self, trainer: TrainerLike) -> None:
        """Hash the initial weights, unless the run is resumed."""
        self._trainer = trainer
        if not trainer.state.step:
            self._note_weights("the initial value of {}")

    def announced(self, label: str, tensor: Tensor) -> None:
        """Hash a part of the batch or the loss. From a step's first announcement on, its layers are watched too."""
        if self._watch is None:
            self._watch = self._watching.enter_context(observing(Watch(self._trainer.model, _hash)))
        self._note(self._trainer.state.step + 1, label, tensor)

    def on_step_end(self, trainer: TrainerLike) -> None:
        """Hash the gradients and the new weights, and stop watching the layers."""
        for name, parameter in reversed(list(trainer.model.named_parameters())):
            if parameter.grad is not None:
                self._note(trainer.state.step, f"the gradient of {name}", parameter.grad)
        self._note_weights("{} after the update")
        self._watching.close()
        self._watch = None

    def on_epoch_end(self, trainer: TrainerLike, logs: Logs) -> None:
        """List the epoch's scores."""
        self.entries += [(trainer.state.step, f"the epoch's {name}", repr(value)) for name, value in logs.items()]

    def _note_weights(self, place: str) -> None:
        for name, tensor in self._trainer.model.state_dict().items():
            self._note(self._trainer.state.step, place.format(name), tensor)

    def _note(self, step: int, place: str, tensor: Tensor) -> None:
        """Add the tensor's entry, after those of the layers that have run since the last one."""
        if (watch := self._watch) is not None:
            self.entries += [(step, watch.place(kind, name), digest) for kind, name, digest in watch.records]
            watch.records.clear()
        self.entries.append((step, place, _hash(tensor.numpy())))
