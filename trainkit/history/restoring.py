"""Putting a run back where a checkpoint left it."""

from collections.abc import Collection, Mapping
from typing import Any

from trainkit.checkpoint import objects
from trainkit.checkpoint.file import Checkpoint
from trainkit.core.determinism import NUMERICS_VERSION
from trainkit.core.dtypes import float32
from trainkit.core.tape import no_grad
from trainkit.core.tensor import Tensor
from trainkit.errors import InputError, lines, listing
from trainkit.history import attributes, changes
from trainkit.history.outside import state as outside
from trainkit.history.snapshot import CheckpointBuilder, stored_progress
from trainkit.nn.module import Module
from trainkit.nn.state import WeightsMismatchError
from trainkit.optim import Optimizer
from trainkit.run.record import Update
from trainkit.run.state import RunState
from trainkit.support.advice import setting_name
from trainkit.support.arguments import problems_with, rules_of, whole
from trainkit.support.notices import notify, warn


def restore(builder: CheckpointBuilder, checkpoint: Checkpoint, allowed: bool | str) -> None:
    """Load the checkpoint into the builder's run: its weights, optimizers, schedules, callbacks and all other state.

    `allowed` is `fit`'s `allow_changed`. A run with changes that it does not allow is refused before anything loads.
    """
    run, state = builder.run, stored_progress(checkpoint)
    with checkpoint.interpreting():
        parts = objects.unpack_state(checkpoint.metadata["run"]["state"], checkpoint.arrays)
        changed = _accept_changes(builder, checkpoint, parts, allowed)
        if (version := checkpoint.metadata["numerics_version"]) != NUMERICS_VERSION:
            notify(
                f"{checkpoint.path} was written under numerics version {version} and this is {NUMERICS_VERSION}. "
                "The run goes on, but its last bits may differ from here on."
            )
        if not changed:
            _follow_earlier_release(builder.about, checkpoint.metadata["about"])
        for name, module in builder.modules().items():
            if name == "model" or not _has_changed(name, changed):  # another loss keeps its own weights
                _load_module(checkpoint, name, module)
                attributes.restore(parts["attributes"], {name: module})
        with no_grad():
            for parameter, value in zip(builder.other_parameters(), parts["parameters"], strict=False):
                parameter.copy_(value)
        for update in run.updates:
            if update.key("optimizer") in parts or not _has_changed("updates", changed):  # a new one starts afresh
                _load_optimizer_and_schedule(update, parts, state, changed)
        if run.scaler is not None and parts["scaler"] is not None:
            run.scaler.load_state_dict(parts["scaler"])
        run.callbacks.load_state_dict(parts["callbacks"])
        outside.restore(run.outside, parts.get("outside", {}), parts["attributes"], changed)
        if lost := builder.own_state.restore(parts.get("own", {}), lambda key: _is_replaced(key, changed)):
            warn(
                f"this resume may differ from the unbroken run, as it cannot rebuild {listing(lost)}, which that run "
                "changed. Keep such state in numbers, arrays and containers, or in objects that __init__ makes."
            )
        for item in run.outside.values():
            if isinstance(item, Optimizer):
                _check_optimizer(item)
        state.stopped &= not _has_changed("callbacks", changed)
        vars(run.state).update(vars(state))  # in place, as the trainer holds the same object
        builder.unsaved = [str(words) for words in checkpoint.metadata["run"].get("unsaved", ())]
        settings = dict(checkpoint.metadata["run"].get("changed_settings", {}))
        builder.changed_settings = {str(words): str(digest) for words, digest in settings.items()}
        if builder.unsaved and not state.is_finished(builder.plan.epochs):
            warn(
                f"this resume will differ from the unbroken run, which changed {' and '.join(builder.unsaved)}: "
                "the checkpoint holds no such state. For an exact resume, start afresh with all of it in state=."
            )
        if (epochs_before := checkpoint.metadata["run"]["epochs"]) != builder.plan.epochs:
            effects = " ".join(_stretch_schedule(update, builder.plan.epochs) for update in run.updates)
            notify(f"{setting_name('fit.epochs')} was {epochs_before} and is now {builder.plan.epochs}. {effects}")


def _follow_earlier_release(about: dict[str, Any], stored: dict[str, Any]) -> None:
    """Keep the name that the first release gave a task of masks, and warn of what that release left undone."""
    if about["task"] == "segmentation" and stored.get("task") in ("classification", "multilabel"):
        about["task"] = stored["task"]
    for use in about.get("uses", ()):
        if use not in stored.get("uses", ()):
            warn(f"this run began without {use}, which it has from here on. For a sound result, start it afresh.")


def _has_changed(section: str, changed: Collection[str]) -> bool:
    return any(key.partition(".")[0] == section for key in changed)


def _is_replaced(key: str, changed: Collection[str]) -> bool:
    """Return whether the owner of this attribute has other settings now, so that its stored state does not apply."""
    section, name, *_ = key.split(".")
    if section == "state":
        return f"state.{name}" in changed
    follows_optimizer = section.endswith("schedule") and _has_changed(section.replace("schedule", "optimizer"), changed)
    return section != "model" and (follows_optimizer or _has_changed(section, changed))


def _accept_changes(
    builder: CheckpointBuilder, checkpoint: Checkpoint, parts: Mapping[str, Any], allowed: bool | str
) -> dict[str, str]:
    """Compare how the run begins now with how the checkpoint's began, and return the differences if they are allowed.

    `parts` is the stored state. Its attributes are those that training itself has changed, which are not compared. The
    builder takes over the checkpoint's beginning, so that its later checkpoints equal those of an unbroken run.
    """
    run, latest = checkpoint.metadata["run"], checkpoint.metadata["objects"]
    first, first_attributes = run["first_objects"] or latest, run["first_attributes"]
    in_objects = changes.in_objects(first, builder.first_objects)
    if in_objects and first is not latest:  # the model may be the checkpoint's own, as it stands now
        since_latest = changes.in_objects(latest, builder.first_objects)
        in_objects = {key: text for key, text in in_objects.items() if key in since_latest}
    settled = (first_attributes.keys() & builder.first_attributes.keys()) - set(parts["attributes"])
    if "own" not in parts:  # the first release put every layer in training mode, and its runs go on as they began
        modes = {key: True for key, text in first_attributes.items() if key.endswith(".training") and text == "True"}
        attributes.restore(modes, {"model": builder.run.model})
        settled -= modes.keys()
    in_attributes = changes.differences(first_attributes, builder.first_attributes)
    in_attributes = {key: text for key, text in in_attributes.items() if key in settled}
    old_data, new_data = changes.describe_data(run["data"]), changes.describe_data(builder.data)
    changed = in_attributes | changes.differences(run["setup"] | old_data, builder.setup | new_data) | in_objects
    changed |= outside.misfits(builder.run.outside, parts.get("outside", {}), changed)
    forbidden: Collection[str] = () if allowed else changed
    if allowed == changes.SETTINGS:
        forbidden = old_data.keys() & new_data.keys()
    changes.accept(changed, forbidden, checkpoint.path)
    if not in_objects:
        builder.first_objects = first
    builder.first_attributes = first_attributes | {key: builder.first_attributes[key] for key in in_attributes}
    return changed


def _load_module(checkpoint: Checkpoint, name: str, module: Module) -> None:
    arrays = checkpoint.arrays_of(name)
    attributes.reshape_buffers(module, arrays)
    try:
        module.load_state_dict(arrays)
    except WeightsMismatchError as error:
        problem = f"these weights do not fit {type(module).__name__}:\n{error.details}"
        raise InputError(
            lines(f"cannot resume from {checkpoint.path}: {problem}", "Start a new run instead.")
        ) from None


def _load_optimizer_and_schedule(
    update: Update, parts: Mapping[str, Any], state: RunState, changed: Collection[str]
) -> None:
    """Load as much of one update's stored state as still fits its settings."""
    optimizer, stored = update.optimizer, parts[update.key("optimizer")]
    groups = optimizer.state_dict()["param_groups"]
    same_groups = [group["params"] for group in groups] == [group["params"] for group in stored["param_groups"]]
    same_settings = not any(_has_changed(update.key(section), changed) for section in ("optimizer", "schedule"))
    if same_settings and same_groups:  # a setting that is newer than the file keeps its default
        groups = [ours | theirs for ours, theirs in zip(groups, stored["param_groups"], strict=True)]
    if same_groups and update.key("optimizer.type") not in changed:
        optimizer.load_state_dict(stored | {"param_groups": groups})
        _check_optimizer(optimizer)
    else:
        notify("The optimizer has another type or other parameters, so its state starts afresh.")
    if same_settings and same_groups:
        update.schedule.load_state_dict(parts[update.key("schedule")])
    else:
        update.schedule.catch_up(parts[update.key("schedule")], state.rows)


def _check_optimizer(optimizer: Any) -> None:
    """Raise if a built-in optimizer has loaded values of the wrong kind, since kernels take them unchecked."""
    if type(optimizer).__module__.startswith("trainkit."):
        for group in optimizer.param_groups:
            if problems := problems_with(rules_of(type(optimizer).__init__), group):
                raise ValueError(problems)
        for entries in optimizer.state.values():
            for name, value in entries.items():
                is_buffer = isinstance(value, Tensor) and value.dtype == float32
                if not (whole(0, 2**63).accepts(value) if name == "step" else is_buffer):
                    raise ValueError(f"the optimizer's {name} has the wrong type")


def _stretch_schedule(update: Update, epochs: int) -> str:
    """Fit the update's schedule to the run's new length, and return a sentence on what that does to its rate."""
    before = update.schedule.rate(update.optimizer)
    update.schedule.span_run()
    after = update.schedule.rate(update.optimizer)
    if after == before:
        return f"The learning rate goes on from {after:.3g}."
    return (
        f"The schedule now spans {epochs} epochs, so the learning rate moves from {before:.3g} "
        f"to {after:.3g}, and the result differs from that of a run that had this length from the start."
    )
