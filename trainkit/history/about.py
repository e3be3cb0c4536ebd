"""The "about" section of a checkpoint, which tells `predict`, `evaluate` and `export` how to use the model."""

from typing import Any

from trainkit.data.loader import Loader
from trainkit.data.sources import Source
from trainkit.data.splitting import are_labels
from trainkit.evaluation.checks import probe
from trainkit.evaluation.objective import Objective
from trainkit.nn.loss import BCEWithLogitsLoss, CrossEntropyLoss, Loss, NLLLoss
from trainkit.run.record import Run
from trainkit.run.settings import FitPlan
from trainkit.tasks.metrics import METRICS


def about_model(run: Run, plan: FitPlan, train: Source) -> dict[str, Any]:
    """Describe what the run's model takes and gives. The keys are file format, and the first update sets the task."""
    objective = run.updates[0].objective
    return {
        "classes": train.classes,
        "input_shape": list(probe(Loader(train, run.transforms, run.seed))[0].shape[1:]),
        "metrics": [metric.name for metric in objective.metrics if METRICS.get(metric.name) is metric],
        "policy": run.precision.policy,
        "batch_size": plan.micro_batch_size,
        "seed": run.seed,
        "task": _task(objective, train),
        "preprocessing": train.preprocessing,
    }


def _task(objective: Objective, train: Source) -> str | None:
    """Say what the model's outputs stand for, or None if the run does not show it."""
    loss, metrics = objective.loss, objective.metrics
    if isinstance(loss, BCEWithLogitsLoss) and train.targets is not None and train.targets.size > len(train):
        return "multilabel"
    if isinstance(loss, CrossEntropyLoss | NLLLoss | BCEWithLogitsLoss) or any(item.on_classes for item in metrics):
        return "classification"
    if type(loss).__module__ == Loss.__module__ or train.targets is None:
        return "regression" if loss else None
    return "classification" if train.classes else None if are_labels(train.targets) else "regression"
