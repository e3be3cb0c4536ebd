"""How well a trained model does on data: its scores, and for classes which it takes for which."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainkit.checkpoint.file import Checkpoint
from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import wrap
from trainkit.data.loader import Loader
from trainkit.data.sources import Source, Subset
from trainkit.data.transforms.views import Views
from trainkit.distributed import world
from trainkit.errors import InputError
from trainkit.evaluation import passes
from trainkit.evaluation.checks import check_data, try_model
from trainkit.evaluation.evidence import infer_tasks
from trainkit.inference.confusion import Confusion
from trainkit.inference.known_outputs import score_known_outputs
from trainkit.inference.label_counts import LabelCounts
from trainkit.inference.trained_model import TrainedModel
from trainkit.inference.validation_data import Role, role_of, validation_data
from trainkit.run.record import merge_scores
from trainkit.support.nested import is_container, map_leaves
from trainkit.tasks import Multilabel, Task
from trainkit.tasks.labelling import LabellingTask
from trainkit.tasks.metrics import METRICS, Metric
from trainkit.training import ranks


@dataclass
class Assessment:
    """The result of `trainkit evaluate`."""

    data: str
    samples: int
    role: Role
    scores: dict[str, float]
    classes: list[str] | None = None
    totals: NDArray | None = None  # a row (hits, predictions, samples) for each class or label
    confusion: Confusion | None = None
    is_per_pixel: bool = False
    views: Views | None = None

    def as_json(self) -> dict[str, Any]:
        """Return what `trainkit evaluate --json` prints, with None for a score that is not finite."""
        facts: dict[str, Any] = {"data": self.data, "split": self.role.split, "samples": self.samples, **self.scores}
        if self.views is not None:
            facts["views"] = self.views.name
        if self.classes is not None:
            facts |= {"classes": self.classes, "per_class": self.per_class()}
        facts = map_leaves(lambda item: None if isinstance(item, float) and not math.isfinite(item) else item, facts)
        if self.confusion is None:
            return facts
        if (matrix := self.confusion.matrix()) is None:
            return facts | {"confusion": None, "confusion_cells": self.confusion.cells().tolist()}
        return facts | {"confusion": matrix.tolist()}

    def per_class(self) -> dict[str, dict[str, float]]:
        """Return each class's precision, recall, F1 and samples, and of masks IoU and Dice. A share of none is NaN."""
        if self.classes is None or self.totals is None:
            return {}
        totals = self.totals.tolist()
        found = {
            name: {
                "precision": hits / predicted if predicted else math.nan,
                "recall": hits / samples if samples else math.nan,
                "f1": 2 * hits / (predicted + samples) if predicted + samples else math.nan,
                "samples": samples,
            }
            for name, (hits, predicted, samples) in zip(self.classes, totals, strict=True)
        }
        if self.is_per_pixel:
            for own, (hits, predicted, samples) in zip(found.values(), totals, strict=True):
                either = predicted + samples - hits
                own |= {"iou": hits / either if either else math.nan, "dice": own["f1"]}
        return found


def assess(
    checkpoint: Checkpoint,
    data: Any = None,
    trust_code: bool = False,
    encoding: str | None = None,
    views: str | None = None,
) -> Assessment:
    """Score a checkpoint on data, by default on the validation data that its recipe named."""
    trained = TrainedModel(checkpoint, trust_code, with_loss=True, encoding=encoding, views=views)
    refuse_several_inputs_or_outputs(checkpoint)
    if data is None:
        source, role = validation_data(checkpoint, trained)
    else:
        source = trained.open(data)
        role = role_of(source, data, checkpoint)
    return assess_source(trained, source, role)


def refuse_several_inputs_or_outputs(checkpoint: Checkpoint) -> None:
    """Raise if only a Python program can give the model its data."""
    if checkpoint.metadata.get("about", {}).keys() & {"inputs", "outputs"}:
        raise InputError("the model has several inputs or outputs, which no data file holds; use trainer.evaluate")


def assess_source(
    trained: TrainedModel,
    source: Source,
    role: Role,
    watcher: Metric | None = None,
    known_outputs: NDArray | None = None,
) -> Assessment:
    """Score a model on data that is open. The tally of `watcher` sees each batch as a metric does, but is no score.

    `known_outputs`, in the target's own units, are scored in place of the model's.
    """
    objective, head, confusion = trained.objective, trained.objective.heads[0], Confusion()
    loader, names, label_counts = trained.loader(source), None, None
    assessment = functools.partial(Assessment, source.name, len(source), role, views=trained.views)
    trained.check_inputs(source)
    if trained.several_steps:
        return assessment(_scores_of_several_steps(trained, loader))
    counters: list[Metric] = []
    if objective.step is None or head.metrics:  # else only the step may know how to call the model
        task, outputs = settle_task(trained, loader)
        head.metrics += [METRICS[name] for name in head.task.report_metrics() if METRICS[name] not in head.metrics]
        if isinstance(task, LabellingTask) and head.task.has_confusion_matrix:
            names = task.class_names
            counters.append(Metric("confusion", confusion.count, float, on_classes=True))
        elif isinstance(task, Multilabel) and task.evidence.class_axis == 1 and isinstance(head.task, Multilabel):
            labels = task.classes_of(outputs)
            label_counts = LabelCounts(len(labels))
            counters.append(Metric("confusion", label_counts.count, float, on_classes=True))
        if watcher is not None:
            counters.append(watcher)
    metrics, head.metrics = head.metrics, [*head.metrics, *counters]
    check_data(objective, loader)
    ranks.check_same_samples(source)
    if known_outputs is None:
        scores = passes.evaluate(objective, loader, trained.batch_size, trained.views)
    else:
        scores = score_known_outputs(objective, loader, known_outputs, trained.batch_size)
    head.metrics = metrics  # the counters count in place, so a later pass must not reach them
    for counter in counters:
        scores.pop(counter.name, None)
    if label_counts is not None:
        return assessment(scores, labels, label_counts.totals_of_all_ranks())
    confusion = Confusion.joined(world().gather(confusion))
    if names is None or not confusion.class_count:
        return assessment(scores)
    return assessment(scores, names(confusion.class_count), confusion.totals(), confusion, trained.gives_masks)


def settle_task(trained: TrainedModel, loader: Loader) -> tuple[Task, NDArray]:
    """Give the objective the task that it needs to score anything. Return the stored task, and one sample's output."""
    objective, head, source = trained.objective, trained.objective.heads[0], loader.source
    try:
        outputs = trained.outputs(Subset(source, np.arange(1)))
    except NotImplementedError as error:  # as from a GAN's ModuleDict, whose steps stayed in their script
        raise InputError(f"only a step can call the model ({error}); use trainer.evaluate") from None
    if is_container(outputs):
        raise InputError("the model returns a dict, and no data file holds targets for one; use trainer.evaluate")
    task, batch = trained.task((), outputs.shape[1:]), loader.probe()
    if isinstance(task, LabellingTask) and batch.targets is None:
        raise InputError(f"{source.name} has no labels to compare with; use `trainkit predict`")
    head.stated_task = task.name
    if task.evidence.class_axis == -1:
        head.class_axis = -1
    infer_tasks(objective, source, batch, wrap(outputs))
    return task, outputs


def _scores_of_several_steps(trained: TrainedModel, loader: Loader) -> dict[str, float]:
    """Score each step under its name, as the run's validation did. The model's `forward` need not take the data."""
    ranks.check_same_samples(loader.source)
    scores = {}
    for name, objective in trained.several_steps.items():
        try_model(objective, loader, decides_tasks=True)
        scores[name] = passes.evaluate(objective, loader, trained.batch_size, trained.views)
    return merge_scores(scores)
