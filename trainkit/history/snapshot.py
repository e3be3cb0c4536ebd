"""A run as a checkpoint's JSON and arrays."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from trainkit.checkpoint import objects
from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.saving import provenance
from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor
from trainkit.data.loader import Loader
from trainkit.data.sources import Source
from trainkit.data.splitting import are_labels
from trainkit.errors import InputError
from trainkit.evaluation.checks import probe
from trainkit.history import attributes, changes
from trainkit.history.changes import Setup
from trainkit.history.state import RunState
from trainkit.nn.loss import BCEWithLogitsLoss, CrossEntropyLoss, Loss, NLLLoss
from trainkit.nn.module import Module
from trainkit.tasks.metrics import METRICS
from trainkit.training.settings import FitPlan

if TYPE_CHECKING:
    from trainkit.training.trainer import Trainer


@dataclass
class Origin:
    """What a recipe adds to the run that it starts."""

    recipe: str
    definitions: dict[str, Any]  # the user's classes and functions, by the names that the recipe gives them
    setup: Setup
    locations: dict[str, Any] = field(default_factory=dict)


def stored_progress(checkpoint: Checkpoint) -> RunState:
    if "run" not in checkpoint.metadata:
        raise InputError(
            f"{checkpoint.path} holds a model but no training state, so it cannot be resumed; "
            "start a new run from it with model.weights, or with tk.load"
        )
    with checkpoint.interpreting():
        return RunState.from_state_dict(objects.unpack_state(checkpoint.metadata["run"]["progress"], {}))


def _task(trainer: Trainer, train: Source) -> str | None:
    """What the outputs stand for, if the run shows it."""
    loss, metrics = trainer.loss, trainer._objective.metrics
    if isinstance(loss, BCEWithLogitsLoss) and train.targets is not None and train.targets.size > len(train):
        return "multilabel"
    if isinstance(loss, CrossEntropyLoss | NLLLoss | BCEWithLogitsLoss) or any(item.on_classes for item in metrics):
        return "classification"
    if type(loss).__module__ == Loss.__module__ or train.targets is None:
        return "regression" if loss else None
    return "classification" if train.classes else None if are_labels(train.targets) else "regression"


class Snapshots:
    """Making one fails at once if the model or its code cannot be stored.

    `setup`, `first_objects` and `first_attributes` say how the run began, which is what a resume compares.
    """

    def __init__(self, trainer: Trainer, plan: FitPlan, sources: dict[str, Source]) -> None:
        self.trainer, self.plan, self._code = trainer, plan, objects.CodeCache()
        origin, train = trainer._origin, sources["train"]
        self.data: dict[str, Any] = {
            part: {
                "samples": len(source),
                "fingerprint": source.fingerprint(),
                "location": origin and origin.locations.get(part),
            }
            for part, source in sources.items()
        }
        self._about = {
            "classes": train.classes,
            "input_shape": list(probe(Loader(train, trainer.transforms, trainer.seed))[0].shape[1:]),
            "metrics": [metric.name for metric in trainer._objective.metrics if METRICS.get(metric.name) is metric],
            "policy": trainer.precision.policy,
            "batch_size": plan.micro_batch_size,
            "seed": trainer.seed,
            "task": _task(trainer, train),
            "preprocessing": train.preprocessing,
        }
        self.setup = changes.describe_setup(trainer, plan) | (origin.setup if origin else {})
        self.first_objects = objects.pack(self._roots(), self._code).description
        self.first_attributes = attributes.summaries(self.modules())

    @property
    def holds_code(self) -> bool:
        return objects.needs_trust(objects.pack(self._roots(), self._code).description)

    def _roots(self) -> dict[str, Any]:
        """A script's own functions stay with the script, which a resume runs again anyway."""
        trainer, origin = self.trainer, self.trainer._origin
        return {
            "model": trainer.model,
            "transforms": trainer.transforms,
            "loss": trainer.loss if origin or isinstance(trainer.loss, Module) else None,
            "step": trainer._objective.step if origin else None,
            "definitions": origin.definitions if origin else {},
        }

    def modules(self) -> dict[str, Module]:
        """The model, and the loss if it is a module."""
        return {name: root for name, root in self._roots().items() if isinstance(root, Module)}

    def other_parameters(self) -> list[Tensor]:
        """Those that the optimizer trains outside the model, such as a step's."""
        own = {parameter for module in self.modules().values() for parameter in module.parameters()}
        return [parameter for parameter in self.trainer.optimizer._parameters() if parameter not in own]

    def take(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        trainer = self.trainer
        packed = objects.pack(self._roots(), self._code)
        parts = {
            "optimizer": trainer.optimizer.state_dict(),
            "schedule": trainer.schedule.state_dict(),
            "scaler": trainer.scaler and trainer.scaler.state_dict(),
            "callbacks": trainer._callbacks.state_dict(),
            "attributes": attributes.changed_since(self.first_attributes, self.modules()),
            "parameters": [parameter.detach() for parameter in self.other_parameters()],
        }
        packed_parts = objects.pack_state("state", parts)
        run = {
            "epochs": self.plan.epochs,
            "progress": objects.pack_state("progress", trainer.state.state_dict()).description,
            "state": packed_parts.description,
            "precision": trainer.precision_stats.as_dict(),
            "setup": self.setup,
            "first_objects": None if self.first_objects == packed.description else self.first_objects,
            "first_attributes": self.first_attributes,
            "data": self.data,
            "recipe": trainer._origin and trainer._origin.recipe,
        }
        metadata = provenance() | {"objects": packed.description, "about": self._about, "run": run}
        return metadata, packed.arrays | packed_parts.arrays
