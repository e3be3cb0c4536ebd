"""Turning a run, as it stands, into the JSON and the arrays of a checkpoint."""

from typing import Any

from trainkit.checkpoint import objects
from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.saving import provenance
from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor
from trainkit.data.loader import describe_loaders
from trainkit.data.sources import Source
from trainkit.errors import InputError
from trainkit.history import attributes, changes
from trainkit.history.about import about_model
from trainkit.history.long_history import HistoryPacker, all_rows
from trainkit.history.outside import state as outside
from trainkit.history.outside.own_state import OwnState
from trainkit.nn.module import Module
from trainkit.run.record import Run, named
from trainkit.run.settings import FitPlan
from trainkit.run.state import RunState
from trainkit.support.advice import advice


def stored_progress(checkpoint: Checkpoint) -> RunState:
    """Read where the run stood when it wrote this checkpoint. A file that holds only a model is refused."""
    if "run" not in checkpoint.metadata:
        way = advice(python="tk.load", command="model.weights")
        raise InputError(
            f"{checkpoint.path} holds a model but no training state, so it cannot be resumed; "
            f"start a new run from it with {way}"
        )
    with checkpoint.interpreting():
        fields = objects.unpack_state(checkpoint.metadata["run"]["progress"], checkpoint.arrays)
        return RunState.from_state_dict(fields | {"rows": all_rows(fields)})


class CheckpointBuilder:
    """Builds the contents of a run's checkpoints. Making one fails at once if the model or its code cannot be stored.

    `setup`, `data`, `first_objects` and `first_attributes` say how the run began, which is what a resume compares.
    """

    def __init__(self, run: Run, plan: FitPlan, sources: dict[str, Source]) -> None:
        self.run, self.plan, self._code = run, plan, objects.CodeCache()
        locations = run.origin.locations if run.origin else {}
        self.data: dict[str, Any] = {
            part: {"samples": len(source), "fingerprint": source.fingerprint(), "location": locations.get(part)}
            for part, source in sources.items()
        }
        if "val" in sources and (rule := sources["val"].set_aside_by) is not None:
            self.data["val"]["split"] = rule.as_json()
        self.about = about_model(run, plan, sources["train"])
        self.setup = changes.describe_setup(run, plan) | outside.describe(run.outside)
        self.setup |= describe_loaders(sources, run.seed)
        self.first_objects = objects.pack(self._stored_objects(), self._code).description
        self.first_attributes = attributes.summaries(self.modules() | outside.modules(run.outside))
        self.own_state = OwnState(run, lambda: self.modules() | outside.modules(run.outside))
        self._history = HistoryPacker()
        self.unsaved: list[str] = []  # words for each object that the run has changed and that no checkpoint holds
        self.changed_settings: dict[str, str] = {}  # as `Forgotten` gives them

    @property
    def holds_code(self) -> bool:
        """Whether the checkpoints store code of the user's, so that loading them needs trust."""
        return objects.needs_trust(objects.pack(self._stored_objects(), self._code).description)

    def _stored_objects(self) -> dict[str, Any]:
        """Return the objects to store, by name. A script's own functions are left out, as a resume runs it again."""
        origin = self.run.origin
        stored: dict[str, Any] = {"model": self.run.model, "transforms": self.run.transforms}
        stored |= {"loss": None, "step": None}  # readers look for these, also where each step has a name
        for name, objective in self.run.objectives.items():
            stored[named(name, "loss")] = objective.loss if origin else objective.loss_module
            stored[named(name, "step")] = objective.step if origin else None
        return stored | {"definitions": origin.definitions if origin else {}}

    def modules(self) -> dict[str, Module]:
        """Return the model and each loss that is a module."""
        modules: dict[str, Module] = {}
        for name, item in self._stored_objects().items():
            if isinstance(item, Module) and all(item is not earlier for earlier in modules.values()):
                modules[name] = item
        return modules

    def other_parameters(self) -> list[Tensor]:
        """Return the parameters that an optimizer trains outside those modules, such as a step function's."""
        inside = {parameter for module in self.modules().values() for parameter in module.parameters()}
        return [item for update in self.run.updates for item in update.optimizer._parameters() if item not in inside]

    def build(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        """Return the metadata and the arrays of a checkpoint of the run as it stands now."""
        run, packed = self.run, objects.pack(self._stored_objects(), self._code)
        parts: dict[str, Any] = {}
        for update in run.updates:
            parts[update.key("optimizer")] = update.optimizer.state_dict()
            parts[update.key("schedule")] = update.schedule.state_dict()
        parts |= {
            "scaler": run.scaler and run.scaler.state_dict(),
            "callbacks": run.callbacks.state_dict(),
            "attributes": attributes.changed_since(
                self.first_attributes, self.modules() | outside.modules(run.outside)
            ),
            "own": self.own_state.changed(),
            "parameters": [parameter.detach() for parameter in self.other_parameters()],
        }
        if run.outside:
            parts["outside"] = outside.collect(run.outside, outside.trained_by_run(run))
        packed_parts = objects.pack_state("state", parts)
        progress = objects.pack_state("progress", run.state.state_dict() | self._history.fields(run.state.rows))
        run_section = {
            "epochs": self.plan.epochs,
            "progress": progress.description,
            "state": packed_parts.description,
            "precision": run.precision_stats().as_dict(),
            "setup": self.setup,
            "first_objects": None if self.first_objects == packed.description else self.first_objects,
            "first_attributes": self.first_attributes,
            "data": self.data,
            "recipe": run.origin and run.origin.recipe,
        }
        if run.origin and run.origin.locations.get("test"):  # apart from "data", which a resume compares
            run_section["test"] = run.origin.locations["test"]
        if self.unsaved:
            run_section["unsaved"] = self.unsaved
        if self.changed_settings:
            run_section["changed_settings"] = self.changed_settings
        metadata = provenance() | {"objects": packed.description, "about": self.about, "run": run_section}
        return metadata, packed.arrays | packed_parts.arrays | progress.arrays
