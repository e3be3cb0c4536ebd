"""Putting a `Trainer` where a checkpoint stands."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from trainkit.checkpoint import objects
from trainkit.checkpoint.file import Checkpoint
from trainkit.core.determinism import NUMERICS_VERSION
from trainkit.core.dtypes import float32
from trainkit.core.tape import no_grad
from trainkit.core.tensor import Tensor
from trainkit.errors import InputError, ShapeError
from trainkit.history import attributes, changes
from trainkit.history.snapshot import Snapshots, stored_progress
from trainkit.history.state import RunState
from trainkit.nn.module import Module
from trainkit.support.arguments import problems_with, rules_of, whole
from trainkit.support.notices import notify

if TYPE_CHECKING:
    from trainkit.training.trainer import Trainer


def restore(snapshots: Snapshots, checkpoint: Checkpoint, allowed: bool | str) -> None:
    """If the run has changed in ways that are not allowed, it is refused before anything is touched."""
    trainer, state = snapshots.trainer, stored_progress(checkpoint)
    with checkpoint.interpreting():
        run = checkpoint.metadata["run"]
        parts = objects.unpack_state(run["state"], checkpoint.arrays)
        changed = _accept_changes(snapshots, checkpoint, parts["attributes"], allowed)
        if (version := checkpoint.metadata["numerics_version"]) != NUMERICS_VERSION:
            notify(
                f"{checkpoint.path} was written under numerics version {version} and this is {NUMERICS_VERSION}. "
                "The run goes on, but its last bits may differ from here on."
            )
        for name, module in snapshots.modules().items():
            if not any(key.partition(".")[0] == name == "loss" for key in changed):
                _load_module(checkpoint, name, module)
                attributes.restore(parts["attributes"], {name: module})
        with no_grad():
            for parameter, value in zip(snapshots.other_parameters(), parts["parameters"], strict=False):
                parameter.copy_(value)
        _load_optimizer_and_schedule(trainer, parts, state, changed)
        if trainer.scaler is not None and parts["scaler"] is not None:
            trainer.scaler.load_state_dict(parts["scaler"])
        trainer._callbacks.load_state_dict(parts["callbacks"])
        state.stopped &= not any(key.startswith("callbacks") for key in changed)
        state.position = min(state.position, snapshots.data["train"]["samples"])
        trainer.state = state
        if run["epochs"] != snapshots.plan.epochs:
            _respan(trainer, run["epochs"], snapshots.plan.epochs)


def _accept_changes(
    snapshots: Snapshots, checkpoint: Checkpoint, moved: Collection[str], allowed: bool | str
) -> dict[str, str]:
    """`moved` names the attributes that the run itself has changed. The run keeps the beginning that it had."""
    run, latest = checkpoint.metadata["run"], checkpoint.metadata["objects"]
    first, first_attributes = run["first_objects"] or latest, run["first_attributes"]
    in_objects = changes.in_objects(first, snapshots.first_objects)
    if in_objects and first is not latest:  # the model may be the checkpoint's own, as it stands now
        since_latest = changes.in_objects(latest, snapshots.first_objects)
        in_objects = {key: text for key, text in in_objects.items() if key in since_latest}
    settled = (first_attributes.keys() & snapshots.first_attributes.keys()) - set(moved)
    in_attributes = changes.differences(
        *({key: side[key] for key in settled} for side in (first_attributes, snapshots.first_attributes))
    )
    changed = changes.differences(
        run["setup"] | changes.describe_data(run["data"]), snapshots.setup | changes.describe_data(snapshots.data)
    )
    changed = in_attributes | changed | in_objects
    other_data = changed.keys() & {f"data.{part}" for part in run["data"].keys() & snapshots.data.keys()}
    changes.accept(changed, other_data if allowed == changes.SETTINGS else () if allowed else changed, checkpoint.path)
    if not in_objects:
        snapshots.first_objects = first
    snapshots.first_attributes = first_attributes | {key: snapshots.first_attributes[key] for key in in_attributes}
    return changed


def _load_module(checkpoint: Checkpoint, name: str, module: Module) -> None:
    arrays = checkpoint.arrays_of(name)
    attributes.reshape_buffers(module, arrays)
    try:
        module.load_state_dict(arrays)
    except ShapeError as error:
        problem = str(error).rpartition("\n")[0]
        raise InputError(f"cannot resume from {checkpoint.path}: {problem}\nStart a new run instead.") from None


def _load_optimizer_and_schedule(
    trainer: Trainer, parts: Mapping[str, Any], state: RunState, changed: Collection[str]
) -> None:
    optimizer, stored = trainer.optimizer, parts["optimizer"]
    groups = optimizer.state_dict()["param_groups"]
    same_groups = [group["params"] for group in groups] == [group["params"] for group in stored["param_groups"]]
    same_settings = not any(key.startswith(("optimizer", "schedule")) for key in changed)
    if same_settings and same_groups:  # a setting that is newer than the file keeps its default
        groups = [ours | theirs for ours, theirs in zip(groups, stored["param_groups"], strict=True)]
    if same_groups and "optimizer.type" not in changed:
        optimizer.load_state_dict(stored | {"param_groups": groups})
        _check_optimizer(optimizer)
    else:
        notify("The optimizer has another type or other parameters, so its state starts afresh.")
    if same_settings and same_groups:
        trainer.schedule.load_state_dict(parts["schedule"])
    else:
        trainer.schedule.catch_up(parts["schedule"], state.rows)


def _check_optimizer(optimizer: Any) -> None:
    """Kernels take these values unchecked."""
    if type(optimizer).__module__.startswith("trainkit."):
        for group in optimizer.param_groups:
            if problems := problems_with(rules_of(type(optimizer).__init__), group):
                raise ValueError(problems)
        for entries in optimizer.state.values():
            for name, value in entries.items():
                is_buffer = isinstance(value, Tensor) and value.dtype == float32
                if not (whole(0, 2**63).accepts(value) if name == "step" else is_buffer):
                    raise ValueError(f"the optimizer's {name} has the wrong type")


def _respan(trainer: Trainer, epochs_before: int, epochs: int) -> None:
    schedule, optimizer = trainer.schedule, trainer.optimizer
    before = schedule.rate(optimizer)
    schedule.span_run()
    after = schedule.rate(optimizer)
    effect = f"The learning rate goes on from {after:.3g}."
    if after != before:
        effect = (
            f"The schedule now spans {epochs} epochs, so the learning rate moves from {before:.3g} "
            f"to {after:.3g}, and the result differs from that of a run that had this length from the start."
        )
    notify(f"fit.epochs was {epochs_before} and is now {epochs}. {effect}")
