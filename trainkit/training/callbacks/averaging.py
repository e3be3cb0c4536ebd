"""The `EMA` callback, which keeps an exponential moving average of the weights."""

from collections.abc import Mapping
from typing import Any

from trainkit.core.dtypes import NDArray, float32
from trainkit.core.tensor import as_tensor
from trainkit.core.writes import note_write
from trainkit.kernels import elementwise
from trainkit.kernels.layout import clone, copy_into, empty_like
from trainkit.nn.module import Module
from trainkit.run.callbacks import TrainerLike
from trainkit.support.arguments import Configured, Decay, Flag, checked
from trainkit.support.registry import register


def _averaged_tensors(model: Module) -> dict[str, NDArray]:
    """Return the float parameters and running statistics. Other buffers may be masks or counters, so they stay out."""
    statistics = [item for item in model.named_buffers() if item[0].endswith(("running_mean", "running_var"))]
    return {name: item.array for name, item in (*model.named_parameters(), *statistics) if item.is_floating_point()}


def _float32_copy(array: NDArray) -> NDArray:
    return copy_into(empty_like(array, float32), array)


@register("callback")
class EMA(Configured):
    """Averages the weights and BatchNorm's statistics, for validation, checkpoints and the finished model.

    After update n, average += (1 - decay) * (weights - average). With `warmup`, the decay is at most
    (1 + n) / (10 + n), so that a short run forgets its initial weights.
    """

    _changes_result, _averages_weights, _may_add_scores = True, True, False

    @checked
    def __init__(self, decay: Decay = 0.999, warmup: Flag = True) -> None:
        self.decay, self.warmup = decay, warmup
        self.updates = 0
        self._average: dict[str, NDArray] = {}  # float32; while a float32 weight holds its average, it is not here
        self._raw: dict[str, NDArray] | None = None  # set aside while the model holds the average

    def on_fit_start(self, trainer: TrainerLike) -> None:
        """Start a new average unless the run is resumed, and put it into the model."""
        if not trainer.state.step:
            self.updates, self._average, self._raw = 0, {}, None
        self.swap_in(trainer.model)

    def on_step_end(self, trainer: TrainerLike, logs: dict[str, Any]) -> None:
        """Move the average towards the weights, unless the step was skipped."""
        if logs["skipped"]:
            return
        self.updates += 1
        decay = min(self.decay, (1 + self.updates) / (10 + self.updates)) if self.warmup else self.decay
        for name, weights in _averaged_tensors(trainer.model).items():
            average = self._average_of(name, weights)
            # By way of the difference, so that a frozen weight keeps its bits.
            gap = elementwise.add_scaled(weights, average, -1.0, dtype=float32)
            elementwise.add_scaled(average, gap, 1 - decay, out=average)

    def _average_of(self, name: str, weights: NDArray) -> NDArray:
        """Return the average of the tensor with this name. That of a new or replaced layer starts at its weights."""
        if name not in self._average or self._average[name].shape != weights.shape:
            self._average[name] = _float32_copy(weights)
        return self._average[name]

    def swap_in(self, model: Module) -> None:
        """Put the average into the model, if it is not there."""
        if self._raw is None:
            tensors = _averaged_tensors(model)
            self._raw = {name: clone(weights) for name, weights in tensors.items()}
            for name, weights in tensors.items():
                note_write(copy_into(weights, self._average_of(name, weights)))
            self._average = {name: self._average[name] for name in tensors if tensors[name].dtype != float32}

    def swap_out(self, model: Module) -> None:
        """Give the model its raw weights back, if it does not have them."""
        if self._raw is not None:
            for name, weights in _averaged_tensors(model).items():
                self._average_of(name, weights)
                if name in self._raw and self._raw[name].shape == weights.shape:
                    note_write(copy_into(weights, self._raw[name]))
            self._raw = None

    def state_dict(self) -> dict[str, Any]:
        """Return the number of updates and whichever weights the model does not hold itself."""
        return {"updates": self.updates, "average": self._average, "raw": self._raw}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` returned."""

        def arrays(stored: Mapping[str, Any]) -> dict[str, NDArray]:
            return {name: _float32_copy(as_tensor(value).numpy()) for name, value in stored.items()}

        self.updates, self._average = int(state["updates"]), arrays(state["average"])
        self._raw = None if state["raw"] is None else arrays(state["raw"])
        if self.updates < 0:
            raise ValueError("the number of updates is negative")
