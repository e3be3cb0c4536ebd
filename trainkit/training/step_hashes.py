"""A hash of everything that each step computes, to find where two runs part."""

from typing import Any

from trainkit.core.dtypes import NDArray
from trainkit.core.fingerprints import fingerprint
from trainkit.data.batch import Batch
from trainkit.diagnostics.layer_values import Watch
from trainkit.evaluation.objective import BatchResult
from trainkit.run.callbacks import CallbackList
from trainkit.training.trainer import Trainer

Entry = tuple[int, str, str]
"""A step, a place in it, and a hash."""


def _hash(array: NDArray) -> str:
    return fingerprint({"": array})


class Trace:
    """Attaches itself to a trainer."""

    def __init__(self, trainer: Trainer) -> None:
        self.entries: list[Entry] = []
        self._trainer, self._measure = trainer, trainer._objective.measure
        self._watch: Watch | None = None
        vars(trainer._objective)["measure"] = self._measure_and_note
        trainer._callbacks = CallbackList([self, *trainer.callbacks])

    def _note(self, step: int, place: str, array: NDArray) -> None:
        self.entries.append((step, place, _hash(array)))

    def _note_watched(self, step: int) -> None:
        if (watch := self._watch) is not None:
            self.entries += [(step, watch.place(kind, name), digest) for kind, name, digest in watch.records]
            watch.records.clear()

    def _measure_and_note(self, batch: Batch) -> BatchResult:
        model, step = self._trainer.model, self._trainer.step + 1
        if not model.training:
            return self._measure(batch)
        self._note_watched(step)  # the gradients of the micro-batch before
        for place, column in enumerate(batch.columns()):
            self._note(step, f"the batch's {'targets' if place else 'inputs'}", column.numpy())
        with Watch(model, _hash) as self._watch:
            measured = self._measure(batch)
        self._note_watched(step)
        if measured.loss is not None:
            self._note(step, "the loss", measured.loss.numpy())
        return measured

    def on_fit_start(self, trainer: Trainer) -> None:
        if not trainer.step:
            self._note_weights(0, "the initial value of {}")

    def on_step_end(self, trainer: Trainer) -> None:
        self._note_watched(trainer.step)
        for name, parameter in reversed(list(trainer.model.named_parameters())):
            if parameter.grad is not None:
                self._note(trainer.step, f"the gradient of {name}", parameter.grad.numpy())
        self._note_weights(trainer.step, "{} after the update")

    def on_epoch_end(self, trainer: Trainer, logs: dict[str, Any]) -> None:
        self.entries += [(trainer.step, f"the epoch's {name}", repr(value)) for name, value in logs.items()]

    def _note_weights(self, step: int, place: str) -> None:
        for name, tensor in self._trainer.model.state_dict().items():
            self._note(step, place.format(name), tensor.numpy())
