"""`Head`: one output of a model, with the loss and the metrics that score it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trainkit.core.dtypes import Shape
from trainkit.core.tensor import Tensor, wrap
from trainkit.errors import InputError, brief, listing, suggestion
from trainkit.nn.loss import SeveralOutputsLoss
from trainkit.support.arguments import NON_NEGATIVE
from trainkit.support.nested import Nested, Path, is_container, leaves_by_path, name_of_path
from trainkit.support.notices import notify
from trainkit.support.registry import kind_of
from trainkit.tasks import Evidence, Regression, Task
from trainkit.tasks.base import LABEL_LOSSES
from trainkit.tasks.metrics import Metric, find_metrics
from trainkit.tasks.metrics.class_scores import are_one_hot, class_axes


@dataclass
class Head:
    """Most models have one head, with the empty path. A dict or a tuple of losses makes one for each."""

    path: Path = ()  # where it lies in the outputs, and in the targets
    loss: Any = None
    loss_weight: float = 1.0
    metrics: list[Metric] = field(default_factory=list)
    stated_task: str | None = None  # the name that a checkpoint gives it
    task: Task = field(default_factory=lambda: Regression(Evidence()))  # until data shows which it is
    class_axis: int | None = None  # 1 or -1, once a batch or a checkpoint has left no doubt
    has_told_of_axis: bool = False
    has_several_labels: bool = False  # as a batch of a step's has shown

    @property
    def name(self) -> str:
        """The head's name in scores and messages, such as "size" or "output_1"."""
        return name_of_path(self.path, "output")

    def score_name(self, score: str) -> str:
        """Return what the history calls one of this head's scores, such as "size_mae"."""
        return f"{self.name}_{score}" if self.path else score

    def part_of(self, whole: Nested, owner: str) -> Nested:
        """Return this head's part of the model's output or of the targets. `owner` names them in a message."""
        for key in self.path:
            keys = list(whole) if isinstance(whole, dict) else range(len(whole)) if is_container(whole) else ()
            if key not in keys:
                found = f"only {listing(map(repr, keys))}" if keys else "one tensor" if whole is not None else "none"
                raise InputError(f"a loss or a metric is given for {key!r}, and {owner} {found}; give them one form")
            whole = whole[key]
        return whole

    def output_for_loss(self, outputs: Nested) -> Nested:
        """Return what the loss gets. The user's own gets a whole tuple, and a built-in one its first tensor."""
        output = self.part_of(outputs, "the model returns")
        if not isinstance(output, Tensor) and is_built_in(self.loss) and not isinstance(self.loss, SeveralOutputsLoss):
            output = main_output(output)
        if self.task.evidence.class_axis == -1 and type(self.loss) in LABEL_LOSSES:
            return output.movedim(-1, 1)
        return output

    def target_in(self, targets: Nested) -> Nested:
        """Return this head's targets, in the form that its task wants."""
        target = self.part_of(targets, "the targets have")
        if isinstance(target, Tensor):
            return self.task.target_for_loss(target)
        if self.metrics or is_built_in(self.loss):
            names = listing(name_of_path(path, "target") for path in leaves_by_path(target))
            raise InputError(
                f"there are several targets ({names}), so the losses and metrics need the same keys, as in "
                "loss={'size': nn.MSELoss(), ...}"
            )
        return target

    def tally_metrics(self, outputs: Nested, target: Tensor) -> dict[str, Any]:
        """Return each metric's tally for one batch, under the name of its score."""
        output, marked = main_output(self.part_of(outputs, "the model returns")), self._with_ignored_marked(target)
        tallies = {}
        for metric in self.metrics:
            pair = output, target if metric.sees_ignored_labels else marked
            if metric.on_classes and output.array.ndim > 2:
                pair = self._with_classes_on_axis_1(*pair)
            if metric.on_classes and self.task.evidence.output_shape is None:
                pair = self._with_several_labels_marked(*pair)
            tallies[self.score_name(metric.name)] = self.task.tally(metric, *pair)
        return tallies

    def find_class_axis(self, output: Shape, target: Shape) -> int:
        """Return the axis of the classes: 1 if the target fits that, and otherwise -1 if it fits that.

        Where both fit, an earlier batch may have settled it, as when one padded batch is as long as there are classes.
        """
        axes = class_axes(output, target)
        if len(axes) == 1:
            self.class_axis = axes[0]
        return (self.class_axis or 1) if axes and output != target else 1

    def tell_of_unclear_axis(self, output: Shape, target: Shape) -> None:
        """Say, once, that axis 1 is taken for the classes where the last axis would fit as well."""
        if self.class_axis is None and not self.has_told_of_axis and len(class_axes(output, target)) > 1:
            self.has_told_of_axis = True
            notify(
                f"Targets of shape {target} fit both axis 1 and the last axis of the output {output}. "
                "The loss and the metrics take axis 1 for the classes. "
                "If they are on the last, return output.movedim(-1, 1)."
            )

    def _with_classes_on_axis_1(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        if self.find_class_axis(output.shape, target.shape) == -1:
            return wrap(output.numpy().reshape(-1, output.shape[-1])), wrap(target.numpy().reshape(-1))
        self.tell_of_unclear_axis(output.shape, target.shape)
        return output, target

    def _with_several_labels_marked(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Turn a step's yes-or-no targets into integers, lest a later batch with one label each pass for one-hot."""
        if target.shape != output.shape or target.ndim < 2:
            return output, target
        self.has_several_labels = self.has_several_labels or not are_one_hot(target.numpy())
        return output, wrap(np.rint(target.numpy()).astype(np.int64)) if self.has_several_labels else target

    def _with_ignored_marked(self, target: Tensor) -> Tensor:
        """Put -1 in place of the label that the loss ignores, since metrics leave out the labels below 0."""
        ignored = getattr(self.loss, "ignore_index", -1)
        if ignored < 0 or target.is_floating_point():
            return target
        labels = target.numpy()
        return wrap(np.where(labels == ignored, -1, labels.astype(np.int64)))


def is_built_in(loss: Any) -> bool:
    """Say whether a loss is one of ours, which take one tensor. A subclass may take more."""
    return kind_of(type(loss)) == "loss"


def main_output(output: Nested) -> Tensor:
    """Return a model's output, or the first if it returns a tuple."""
    first = output[0] if isinstance(output, tuple | list) and output else output
    if isinstance(first, dict):
        key = next(iter(first), "size")
        raise InputError(
            f"the model returns a dict ({listing(first)}), so the losses and metrics need its keys, as in "
            f"loss={{{key!r}: nn.MSELoss()}} and metrics={{{key!r}: ['mae']}}"
        )
    if not isinstance(first, Tensor):
        raise InputError(f"the model must return a tensor, or a dict or tuple of them; got {brief(output)}")
    return first


def make_heads(loss: Nested, metrics: Any, loss_weights: Nested = None) -> list[Head]:
    """Make a head for each loss, and for each further output that `metrics` names."""
    heads = {path: Head(path, item) for path, item in leaves_by_path(loss).items()}
    has_several = is_container(loss)
    for path, weight in leaves_by_path({} if loss_weights is None else loss_weights).items():
        if not has_several:
            raise InputError("loss_weights is for a dict or a tuple of losses, one for each output; leave it out")
        if path not in heads:
            name, names = name_of_path(path, "output"), [head.name for head in heads.values()]
            raise InputError(f"loss_weights names {name!r}, which has no loss. {suggestion(name, names)}")
        if not NON_NEGATIVE.accepts(weight):
            raise InputError(
                f"the weight of the loss {heads[path].name!r} must be {NON_NEGATIVE.expected}, got {weight}"
            )
        heads[path].loss_weight = float(weight)
    for path, listed in _metrics_by_path(metrics, has_several, ()).items():
        heads.setdefault(path, Head(path)).metrics = find_metrics(listed)
    return list(heads.values())


def _metrics_by_path(metrics: Any, has_several_losses: bool, path: Path) -> dict[Path, Any]:
    """Return each output's list of metrics. They come as a dict, or for a tuple of outputs as a list of lists."""
    if isinstance(metrics, list | tuple) and metrics and all(type(item) in (list, tuple) for item in metrics):
        metrics = dict(enumerate(metrics))
    if isinstance(metrics, Mapping):
        parts = (_metrics_by_path(item, False, (*path, key)) for key, item in metrics.items())
        return {inner: listed for part in parts for inner, listed in part.items()}
    if has_several_losses and metrics:
        raise InputError("with a loss for each output, say which one a metric scores: metrics={'size': ['mae']}")
    return {} if has_several_losses else {path: metrics}
