"""How well a trained model does on data: its scores, and for classes which it takes for which."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor
from trainkit.data.sources import Source, Subset
from trainkit.distributed import world
from trainkit.errors import InputError
from trainkit.evaluation import passes
from trainkit.evaluation.checks import check_data, probe
from trainkit.evaluation.objective import Objective
from trainkit.inference.trained_model import Trained
from trainkit.nn.loss import ReconstructionLoss
from trainkit.tasks.metrics import METRICS, Metric, scores_and_labels
from trainkit.training import ranks

_USUAL_METRICS = {"classification": ["accuracy"], "multilabel": ["accuracy"], "regression": ["mae", "rmse", "r2"]}


@dataclass
class Assessment:
    data: str
    samples: int
    scores: dict[str, float]
    classes: list[str] | None
    confusion: NDArray | None  # a row for each true class, a column for each predicted one

    def per_class(self) -> dict[str, dict[str, float]]:
        """A share of no samples is NaN."""
        if self.classes is None or self.confusion is None:
            return {}
        counts = (item.tolist() for item in (self.confusion.diagonal(), self.confusion.sum(0), self.confusion.sum(1)))
        return {
            name: {
                "precision": hits / predicted if predicted else math.nan,
                "recall": hits / samples if samples else math.nan,
                "f1": 2 * hits / (predicted + samples) if predicted + samples else math.nan,
                "samples": samples,
            }
            for name, hits, predicted, samples in zip(self.classes, *counts, strict=True)
        }


class _Confusion:
    """Counts in place, since a tally for each batch would be as large as the whole matrix."""

    matrix: NDArray | None = None

    def count(self, output: Tensor, target: Tensor) -> Any:
        scores, labels = scores_and_labels(output, target)
        if self.matrix is None:
            self.matrix = np.zeros((scores.shape[1],) * 2, np.int64)
        np.add.at(self.matrix, (labels, scores.argmax(1)), 1)
        return 0


def assess_on(trained: Trained, source: Source) -> Assessment:
    if trained.classes:
        source.number_classes(trained.classes)
    stored, loader, confusion = trained.objective, trained.loader(source), _Confusion()
    metrics, task = list(stored.metrics), None
    if stored.step is None or stored.metrics:  # else only the step may know how to call the model
        outputs = trained.outputs(Subset(source, np.arange(1)))
        task, has_targets = trained.task(outputs), len(probe(loader)) > 1
        if task != "regression" and not has_targets:
            raise InputError(f"{source.name} has no labels to compare with; use `trainkit predict`")
        usual = _USUAL_METRICS.get(task, [])
        if outputs.ndim > 2 or not has_targets or isinstance(stored.loss, ReconstructionLoss):
            usual = [name for name in usual if name != "r2"]  # a mean over outputs, ruled by pixels that barely vary
        metrics += [METRICS[name] for name in usual if METRICS[name] not in metrics]
    if task == "classification":
        metrics.append(Metric("confusion", confusion.count, float))
    objective = Objective(stored.model, stored.loss, stored.step, metrics, stored.precision)
    objective.preprocessing = trained.preprocessing
    check_data(objective, loader)
    ranks.check_same_samples(source)
    scores = passes.evaluate(objective, loader, trained.batch_size)
    scores.pop("confusion", None)
    counted = [own for own in world().gather(confusion.matrix) if own is not None]
    matrix = np.sum(counted, axis=0) if counted else None
    classes = None if matrix is None else trained.class_names(len(matrix))
    return Assessment(source.name, len(source), scores, classes, matrix)
