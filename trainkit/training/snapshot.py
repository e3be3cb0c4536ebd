"""A run as a checkpoint's JSON and arrays, and back."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from trainkit.checkpoint import objects
from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.saving import provenance
from trainkit.core.determinism import NUMERICS_VERSION
from trainkit.core.dtypes import NDArray
from trainkit.core.tape import no_grad
from trainkit.core.tensor import Tensor
from trainkit.data.loader import Loader
from trainkit.data.sources import Source
from trainkit.errors import InputError, ShapeError, notify
from trainkit.nn.module import Module
from trainkit.training import attributes, changes
from trainkit.training.changes import Setup
from trainkit.training.metrics import METRICS
from trainkit.training.preflight import probe
from trainkit.training.settings import FitPlan
from trainkit.training.state import RunState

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


class Snapshots:
    """Making one fails at once if anything of the run cannot be stored."""

    def __init__(self, trainer: Trainer, plan: FitPlan, sources: dict[str, Source]) -> None:
        self._trainer, self._plan, self._code = trainer, plan, objects.CodeCache()
        origin, train = trainer._origin, sources["train"]
        self._data: dict[str, Any] = {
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
        }
        self._first_attributes = attributes.scalars(trainer.model)
        self._setup = changes.describe_setup(trainer, plan) | (origin.setup if origin else {})
        description = self.take()[0]["objects"]
        self.holds_code = objects.needs_trust(description)
        self._setup |= {"model": objects.outline(description, "model")}
        self._setup |= {f"source of {name}": text for name, text in objects.stored_code(description).items()}

    def _roots(self) -> dict[str, Any]:
        """A script's own functions stay with the script, which a resume runs again anyway."""
        trainer, origin = self._trainer, self._trainer._origin
        return {
            "model": trainer.model,
            "transforms": trainer.transforms,
            "loss": trainer.loss if origin or isinstance(trainer.loss, Module) else None,
            "step": trainer._objective.step if origin else None,
            "definitions": origin.definitions if origin else {},
        }

    def _other_parameters(self) -> list[Tensor]:
        """Those that the optimizer trains outside the model, such as a loss's."""
        own = set(self._trainer.model.parameters())
        return [parameter for parameter in self._trainer.optimizer._parameters() if parameter not in own]

    def take(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        trainer, state = self._trainer, self._trainer.state
        packed = objects.pack(self._roots(), self._code)
        parts = {
            "optimizer": trainer.optimizer.state_dict(),
            "schedule": trainer.schedule.state_dict(),
            "scaler": trainer.scaler and trainer.scaler.state_dict(),
            "callbacks": trainer._callbacks.state_dict(),
            "first_attributes": self._first_attributes,
            "attributes": attributes.changed_since(self._first_attributes, trainer.model),
            "parameters": [parameter.detach() for parameter in self._other_parameters()],
        }
        packed_parts = objects.pack_state("state", parts)
        run = {
            "epochs": self._plan.epochs,
            "progress": objects.pack_state("progress", state.state_dict()).description,
            "state": packed_parts.description,
            "precision": trainer.precision_stats.as_dict(),
            "setup": self._setup,
            "data": self._data,
            "recipe": trainer._origin and trainer._origin.recipe,
        }
        metadata = provenance() | {"objects": packed.description, "about": self._about, "run": run}
        return metadata, packed.arrays | packed_parts.arrays

    def restore(self, checkpoint: Checkpoint, allowed: bool | str) -> None:
        """Put the trainer where the checkpoint stands, unless the run has changed in ways that are not allowed."""
        trainer, state = self._trainer, stored_progress(checkpoint)
        with checkpoint.interpreting():
            run = checkpoint.metadata["run"]
            old, new = run["setup"] | _data_setup(run["data"]), self._setup | _data_setup(self._data)
            changed = changes.differences(old, new)
            other_data = changed.keys() & old.keys() & new.keys() & {"data.train", "data.val"}
            refused = other_data if allowed == changes.SETTINGS else () if allowed else changed.keys()
            changes.accept(changed, refused, checkpoint.path)
            if checkpoint.metadata["numerics_version"] != NUMERICS_VERSION:
                notify(
                    f"{checkpoint.path} was written under numerics version {checkpoint.metadata['numerics_version']} "
                    f"and this is {NUMERICS_VERSION}. The run goes on, but its last bits may differ from here on."
                )
            self._load_model(checkpoint)
            self._load_parts(objects.unpack_state(run["state"], checkpoint.arrays), state, changed)
            state.stopped &= not any(key.startswith("callbacks") for key in changed)
            state.position = min(state.position, self._data["train"]["samples"])
            trainer.state = state
            if run["epochs"] != self._plan.epochs:
                self._respan(run["epochs"])

    def _load_model(self, checkpoint: Checkpoint) -> None:
        try:
            self._trainer.model.load_state_dict(checkpoint.model_arrays())
        except ShapeError as error:
            problem = str(error).rpartition("\n")[0]
            raise InputError(f"cannot resume from {checkpoint.path}: {problem}\nStart a new run instead.") from None

    def _load_parts(self, parts: dict[str, Any], state: RunState, changed: Collection[str]) -> None:
        trainer, optimizer = self._trainer, self._trainer.optimizer
        if not any(key.startswith(("optimizer", "schedule")) for key in changed):
            optimizer.load_state_dict(parts["optimizer"])
            trainer.schedule.load_state_dict(parts["schedule"])
        else:
            groups = optimizer.state_dict()["param_groups"]
            places = [[group["params"] for group in item] for item in (groups, parts["optimizer"]["param_groups"])]
            if "optimizer.type" not in changed and places[0] == places[1]:
                optimizer.load_state_dict({"state": parts["optimizer"]["state"], "param_groups": groups})
            else:
                notify("The optimizer's state, such as its momentum, starts afresh.")
            trainer.schedule.catch_up(parts["schedule"], state.rows)
        if trainer.scaler is not None and parts["scaler"] is not None:
            trainer.scaler.load_state_dict(parts["scaler"])
        trainer._callbacks.load_state_dict(parts["callbacks"])
        self._first_attributes = dict(parts["first_attributes"])
        attributes.restore(parts["attributes"], trainer.model)
        with no_grad():
            for parameter, value in zip(self._other_parameters(), parts["parameters"], strict=False):
                parameter.copy_(value)

    def _respan(self, epochs_before: int) -> None:
        schedule, optimizer = self._trainer.schedule, self._trainer.optimizer
        before = schedule.rate(optimizer)
        schedule.span_run()
        after = schedule.rate(optimizer)
        effect = f"The learning rate goes on from {after:.3g}."
        if after != before:
            effect = (
                f"The schedule now spans {self._plan.epochs} epochs, so the learning rate moves from {before:.3g} "
                f"to {after:.3g}, and the result differs from that of a run that had this length from the start."
            )
        notify(f"fit.epochs was {epochs_before} and is now {self._plan.epochs}. {effect}")


def _data_setup(data: dict[str, Any]) -> Setup:
    return {
        f"data.{part}": f"{facts['samples']} samples with fingerprint {facts['fingerprint']}"
        for part, facts in data.items()
    }
