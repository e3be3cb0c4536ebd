"""A `SweepPlan` is all that decides a sweep's trials. Making one tries the spaces' values on the recipe."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from trainkit.errors import InputError, lines, listing
from trainkit.history import changes
from trainkit.recipe.experiment import Experiment
from trainkit.recipe.text import yaml_text
from trainkit.recipe.text.document import RecipeError, parts_of_key
from trainkit.support.notices import warn
from trainkit.tuning.sweep import fairness
from trainkit.tuning.sweep.spaces import Point, Range, Space, overrides_of, read_spaces, size_of
from trainkit.tuning.sweep.tried_values import tried_values
from trainkit.tuning.variants import RecipeVariants

MOST_TRIALS = 10_000
_PLACES = "data.train", "data.val", "data.test"  # data is compared by its contents, as it may move


class SweepChanged(InputError):
    """The data or the code is no longer what the earlier trials had."""


@dataclass(frozen=True)
class SweepPlan:
    """Without `trials`, the sweep is a grid. `setup` describes the recipe, its data and its code, for a resume."""

    recipe: RecipeVariants
    spaces: dict[str, Space]
    trials: int | None
    prunes: bool
    seed: int
    monitor: str
    mode: str
    caveat: str  # why that score may not compare the trials fairly, if there is a reason
    setup: changes.Setup
    sound_point: Point  # one that the recipe took when the sweep began

    @property
    def count(self) -> int:
        """This is the number of trials."""
        return self.trials or int(size_of(self.spaces))

    def as_json(self) -> dict[str, Any]:
        """Return the contents of sweep.json."""
        spaces = {key: str(space) for key, space in self.spaces.items()}
        return {
            "monitor": self.monitor,
            "mode": self.mode,
            "caveat": self.caveat,
            "spaces": spaces,
            "trials": self.trials,
            "setup": self.setup,
        }

    def experiment(self, point: Point, out: Path) -> Experiment:
        """Build the run of a trial, and check that the data and the code have not been edited since the sweep began."""
        try:
            experiment = self.recipe.experiment(overrides_of(point), out)
        except RecipeError:
            try:
                self.recipe.experiment(overrides_of(self.sound_point), None)
            except RecipeError as error:  # then the trial's values are not to blame
                raise SweepChanged(
                    lines("the sweep has stopped, as its recipe no longer works:", *error.args)
                ) from None
            raise
        shapes_data = any(parts_of_key(key)[0] == "data" and ".augment" not in key for key in self.spaces)
        found = _describe_code(experiment) | ({} if shapes_data else _describe_data(experiment))
        known = {key: text for key, text in found.items() if key in self.setup}
        if changed := changes.differences({key: self.setup[key] for key in known}, known):
            raise SweepChanged(lines("the sweep has stopped, as this has changed while it ran:", *changed.values()))
        return experiment


def plan_sweep(path: Path, arguments: Sequence[str], trials: int | None, prunes: bool) -> SweepPlan:
    """Read a recipe and the `KEY=SPACE` arguments, and refuse any that is wrong. Nothing is trained or written."""
    spaces, overrides = read_spaces(arguments)
    _check_size(spaces, trials)
    fairness.refuse_fixed_keys(spaces)
    recipe = RecipeVariants.read(path, overrides)
    given = recipe.document().data
    seed = given.get("seed", 0)
    if "seed" in spaces:
        recipe = fairness.with_fixed_split(recipe, seed)
    experiments = tried_values(recipe, spaces)
    sound_point, first = next(experiments)
    monitor, mode, caveat = fairness.comparison_of(first, experiments, spaces)
    if caveat:
        warn(caveat)
    prunes = prunes and trials is not None
    setup = {key: text for key, text in changes.flattened(given).items() if key not in _PLACES}
    setup |= _describe_data(first) | _describe_code(first)
    setup |= {"spaces": " ".join(f"{key}={space}" for key, space in spaces.items())}
    setup |= {"search": "a grid" if trials is None else f"sampled, with{'' if prunes else 'out'} pruning"}
    return SweepPlan(
        recipe, spaces, trials, prunes, seed if type(seed) is int else 0, monitor, mode, caveat, setup, sound_point
    )


def _check_size(spaces: Mapping[str, Space], trials: int | None) -> None:
    size = size_of(spaces)
    if trials is None and (ranges := [key for key, space in spaces.items() if isinstance(space, Range)]):
        raise InputError(f"only lists make a grid, and {listing(ranges)} has a range; add --trials N")
    if (trials or size) > MOST_TRIALS:
        raise InputError(f"a sweep may have {MOST_TRIALS:,} trials, not {trials or size:,}; give a smaller --trials N")
    if trials is not None and trials > size:
        warn(f"the spaces have only {size:,} points, so the trials after that repeat earlier ones.")


def _describe_data(experiment: Experiment) -> changes.Setup:
    sources = experiment.data.sources.items()
    return changes.describe_data(
        {part: {"samples": len(item), "fingerprint": item.fingerprint()} for part, item in sources}
    )


def _describe_code(experiment: Experiment) -> changes.Setup:
    """Return a hash for each of the user's Python files that the recipe names."""
    assert experiment.trainer.recipe_origin is not None
    filled, hashes = yaml_text.Parsed(experiment.trainer.recipe_origin.recipe).value, {}
    for text in changes.flattened(filled).values():
        if named := re.fullmatch(r"(.+\.py):\w+", text):
            with contextlib.suppress(OSError):  # it was a mere argument that looks like such a name
                path = Path(named[1])
                hashes[f"the code in {path.name}"] = f"hash {xxhash.xxh3_64_hexdigest(path.read_bytes())}"
    return hashes
