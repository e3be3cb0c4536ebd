"""`BatchForm`: which parts of a collated batch are the model's inputs, the targets and the sample weights."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from trainkit.errors import InputError, listing
from trainkit.support.signatures import signature_of

INPUTS, TARGETS, WEIGHTS, EXTRAS = range(4)
"""The places of a batch's columns."""

TARGET_NAMES = "label", "labels", "target", "targets", "y"
WEIGHT_NAMES = "sample_weight", "weight", "weights"

Key = str | int
Roles = dict[tuple[Key, ...], Key]
"""For each place among the columns, such as (INPUTS, "mask") or (TARGETS,), the key or position that fills it."""

_OTHER_WAYS = "Or let the data give (x, y), in which x and y may be dicts; or give the Trainer a step"


class BatchForm(NamedTuple):
    """What a model and its losses expect of a batch."""

    tuple_columns: Collection[int] = ()  # the places at which a sample's tuple is several things, and not one array
    arguments: tuple[str, ...] = ()  # the names that `forward` takes
    required: tuple[str, ...] = ()  # those of them that have no default
    takes_any_name: bool = False
    scored: tuple[str, ...] = ()  # the outputs that the losses and metrics name
    has_step: bool = False
    has_targets: bool = True

    def with_arguments_of(self, forward: Callable[..., Any]) -> "BatchForm":
        """Return this form for a model that has this `forward`."""
        parameters = signature_of(forward).parameters.values()
        named = [item for item in parameters if item.kind in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY)]
        kinds = {item.kind for item in parameters}
        only_passes_on = not named and inspect.Parameter.VAR_POSITIONAL in kinds  # as (*args, **kwargs) does
        return self._replace(
            arguments=tuple(item.name for item in named),
            required=tuple(item.name for item in named if item.default is item.empty),
            takes_any_name=inspect.Parameter.VAR_KEYWORD in kinds and not only_passes_on,
        )

    def to_predict(self) -> "BatchForm":
        """Return this form for data that goes straight to the model, whose targets do not matter."""
        return self._replace(has_step=False, has_targets=False)

    def roles_in_tuple(self, length: int, starts_with_several: bool) -> Roles:
        """Read a batch as (x, y, ...). To predict, a flat tuple may also be the several inputs of the model."""
        if self.has_targets:
            return {(place,): place for place in range(length)}
        if 1 < len(self.required) <= length and not starts_with_several:
            return {(INPUTS, place): place for place in range(len(self.required))}
        return {(INPUTS,): 0}

    def roles_in_dict(self, keys: list[str], numeric: list[str]) -> Roles:
        """Say what the keys of a batch are for, or raise an error if that is unclear. `numeric` ones hold tensors."""
        inputs = self._inputs(keys, numeric)
        roles: Roles = {(INPUTS, key): key for key in inputs}
        if len(inputs) == 1 and self._takes_one_by_position() and inputs[0] not in self.arguments[1:]:
            roles = {(INPUTS,): inputs[0]}  # as a bare tensor, so that the trained model takes plain arrays too
        if not self.has_targets:
            return roles
        others = [key for key in numeric if key not in inputs and key not in self.scored]
        weights = [key for key in others if key in WEIGHT_NAMES][:1]
        roles |= self._targets(numeric, [key for key in others if key not in weights])
        if weights and (TARGETS,) not in roles and not self.scored:
            raise InputError(
                f"the batch's key {weights[0]!r} stands for sample weights, and no other key holds targets. "
                "If these are the targets, call them 'target'"
            )
        return roles | {(WEIGHTS,): weights[0]} if weights else roles

    def _takes_one_by_position(self) -> bool:
        return len(self.required) <= 1 and (bool(self.arguments) or not self.takes_any_name)

    def _inputs(self, keys: list[str], numeric: list[str]) -> list[str]:
        named = [key for key in self.arguments if key in keys]
        free = [key for key in numeric if key not in (*named, *self.scored, *TARGET_NAMES, *WEIGHT_NAMES)]
        if not named and self._takes_one_by_position() and len(free) == 1:
            return free
        inputs = named + free if self.takes_any_name else named
        if inputs and set(self.required) <= set(named):
            return inputs
        raise InputError(
            f"the batch is a dict with the keys {listing(map(repr, keys), 20)}, and the model's forward takes "
            f"({listing(self.arguments, 20)}). Name the inputs as forward does. {_OTHER_WAYS}"
        )

    def _targets(self, numeric: list[str], left: list[str]) -> Roles:
        if self.scored and set(self.scored) <= set(numeric):
            return {(TARGETS, key): key for key in self.scored}
        found = [key for key in numeric if key in TARGET_NAMES] or left
        if len(found) > 1 and self.scored:
            raise InputError(
                f"the losses name {listing(map(repr, self.scored))}, and the batch has {listing(map(repr, found))}. "
                f"Give the targets the losses' keys. {_OTHER_WAYS}"
            )
        if len(found) > 1:
            raise InputError(
                f"the batch's keys {listing(map(repr, found))} could each be the targets. Call one of them, and no "
                f"other, 'target' or 'label', or give a dict of losses with their names. {_OTHER_WAYS}"
            )
        return {(TARGETS,): found[0]} if found else {}
