"""This module tries the spaces' values on the recipe, so that a wrong key or range is refused before any trial."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence

from trainkit.errors import lines
from trainkit.recipe.experiment import Experiment
from trainkit.recipe.text.document import RecipeError
from trainkit.tuning.sweep.spaces import Point, Range, Space, overrides_of
from trainkit.tuning.variants import RecipeVariants

_MOST_COMPANIONS = 8  # how many settings of the other keys a value may fail with, before it is taken to be wrong


def tried_values(recipe: RecipeVariants, spaces: Mapping[str, Space]) -> Iterator[tuple[Point, Experiment]]:
    """Build runs until each listed value and each end of a range has been in one, or raise the recipe's mistake.

    A value that fails only beside some others, as momentum does beside Adam, passes. Those trials will fail.
    """
    extremes = {key: space.extremes for key, space in spaces.items()}
    passed: set[tuple[str, str]] = set()
    sound: list[Point] = []
    for place in range(max(map(len, extremes.values()))):
        diagonal = {key: texts[place % len(texts)] for key, texts in extremes.items()}
        for key, text in diagonal.items():
            if (key, text) in passed:
                continue
            companions = [diagonal, *sound[:1], *_some_points(extremes)]
            points = {str(point): point for point in (other | {key: text} for other in companions)}
            point, experiment = _first_that_builds(recipe, list(points.values())[:_MOST_COMPANIONS], spaces)
            passed.update(point.items())
            sound.append(point)
            yield point, experiment


def _some_points(extremes: Mapping[str, Sequence[str]]) -> list[Point]:
    """Return all combinations of these values, or a fixed sample if there are many."""
    if math.prod(map(len, extremes.values())) <= 4 * _MOST_COMPANIONS:
        return [dict(zip(extremes, texts, strict=True)) for texts in itertools.product(*extremes.values())]
    draw = random.Random(0).random  # the one method whose numbers Python keeps from version to version
    return [{key: texts[int(draw() * len(texts))] for key, texts in extremes.items()} for _ in range(_MOST_COMPANIONS)]


def _first_that_builds(
    recipe: RecipeVariants, points: list[Point], spaces: Mapping[str, Space]
) -> tuple[Point, Experiment]:
    errors = []
    for point in points:
        try:
            return point, recipe.experiment(overrides_of(point), None)
        except RecipeError as error:
            errors.append(error)
    raise RecipeError(lines(errors[0].args[0], *_hints_at_whole_numbers(recipe, points[0], spaces)))


def _hints_at_whole_numbers(recipe: RecipeVariants, point: Point, spaces: Mapping[str, Space]) -> list[str]:
    """Offer int: for ranges such as 1..4, if the recipe takes the refused point once its numbers are whole."""
    ranges = {
        key: space
        for key, space in spaces.items()
        if isinstance(space, Range) and not space.is_whole and space.low.is_integer() and space.high.is_integer()
    }
    if not ranges:
        return []
    try:
        recipe.experiment(overrides_of(point | {key: f"{float(point[key]):.0f}" for key in ranges}), None)
    except RecipeError:
        return []
    whole = (Range(int(space.low), int(space.high), space.is_log, is_whole=True) for space in ranges.values())
    return [f"For whole numbers alone, write {space}." for space in whole if space.high > 1]
