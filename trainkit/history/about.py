"""The "about" section of a checkpoint, which tells `predict`, `evaluate` and `export` how to use the model."""

from typing import Any

from trainkit.core.tensor import Tensor
from trainkit.data.loader import Loader, images_and_masks
from trainkit.data.sources import Source
from trainkit.data.transforms.composition import unwrapped
from trainkit.evaluation.activations import last_layer
from trainkit.evaluation.heads import Head
from trainkit.nn import Module, Sigmoid, Softmax
from trainkit.run.record import Run
from trainkit.run.settings import FitPlan
from trainkit.support.nested import leaves_by_path
from trainkit.tasks.metrics import METRICS


def about_model(run: Run, plan: FitPlan, train: Source) -> dict[str, Any]:
    """Describe what the run's model takes and gives. The keys are file format, and the first update sets the tasks."""
    heads, loader = run.updates[0].objective.heads, Loader(train, run.transforms, run.seed)
    inputs = loader.probe().inputs
    about: dict[str, Any] = {
        "classes": train.classes,
        "input_shape": list(inputs.shape[1:]) if isinstance(inputs, Tensor) else [],
        "metrics": [],
        "policy": run.precision.policy,
        "batch_size": plan.micro_batch_size,
        "seed": run.seed,
        "task": None,
        "preprocessing": train.preprocessing,
    }
    if any(head.path for head in heads):
        about["outputs"] = [{"path": list(head.path), **_about_head(head, run.model)} for head in heads if head.path]
    else:
        about |= _about_head(heads[0], run.model)
    if not isinstance(inputs, Tensor):
        images = images_and_masks(loader.untransformed_probe())[0] if run.transforms else []
        about["inputs"] = [
            {"path": list(path), "shape": list(x.shape[1:]), "dtype": x.dtype.name, "transformed": (0, *path) in images}
            for path, x in leaves_by_path(inputs).items()
        ]
    scales = {path: facts.scale for path, facts in run.updates[0].objective.training_inputs.items() if facts.scale}
    if () in scales:
        about["input_scale"] = scales[()]
    for entry in about.get("inputs", ()):
        entry["scale"] = scales.get(tuple(entry["path"]))
    if run.views is not None:
        about["views"] = run.views.name
    if uses := _newer_uses(run, loader):
        about["uses"] = uses
    return about


def _newer_uses(run: Run, loader: Loader) -> list[str]:
    """Name what the run does with its columns that the first release left undone, so that a resume can say so."""
    uses = []
    if loader.probe().weights is not None and run.updates[0].objective.step is None:
        uses.append("sample weights")
    moves_pixels = any(getattr(item, "_moves_pixels", False) for item in unwrapped([*run.transforms, *run.augment]))
    if moves_pixels and images_and_masks(loader.untransformed_probe())[1]:
        uses.append("masks that move with their images")
    return uses


def _about_head(head: Head, model: Module) -> dict[str, Any]:
    """Return a head's task and built-in metrics. A step may hide the task, which then waits for the model's output."""
    evidence, targets = head.task.evidence, head.task.evidence.targets
    is_known = evidence.output_shape is not None or evidence.means_classes is not None
    metrics = [metric.name for metric in head.metrics if METRICS.get(metric.name) is metric]
    about: dict[str, Any] = {"task": head.task.name if is_known else None, "metrics": metrics}
    layer = None if evidence.output_shape is None else evidence.last_layer  # what a step returns is not the model's own
    if isinstance(layer, Sigmoid | Softmax) and type(last_layer(model)) is not type(layer):
        about["ends_in"] = type(layer).__name__  # the model's layers do not show it
    if evidence.class_axis != 1:
        about["class_axis"] = evidence.class_axis
    elif evidence.means_classes and evidence.output_shape is None and targets is not None and targets.ndim == 2:
        about["target_shape"] = list(targets.shape[1:])  # with an output, it will show the axis
    return about
